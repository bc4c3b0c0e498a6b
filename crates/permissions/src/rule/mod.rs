//! The rule language.

mod path;
mod text;

use std::{path::Path, sync::Arc};

use agent_core::{
    Behavior, ToolUse,
    permission::{unescape_rule_content, wildcard},
    tool::{
        current_tool_name,
        names::{AGENT, BASH, EDIT, GLOB, GREP, NOTEBOOK_EDIT, READ, SKILL, WEB_FETCH, WEB_SEARCH, WRITE},
    },
};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

pub(crate) use self::text::TextPattern;
use self::{path::PathPattern, text::Domain};
use crate::{
    RuleError,
    resolved_path::{Folder, ResolvedPath},
};

const MAX_RULE_BYTES: usize = 16_384;
const FILE_TOOLS: [&str; 7] = [READ, EDIT, WRITE, "MultiEdit", NOTEBOOK_EDIT, GLOB, GREP];

/// The folders that path patterns start from.
pub(crate) struct Anchors<'a> {
    pub(crate) root: &'a Folder,
    pub(crate) home: Option<&'a Folder>,
    /// Where `/x` starts.
    pub(crate) source: &'a Folder,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) text: String,
    pub(crate) behavior: Behavior,
    pub(crate) tool: String,
    content: Content,
    /// The name and pattern of `Tool(name:pattern)`.
    parameter: Option<(String, String)>,
    /// The `!` patterns that follow the rule in its list.
    exceptions: Vec<Arc<PathPattern>>,
}

#[derive(Debug)]
enum Content {
    Everything,
    Command(TextPattern),
    Name(TextPattern),
    Path(PathPattern),
    Exception(Arc<PathPattern>),
    Host(Domain),
    Other,
}

/// The rule's text and, for a deny or ask rule, the other spellings that its author may have meant: `é` is one
/// character or two, copied text has no-break spaces, the `\(` of a pasted command is no escape, and `bash` is `Bash`.
fn spellings(text: &str, behavior: Behavior) -> Vec<String> {
    let mut all = vec![text.to_owned()];
    if behavior != Behavior::Allow && !text.is_ascii() {
        let spaced = text.replace(|character: char| character.is_whitespace() && !character.is_ascii(), " ");
        for other in [spaced.nfc().collect(), spaced.nfd().collect()] {
            if !all.contains(&other) {
                all.push(other);
            }
        }
    }
    if behavior != Behavior::Allow && unescape_rule_content(text) != text {
        all.push(text.replace('\\', r"\\"));
    }
    all.extend(agent_core::tool::names::with_correct_case(text).filter(|_| behavior != Behavior::Allow));
    all
}

impl Rule {
    /// Reads one list of rules. `place` says where it was written.
    pub(crate) fn parse_list(
        texts: &[String],
        behavior: Behavior,
        anchors: &Anchors,
        place: &str,
    ) -> Result<Vec<Arc<Self>>, RuleError> {
        let mut rules: Vec<Self> = Vec::with_capacity(texts.len());
        for (text, (index, spelling)) in
            texts.iter().flat_map(|text| spellings(text, behavior).into_iter().enumerate().map(move |one| (text, one)))
        {
            let mut rule = match Self::parse(&spelling, behavior, anchors) {
                Ok(rule) => Self { text: text.trim().to_owned(), ..rule },
                Err(problem) if index == 0 => return Err(RuleError::new(text, place, problem)),
                Err(_) => continue,
            };
            if behavior != Behavior::Allow {
                rule.widen_to_all_file_tools();
            }
            if let Content::Exception(pattern) = &rule.content {
                let earlier = rules.iter_mut().filter(|earlier| earlier.tool == rule.tool);
                earlier.for_each(|earlier| earlier.exceptions.push(Arc::clone(pattern)));
            }
            rules.push(rule);
        }
        Ok(rules.into_iter().map(Arc::new).collect())
    }

    pub(crate) fn parse(text: &str, behavior: Behavior, anchors: &Anchors) -> Result<Self, String> {
        let text = text.trim();
        let (tool, inside) = split(text)?;
        let (tool, inside) = (current_tool_name(tool), inside.map(unescape_rule_content));
        let inside = inside.as_deref();
        let refuses = behavior != Behavior::Allow;
        let parameter = inside
            .and_then(|inside| inside.split_once(':'))
            .filter(|(name, value)| refuses && crate::shell::is_name(name.trim()) && (tool, *value) != (BASH, "*"));
        let content = match (tool, inside) {
            (_, None | Some("*")) => Content::Everything,
            (BASH, Some(":*")) => return Err("there is no command before `:*`".to_owned()),
            (BASH, Some(inside)) => Content::Command(TextPattern::new(inside)),
            (AGENT | SKILL, Some(inside)) => Content::Name(TextPattern::new(inside)),
            (WEB_FETCH, Some(inside)) => match inside.strip_prefix("domain:").map(str::trim) {
                Some(host) if !host.is_empty() && !host.contains(['/', ' ']) => Content::Host(Domain::new(host)),
                None if parameter.is_some() && !inside.starts_with("http") => Content::Other,
                _ => return Err("it needs a host name, as in `WebFetch(domain:example.com)`".to_owned()),
            },
            (_, Some(inside)) if FILE_TOOLS.contains(&tool) => match inside.strip_prefix('!') {
                Some(excepted) => Content::Exception(Arc::new(PathPattern::new(excepted, !refuses, anchors)?)),
                None => Content::Path(PathPattern::new(inside, refuses, anchors)?),
            },
            _ => Content::Other,
        };
        let parameter = parameter.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
        Ok(Self { text: text.to_owned(), behavior, tool: tool.to_owned(), content, parameter, exceptions: Vec::new() })
    }

    /// Paths are judged by `Read` and `Edit` rules alone, so a deny or ask rule such as `Write(.env)` becomes one of
    /// those.
    fn widen_to_all_file_tools(&mut self) {
        if matches!(self.content, Content::Path(_) | Content::Exception(_)) && self.parameter.is_none() {
            self.tool = if matches!(&*self.tool, READ | GLOB | GREP) { READ } else { EDIT }.to_owned();
        }
    }

    /// Why the rule can match no call, if that is so.
    pub(crate) fn why_ineffective(&self) -> Option<&'static str> {
        match &self.content {
            _ if self.parameter.is_some() => None,
            _ if self.is_too_wide() => Some("an allow rule takes `*` in a tool's name only after `mcp__SERVER__`"),
            _ if !self.is_for_our_tool() => None,
            Content::Path(_) if !matches!(&*self.tool, READ | EDIT) => {
                Some("paths are matched only by `Read(…)` and `Edit(…)`, which cover all file tools")
            }
            Content::Other => Some("this tool takes nothing in parentheses"),
            _ => None,
        }
    }

    /// Settings are shared with other programs, so a rule for a tool that we lack, such as `PowerShell`, is no mistake.
    fn is_for_our_tool(&self) -> bool {
        let ours = [AGENT, BASH, EDIT, GLOB, GREP, NOTEBOOK_EDIT, READ, SKILL, WEB_FETCH, WEB_SEARCH, WRITE];
        self.tool.starts_with("mcp__") || ours.iter().any(|tool| tool.eq_ignore_ascii_case(&self.tool))
    }

    /// The same rule for the files below `to`, if it is about files below `from`.
    pub(crate) fn moved(&self, from: &Folder, to: &Path) -> Option<Self> {
        let Content::Path(pattern) = &self.content else { return None };
        let exception = |pattern: &Arc<PathPattern>| pattern.moved(from, to).map_or_else(|| pattern.clone(), Arc::new);
        Some(Self {
            text: self.text.clone(),
            behavior: self.behavior,
            tool: self.tool.clone(),
            content: Content::Path(pattern.moved(from, to)?),
            parameter: None,
            exceptions: self.exceptions.iter().map(exception).collect(),
        })
    }

    fn is_too_wide(&self) -> bool {
        let Some((literal, _)) = self.tool.split_once('*') else { return false };
        self.behavior == Behavior::Allow && !literal.strip_prefix("mcp__").is_some_and(|rest| rest.contains("__"))
    }

    pub(crate) fn names_tool(&self, tool: &str) -> bool {
        let tool = current_tool_name(tool);
        // `mcp__a__b` is one tool of the server `a`, or all of the server `a__b`. `McpPrefixes` narrows an allow rule.
        let is_server = self.tool.starts_with("mcp__");
        let serves = is_server && tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__"));
        serves || (wildcard(&self.tool, tool) && !self.is_too_wide())
    }

    /// Whether the rule matches every call of this tool.
    pub(crate) fn covers_tool(&self, tool: &str) -> bool {
        matches!(self.content, Content::Everything) && self.names_tool(tool)
    }

    /// Whether the rule matches by the tool's name or a parameter, whatever the call touches.
    pub(crate) fn covers_call(&self, call: &ToolUse) -> bool {
        let has_parameter = |(name, pattern): &(String, String)| match call.input.get(name) {
            Some(Value::String(value)) => wildcard(pattern, value),
            Some(value @ (Value::Bool(_) | Value::Number(_))) => wildcard(pattern, &value.to_string()),
            _ => false,
        };
        self.covers_tool(&call.name)
            || (self.parameter.as_ref().is_some_and(has_parameter) && self.names_tool(&call.name))
    }

    pub(crate) fn is_path_rule_of(&self, tool: &str) -> bool {
        self.tool == tool && matches!(self.content, Content::Path(_))
    }

    /// Texts of which every path that the rule matches holds one.
    pub(crate) fn path_literals(&self) -> &[Vec<u8>] {
        if let Content::Path(pattern) = &self.content { &pattern.literals } else { &[] }
    }

    pub(crate) fn covers_path(&self, tool: &str, file: &ResolvedPath) -> bool {
        matches!(&self.content, Content::Path(pattern) if self.tool == tool && pattern.matches(file, &self.exceptions))
    }

    pub(crate) fn covers_name(&self, tool: &str, name: &str) -> bool {
        matches!(&self.content, Content::Name(pattern) if self.names_tool(tool) && pattern.matches(name))
    }

    pub(crate) fn command(&self) -> Option<&TextPattern> {
        if let Content::Command(pattern) = &self.content { Some(pattern) } else { None }
    }

    pub(crate) fn covers_host(&self, host: &str) -> bool {
        matches!(&self.content, Content::Host(domain) if domain.matches(host))
    }

    pub(crate) fn names_host(&self, host: &str) -> bool {
        matches!(&self.content, Content::Host(domain) if domain.names(host))
    }
}

/// The tool's name and what stands in parentheses.
fn split(text: &str) -> Result<(&str, Option<&str>), &'static str> {
    if text.len() > MAX_RULE_BYTES {
        return Err("it is longer than 16 KiB");
    }
    let (tool, inside) = match text.split_once('(') {
        Some((tool, rest)) => (tool, Some(rest.strip_suffix(')').ok_or("it does not end in a closing parenthesis")?)),
        None => (text, None),
    };
    if inside.is_some_and(|inside| (inside.len() - inside.trim_end_matches('\\').len()) % 2 == 1) {
        return Err(r"its closing parenthesis is escaped; write `\\` for a backslash");
    }
    if tool.is_empty() {
        return Err("it names no tool");
    }
    if !tool.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.*".contains(&byte)) {
        return Err("a tool's name holds only letters, digits and `_-.*`; write `Tool` or `Tool(pattern)`");
    }
    match inside.map(str::trim) {
        Some("") => Err("its parentheses are empty; leave them out to match every call"),
        inside => Ok((tool, inside)),
    }
}
