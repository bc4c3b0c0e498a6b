//! Permission policies, their decisions, and requests for approval.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    PartError, Scope, ToolUse,
    text::{UnknownName, from_name},
};

/// Tells whether a search may show this file.
pub type ReadFilter = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

/// Decides which tool calls may run.
pub trait PermissionPolicy: Send + Sync {
    /// Decides on a tool call whose relative paths start at `cwd`. It may read the file system, to follow links.
    fn judge(&self, call: &ToolUse, access: &Access, cwd: &Path) -> Decision;

    /// Whether every call of this tool is denied, so that it should not be offered.
    fn hides(&self, _tool: &str) -> bool {
        false
    }

    /// A filter that keeps files that may not be read out of searches; `None` if there are no such files.
    fn read_filter(&self) -> Option<ReadFilter> {
        None
    }

    /// The current permission mode.
    fn mode(&self) -> PermissionMode {
        PermissionMode::default()
    }

    /// Changes the policy from now on. An error leaves it unchanged.
    fn update(&self, _update: &PermissionUpdate) -> Result<(), PartError> {
        Err(PartError::new("this permission policy cannot be changed"))
    }
}

/// Analyses shell commands.
pub trait CommandAnalysis: Send + Sync {
    /// Whether this command certainly changes nothing, not even the shell's working folder.
    fn is_read_only(&self, command: &str) -> bool;
}

/// Answers permission prompts, for the tool calls that the policy neither allows nor denies.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Decides on one tool call. Dropping the future withdraws the prompt.
    async fn approve(&self, call: &ToolUse, question: &Question, scope: &Scope) -> Approval;
}

/// What a tool call reads, writes or runs, which is what permission rules match.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// The call reads this file, or searches this folder. The path is absolute.
    Read(PathBuf),
    /// The call writes this file. The path is absolute.
    Write(PathBuf),
    /// The call runs this shell command.
    Command(String),
    /// The call fetches from this host.
    Fetch(String),
    /// The call starts this subagent or skill, whose own calls are checked in turn. Allowed unless a rule says
    /// otherwise.
    Named(String),
    /// The call affects only the conversation. Allowed unless a rule says otherwise.
    Conversation,
    /// The call's effects are unknown, so only a rule that names the tool allows it.
    Unknown,
}

/// A [`PermissionPolicy`]'s decision on a tool call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Run the call.
    Allow,
    /// Deny the call without asking anybody.
    Deny(Question),
    /// Run the call if it is approved.
    Ask(Question),
}

/// Why a tool call is denied or needs approval.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// The cause, as a sentence for the model and the user.
    pub reason: String,
    /// The rules that together would allow the call; empty if no rule can.
    pub allow_rules: Vec<String>,
    /// The path that keeps the call from being allowed, if there is one.
    pub blocked_path: Option<PathBuf>,
    /// Whether a deny rule, an ask rule or a built-in guard is the cause, which a hook's approval cannot override.
    pub binding: bool,
}

impl Question {
    /// A question with this cause.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }
}

/// An [`Approver`]'s answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Approval {
    /// Run the call.
    #[non_exhaustive]
    Allow {
        /// Arguments to use in place of the model's.
        updated_input: Option<Value>,
        /// Changes to make to the policy.
        updates: Vec<PermissionUpdate>,
    },
    /// Deny the call.
    #[non_exhaustive]
    Deny {
        /// The reason for the denial, for the model.
        message: String,
        /// Whether to end the turn too.
        interrupt: bool,
    },
}

/// A tool call that was denied.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Denial {
    /// The denied tool call.
    pub call: ToolUse,
    /// Why the call was denied.
    pub reason: String,
    /// The rules that together would have allowed the call.
    pub allow_rules: Vec<String>,
    /// Whether the call needed approval, and there was no approver.
    pub nobody_to_ask: bool,
    /// Whether the call was a file tool's write that needed approval, and there was no approver.
    pub is_edit: bool,
}

impl Denial {
    /// The denial of this call.
    pub fn new(call: ToolUse, reason: impl Into<String>, allow_rules: Vec<String>) -> Self {
        Self { call, reason: reason.into(), allow_rules, nobody_to_ask: false, is_edit: false }
    }
}

/// What happens to a tool call that no rule matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    /// Reads in the working folders run, and other calls need approval.
    #[default]
    #[serde(alias = "manual")]
    Default,
    /// Reads and edits in the working folders run, and other calls need approval.
    AcceptEdits,
    /// Nothing is edited.
    Plan,
    /// A call that would need approval is denied.
    DontAsk,
    /// Everything runs.
    BypassPermissions,
}

impl FromStr for PermissionMode {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        from_name(name)
    }
}

impl fmt::Display for PermissionMode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What a rule does to the tool calls that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Behavior {
    /// The calls run.
    Allow,
    /// The calls need approval.
    Ask,
    /// The calls are denied.
    Deny,
}

/// A change to a running policy. Rules are written as in settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PermissionUpdate {
    /// Adds rules.
    AddRules(Behavior, Vec<String>),
    /// Replaces the rules of this behaviour that updates have added.
    ReplaceRules(Behavior, Vec<String>),
    /// Removes rules that updates have added.
    RemoveRules(Behavior, Vec<String>),
    /// Changes the mode.
    SetMode(PermissionMode),
    /// Adds working folders.
    AddDirectories(Vec<PathBuf>),
    /// Removes working folders.
    RemoveDirectories(Vec<PathBuf>),
    /// Adds rules that hold until [`EndTurn`](Self::EndTurn).
    TurnRules(Behavior, Vec<String>),
    /// Drops the rules that [`TurnRules`](Self::TurnRules) added.
    EndTurn,
}

impl PermissionUpdate {
    /// Reads an update in the JSON shape that hooks and hosts send. Its `destination` is ignored: no file is written.
    pub fn from_json(update: &Value) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Rule {
            tool_name: String,
            rule_content: Option<String>,
        }
        #[derive(Deserialize)]
        #[serde(tag = "type", rename_all = "camelCase")]
        enum Wire {
            AddRules { behavior: Behavior, rules: Vec<Rule> },
            ReplaceRules { behavior: Behavior, rules: Vec<Rule> },
            RemoveRules { behavior: Behavior, rules: Vec<Rule> },
            SetMode { mode: PermissionMode },
            AddDirectories { directories: Vec<PathBuf> },
            RemoveDirectories { directories: Vec<PathBuf> },
        }
        let written = |rules: Vec<Rule>| {
            let write = |rule: Rule| match rule.rule_content {
                Some(content) => format!("{}({})", rule.tool_name, escape_rule_content(&content)),
                None => rule.tool_name,
            };
            rules.into_iter().map(write).collect()
        };
        Ok(match Wire::deserialize(update)? {
            Wire::AddRules { behavior, rules } => Self::AddRules(behavior, written(rules)),
            Wire::ReplaceRules { behavior, rules } => Self::ReplaceRules(behavior, written(rules)),
            Wire::RemoveRules { behavior, rules } => Self::RemoveRules(behavior, written(rules)),
            Wire::SetMode { mode } => Self::SetMode(mode),
            Wire::AddDirectories { directories } => Self::AddDirectories(directories),
            Wire::RemoveDirectories { directories } => Self::RemoveDirectories(directories),
        })
    }
}

impl Approval {
    /// Lets the call run as it is.
    pub fn allow() -> Self {
        Self::Allow { updated_input: None, updates: Vec::new() }
    }

    /// Denies the call, with a reason for the model.
    pub fn deny(message: impl Into<String>) -> Self {
        Self::Deny { message: message.into(), interrupt: false }
    }

    /// Denies the call and ends the turn.
    pub fn interrupt(message: impl Into<String>) -> Self {
        Self::Deny { message: message.into(), interrupt: true }
    }

    /// Replaces the arguments of an allowed call. It has no effect on a denial.
    #[must_use]
    pub fn with_input(mut self, input: Value) -> Self {
        if let Self::Allow { updated_input, .. } = &mut self {
            *updated_input = Some(input);
        }
        self
    }

    /// Adds a change to the policy. It has no effect on a denial.
    #[must_use]
    pub fn with_update(mut self, update: PermissionUpdate) -> Self {
        if let Self::Allow { updates, .. } = &mut self {
            updates.push(update);
        }
        self
    }

    /// Reads an answer in the JSON shape that hosts, hooks and permission tools send.
    pub fn from_json(answer: &Value) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        #[serde(tag = "behavior", rename_all = "lowercase", rename_all_fields = "camelCase")]
        enum Wire {
            Allow { updated_input: Option<Value>, updated_permissions: Option<Vec<Value>> },
            Deny { message: Option<String>, interrupt: Option<bool> },
        }
        Ok(match Wire::deserialize(answer)? {
            Wire::Allow { updated_input, updated_permissions } => {
                let updates = updated_permissions.iter().flatten().map(PermissionUpdate::from_json);
                Self::Allow { updated_input, updates: updates.collect::<Result<_, _>>()? }
            }
            Wire::Deny { message, interrupt } => {
                Self::Deny { message: message.unwrap_or_default(), interrupt: interrupt.unwrap_or(false) }
            }
        })
    }
}

/// Splits a list of tools or rules at commas and white space, leaving whatever is in parentheses whole.
pub fn split_rule_list(list: &str) -> Vec<String> {
    let (mut depth, mut after_backslash) = (0_usize, false);
    let at_separator = |character: char| {
        let is_escaped = std::mem::take(&mut after_backslash);
        match character {
            _ if is_escaped => {}
            '\\' => after_backslash = true,
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (character == ',' || character.is_whitespace())
    };
    list.split(at_separator).filter(|rule| !rule.is_empty()).map(str::to_owned).collect()
}

/// The characters that a backslash escapes between a rule's parentheses.
const ESCAPED: [char; 3] = ['(', ')', '\\'];

/// Unescapes the text between a rule's parentheses: `\(`, `\)` and `\\` lose their backslash, and any other stays.
pub fn unescape_rule_content(written: &str) -> String {
    let mut characters = written.chars().peekable();
    let next = || match characters.next()? {
        '\\' => characters.next_if(|next| ESCAPED.contains(next)).or(Some('\\')),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

/// The reverse of [`unescape_rule_content`]. Parentheses that pair up need no escape, so they get none.
pub fn escape_rule_content(content: &str) -> String {
    let depth = content.chars().try_fold(0_usize, |depth, character| match character {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        _ => Some(depth),
    });
    let (mut written, mut characters) = (String::new(), content.chars().peekable());
    while let Some(character) = characters.next() {
        let needs_escape = match character {
            '(' | ')' => depth != Some(0),
            '\\' => characters.peek().is_none_or(|next| ESCAPED.contains(next)),
            _ => false,
        };
        written.extend(needs_escape.then_some('\\').into_iter().chain([character]));
    }
    written
}

/// Whether `text` fits a pattern in which `*` stands for any run of characters.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(text) = text.strip_prefix(first).and_then(|text| text.strip_suffix(last)) else { return false };
    middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some()
}
