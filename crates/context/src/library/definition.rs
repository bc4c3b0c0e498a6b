//! What the keys of a skill's or an agent's front matter mean.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use agent_core::{Effort, PermissionMode, context::TurnOverrides, subagent::AgentDefinition, text::from_name};
use serde_json::Value;

use super::Plugin;
use crate::{Layout, SkillOverride, files::ReadBoundary, front_matter::FrontMatter, markdown::one_line};

const MAX_DESCRIPTION_CHARACTERS: usize = 1_536;

/// Where a folder of definitions comes from, and so how far it is trusted.
#[derive(Clone)]
pub(crate) struct Source {
    /// Why its definitions may not run code or grant permissions, if that is so.
    pub(crate) distrust: Option<&'static str>,
    pub(crate) boundary: ReadBoundary,
    /// What comes before the names of its definitions: a plugin's name or a subfolder's path.
    pub(super) prefix: Option<String>,
    pub(super) plugin: Option<Arc<Plugin>>,
}

impl Source {
    pub(super) fn trusted() -> Self {
        Self { distrust: None, boundary: ReadBoundary::anywhere(), prefix: None, plugin: None }
    }

    pub(super) fn of_plugin(plugin: &Plugin) -> Self {
        Self { prefix: Some(plugin.name.clone()), plugin: Some(Arc::new(plugin.clone())), ..Self::trusted() }
    }

    pub(super) fn qualified(&self, name: &str) -> String {
        self.prefix.as_ref().map_or_else(|| name.to_owned(), |prefix| format!("{prefix}:{name}"))
    }

    fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.plugin.iter().flat_map(|plugin| plugin.variables()).map(|(name, path)| (name, path.display().to_string()))
    }
}

#[derive(Clone)]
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
    pub(crate) file: PathBuf,
    pub(crate) folder: PathBuf,
    /// The `${CLAUDE_…}` placeholders that are known from the start.
    pub(crate) variables: Vec<(&'static str, String)>,
    pub(crate) source: Source,
    pub(crate) body: String,
}

impl Skill {
    /// Whether this is the skill's name or alias without the prefix of its plugin or subfolder.
    pub(super) fn has_short_name(&self, name: &str) -> bool {
        let qualified = self.source.qualified(name);
        self.name == qualified || self.alias.as_ref() == Some(&qualified)
    }

    /// Applies the layout's limits on who can use the skill.
    pub(super) fn restrict(&mut self, layout: &Layout) {
        let name = self.name.as_str();
        let is_named = |given: &String| given == name || name.ends_with(&format!(":{given}"));
        self.for_model &= layout.model_skills.as_ref().is_none_or(|names| names.iter().any(is_named));
        let names = [name, name.rsplit(':').next().unwrap_or(name)].into_iter().chain(self.alias.as_deref());
        match names.filter_map(|name| layout.skill_overrides.get(name)).max() {
            None | Some(SkillOverride::On) => {}
            Some(SkillOverride::NameOnly) => self.description.clear(),
            Some(SkillOverride::UserInvocableOnly) => self.for_model = false,
            Some(SkillOverride::Off) => (self.for_model, self.for_user, self.is_off) = (false, false, true),
        }
    }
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
        variables.extend(self.source.variables());
        let rules = |key| front.names(key).into_iter().flatten().map(|rule| filled(rule, &variables)).collect();

        let mut overrides = TurnOverrides::default();
        overrides.model = self.model();
        overrides.effort = self.effort();
        overrides.disallowed_tools = rules("disallowed-tools");
        if front.has("allowed-tools") && self.may_grant("allowed-tools") {
            overrides.allowed_tools = rules("allowed-tools");
        }
        if front.word("shell").is_some_and(|shell| shell != "bash") {
            self.ignore("shell", "inline commands always run in bash");
        }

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
            file: self.file.to_owned(),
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
        let file_name = self.file.file_stem().filter(|_| self.source.plugin.is_some());
        let name = front.word("name").or_else(|| Some(file_name?.to_string_lossy().into_owned()));
        agent.name = self.source.qualified(&name.ok_or("its front matter has no `name`")?);
        let description = front.prose("description").ok_or("its front matter has no `description`")?;
        agent.description = one_line(&description, MAX_DESCRIPTION_CHARACTERS);
        agent.prompt = filled(self.body.to_owned(), &Vec::from_iter(self.source.variables()));
        agent.tools = front.names("tools").filter(|tools| tools != &["*"]);
        agent.disallowed_tools = front.names("disallowedTools");
        agent.model = self.model();
        agent.effort = self.effort();
        agent.max_turns = self.parsed::<std::num::NonZeroU32>("maxTurns").map(u32::from);
        agent.skills = front.names("skills");
        agent.background = self.boolean("background");
        agent.permission_mode = self.parsed("permissionMode");
        let grants = |mode| !matches!(mode, PermissionMode::Default | PermissionMode::Plan | PermissionMode::DontAsk);
        agent.permission_mode.take_if(|mode| grants(*mode) && !self.may_grant("permissionMode"));
        agent.memory = self.parse_with("memory", |word| from_name(&word.to_lowercase()).ok());
        agent.memory.take_if(|_| !self.may_grant("memory"));
        agent.hooks = self.executable("hooks")?;
        agent.mcp_servers = self.executable("mcpServers")?;
        agent.initial_prompt = front.prose("initialPrompt");
        agent.isolation = self.parse_with("isolation", |word| from_name(&word.to_lowercase()).ok());
        Ok(agent)
    }

    /// Reads a key that names programs to run. Invalid YAML is an error and not a notice, since the key may hold a
    /// guard.
    fn executable(&mut self, key: &str) -> Result<Option<Value>, String> {
        if let Some(why) = self.source.distrust.filter(|_| self.front.has(key)) {
            self.ignore(key, &format!("{why}, so it runs no code"));
            return Ok(None);
        }
        self.front.nested(key)
    }

    /// Whether the source may grant a permission. If not, a notice says that the key is ignored.
    fn may_grant(&mut self, key: &str) -> bool {
        self.source.distrust.inspect(|why| self.ignore(key, &format!("{why}, so it grants no permission"))).is_none()
    }

    fn effort(&mut self) -> Option<Effort> {
        self.front.word("effort").filter(|word| !["auto", "inherit"].contains(&word.as_str()))?;
        self.parsed("effort")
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

    fn ignore(&mut self, key: &str, cause: &str) {
        self.notices.push(format!("Ignored `{key}` in {}: {cause}.", self.file.display()));
    }
}

/// The text with each `${NAME}` of these variables replaced.
fn filled(text: String, variables: &[(&str, String)]) -> String {
    variables.iter().fold(text, |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
}
