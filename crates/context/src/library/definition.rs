//! What the keys of a skill's or an agent's front matter mean.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use agent_core::{PermissionMode, context::TurnOverrides, subagent::AgentDefinition};
use serde_json::Value;

use crate::{files::ReadBoundary, front_matter::FrontMatter, markdown::one_line};

const MAX_DESCRIPTION_CHARACTERS: usize = 1_536;

/// Where a folder of definitions comes from, and so how far it is trusted.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) trusted: bool,
    pub(crate) boundary: ReadBoundary,
    pub(super) plugin: Option<Arc<super::Plugin>>,
}

impl Source {
    pub(super) fn trusted() -> Self {
        Self { trusted: true, boundary: ReadBoundary::anywhere(), plugin: None }
    }

    pub(super) fn qualified(&self, name: &str) -> String {
        self.plugin.as_ref().map_or_else(|| name.to_owned(), |plugin| format!("{}:{name}", plugin.name))
    }
}

pub(crate) struct Skill {
    pub(crate) name: String,
    /// The `name` in the front matter, by which the skill can also be called.
    pub(super) alias: Option<String>,
    pub(crate) is_command: bool,
    pub(crate) description: String,
    pub(crate) argument_hint: String,
    pub(crate) argument_names: Vec<String>,
    pub(crate) overrides: TurnOverrides,
    pub(crate) for_model: bool,
    pub(crate) for_user: bool,
    /// Whether a setting turns the skill off. It stays in the library, so that using it gives a clear error.
    pub(crate) is_off: bool,
    pub(crate) forks: bool,
    pub(crate) agent: Option<String>,
    pub(crate) hooks: Option<Value>,
    pub(crate) folder: PathBuf,
    /// The `${CLAUDE_…}` placeholders that are known from the start.
    pub(crate) variables: Vec<(&'static str, String)>,
    pub(crate) source: Source,
    pub(crate) body: String,
}

/// One file that is being made into a definition.
pub(super) struct Definition<'a> {
    pub(super) file: &'a Path,
    pub(super) front: &'a FrontMatter,
    pub(super) body: &'a str,
    pub(super) source: &'a Source,
    pub(super) notices: &'a mut Vec<String>,
}

impl Definition<'_> {
    /// Builds the definition. The error says why the file cannot be used.
    pub(super) fn skill(mut self, name: String, is_command: bool, root: &Path) -> Result<Skill, String> {
        let front = self.front;
        let folder = self.file.parent().unwrap_or(self.file).to_path_buf();
        let mut variables = vec![
            ("CLAUDE_SKILL_DIR", folder.display().to_string()),
            ("CLAUDE_PROJECT_DIR", root.display().to_string()),
        ];
        variables
            .extend(self.source.plugin.iter().map(|plugin| ("CLAUDE_PLUGIN_ROOT", plugin.path.display().to_string())));
        let rules = |key| {
            let fill = |rule| {
                variables.iter().fold(rule, |rule: String, (name, value)| rule.replace(&format!("${{{name}}}"), value))
            };
            front.names(key).into_iter().flatten().map(fill).collect()
        };

        let mut overrides = TurnOverrides::default();
        overrides.model = self.model();
        overrides.effort = self.parsed("effort");
        overrides.disallowed_tools = rules("disallowed-tools");
        if self.source.trusted {
            overrides.allowed_tools = rules("allowed-tools");
        } else if front.has("allowed-tools") {
            self.ignore("allowed-tools", UNTRUSTED);
        }
        self.unsupported("shell");

        let first_line = || self.body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
        let mut description = front.prose("description").unwrap_or_else(first_line);
        description.extend(front.prose("when_to_use").map(|when| format!(" {when}")));
        let paths = front.globs("paths");
        if !paths.is_empty() {
            description += &format!(" (For files that match {}.)", paths.join(" or "));
        }
        Ok(Skill {
            alias: front.word("name").map(|alias| self.source.qualified(&alias)),
            name,
            is_command,
            description: one_line(&description, MAX_DESCRIPTION_CHARACTERS),
            argument_hint: one_line(&front.prose("argument-hint").unwrap_or_default(), MAX_DESCRIPTION_CHARACTERS),
            argument_names: front.names("arguments").unwrap_or_default().into_iter().take(100).collect(),
            overrides,
            for_model: !self.boolean("disable-model-invocation").unwrap_or(front.has("disable-model-invocation")),
            for_user: self.boolean("user-invocable").unwrap_or(true),
            is_off: false,
            forks: front.word("context").is_some_and(|context| context.eq_ignore_ascii_case("fork")),
            agent: front.word("agent"),
            hooks: self.executable("hooks")?,
            folder,
            variables,
            source: self.source.clone(),
            body: self.body.to_owned(),
        })
    }

    /// Builds the definition. The error says why the file cannot be used.
    pub(super) fn agent(mut self) -> Result<AgentDefinition, String> {
        let front = self.front;
        let mut agent = AgentDefinition::default();
        agent.name = self.source.qualified(&front.word("name").ok_or("its front matter has no `name`")?);
        let description = front.prose("description").ok_or("its front matter has no `description`")?;
        agent.description = one_line(&description, MAX_DESCRIPTION_CHARACTERS);
        agent.prompt = self.body.to_owned();
        if let Some(plugin) = &self.source.plugin {
            agent.prompt = agent.prompt.replace("${CLAUDE_PLUGIN_ROOT}", &plugin.path.to_string_lossy());
        }
        agent.tools = front.names("tools").filter(|tools| tools != &["*"]);
        agent.disallowed_tools = front.names("disallowedTools");
        agent.model = self.model();
        agent.effort = self.parsed("effort");
        agent.max_turns = self.parsed::<std::num::NonZeroU32>("maxTurns").map(u32::from);
        agent.skills = front.names("skills");
        agent.background = self.boolean("background");
        agent.permission_mode = self.parsed("permissionMode");
        let grants = |mode| !matches!(mode, PermissionMode::Default | PermissionMode::Plan | PermissionMode::DontAsk);
        if !self.source.trusted && agent.permission_mode.take_if(|mode| grants(*mode)).is_some() {
            self.ignore("permissionMode", UNTRUSTED);
        }
        agent.memory = self.parse_with("memory", |word| serde_json::from_value(word.to_lowercase().into()).ok());
        if !self.source.trusted && agent.memory.take().is_some() {
            self.ignore("memory", UNTRUSTED);
        }
        agent.hooks = self.executable("hooks")?;
        agent.mcp_servers = self.executable("mcpServers")?;
        agent.initial_prompt = front.prose("initialPrompt");
        self.unsupported("isolation");
        Ok(agent)
    }

    /// Reads a key that names programs to run. Invalid YAML is an error and not a notice, since the key may hold a
    /// guard.
    fn executable(&mut self, key: &str) -> Result<Option<Value>, String> {
        if !self.source.trusted && self.front.has(key) {
            self.ignore(key, "the project is not trusted, so it runs no code");
            return Ok(None);
        }
        self.front.nested(key)
    }

    fn model(&self) -> Option<String> {
        self.front.word("model").filter(|model| !["inherit", "default"].contains(&&*model.to_lowercase()))
    }

    fn parsed<T: FromStr>(&mut self, key: &str) -> Option<T> {
        self.parse_with(key, |word| word.parse().or_else(|_| word.to_lowercase().parse()).ok())
    }

    fn boolean(&mut self, key: &str) -> Option<bool> {
        self.parse_with(key, |word| match word.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    fn parse_with<T>(&mut self, key: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let word = self.front.word(key)?;
        let value = parse(&word);
        if value.is_none() {
            self.ignore(key, &format!("`{}` is not a value that it takes", one_line(&word, 40)));
        }
        value
    }

    fn unsupported(&mut self, key: &str) {
        if self.front.has(key) {
            self.ignore(key, "it is not supported");
        }
    }

    fn ignore(&mut self, key: &str, cause: &str) {
        self.notices.push(format!("Ignored `{key}` in {}: {cause}.", self.file.display()));
    }
}

const UNTRUSTED: &str = "the project is not trusted, so it grants no permission";
