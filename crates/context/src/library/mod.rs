//! Skills, commands, agents and output styles, read once.

mod definition;
mod plugin;
mod scan;

use std::{collections::BTreeMap, sync::Arc};

use agent_core::{off_thread, subagent::AgentDefinition};

pub(crate) use self::definition::Skill;
pub use self::plugin::Plugin;
use crate::{Error, Layout, SkillOverride};

/// The skills, commands, agents and output styles of a project, as they were at the start. Cheap to clone.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Library {{ skills: {:?}, agents: {:?} }}", _0.skills.keys(), _0.agents.keys())]
pub struct Library(Arc<Definitions>);

#[derive(Default)]
struct Definitions {
    /// The skills and the commands. A command is a skill without a folder of its own.
    skills: BTreeMap<String, Skill>,
    agents: BTreeMap<String, AgentDefinition>,
    output_styles: BTreeMap<String, String>,
    plugins: Vec<Plugin>,
    notices: Vec<String>,
    forbids_inline_commands: bool,
}

impl Library {
    /// Reads every definition. Only a plugin that cannot be used is an error; for the rest see [`notices`](Self::notices).
    pub async fn discover(layout: &Layout) -> Result<Self, Error> {
        let scanned = layout.clone();
        let mut definitions = off_thread(move || scan::scan(&scanned.resolve())).await?;
        definitions.forbids_inline_commands = !layout.inline_commands;
        for (name, skill) in &mut definitions.skills {
            let is_named = |given: &String| given == name || name.ends_with(&format!(":{given}"));
            skill.for_model &= layout.model_skills.as_ref().is_none_or(|names| names.iter().any(is_named));
            let names =
                [name.as_str(), name.rsplit(':').next().unwrap_or(name)].into_iter().chain(skill.alias.as_deref());
            match names.filter_map(|name| layout.skill_overrides.get(name)).max() {
                None | Some(SkillOverride::On) => {}
                Some(SkillOverride::NameOnly) => skill.description.clear(),
                Some(SkillOverride::UserInvocableOnly) => skill.for_model = false,
                Some(SkillOverride::Off) => (skill.for_model, skill.for_user, skill.is_off) = (false, false, true),
            }
        }
        Ok(Self(Arc::new(definitions)))
    }

    /// What was skipped or ignored, and why, for the user.
    pub fn notices(&self) -> &[String] {
        &self.0.notices
    }

    /// The kinds of subagent, by name.
    pub fn agents(&self) -> impl Iterator<Item = &AgentDefinition> {
        self.0.agents.values()
    }

    /// The names of the skills, without the commands, in order.
    pub fn skill_names(&self) -> impl Iterator<Item = &str> {
        self.skills().filter(|skill| !skill.is_command && !skill.is_off).map(|skill| skill.name.as_str())
    }

    /// A skill's text for a subagent that starts with it: no arguments, and no inline command is run.
    pub fn skill_text(&self, name: &str) -> Option<String> {
        self.skill(name).filter(|skill| !skill.is_off).map(crate::skills::render_without_commands)
    }

    /// The names of the output styles, in order.
    pub fn output_style_names(&self) -> impl Iterator<Item = &str> {
        self.0.output_styles.keys().map(String::as_str)
    }

    /// The text of an output style, whatever the case of its name.
    pub fn output_style(&self, name: &str) -> Option<&str> {
        let styles = &self.0.output_styles;
        let in_any_case = || styles.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, text)| text);
        styles.get(name).or_else(in_any_case).map(String::as_str)
    }

    /// The plugins, in the order given.
    pub fn plugins(&self) -> &[Plugin] {
        &self.0.plugins
    }

    pub(crate) fn forbids_inline_commands(&self) -> bool {
        self.0.forbids_inline_commands
    }

    pub(crate) fn skills(&self) -> impl Iterator<Item = &Skill> {
        self.0.skills.values()
    }

    pub(crate) fn skill(&self, name: &str) -> Option<&Skill> {
        self.0.skills.get(name).or_else(|| self.skills().find(|skill| skill.alias.as_deref() == Some(name)))
    }
}
