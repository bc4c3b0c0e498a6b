//! Skills, commands, agents and output styles, read once.

mod definition;
mod marketplace;
mod plugin;
mod scan;
mod subfolders;

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use agent_core::{off_thread, subagent::AgentDefinition};

pub(crate) use self::definition::Skill;
use self::subfolders::Subfolders;
pub use self::{
    marketplace::{InstalledPlugin, Marketplaces},
    plugin::Plugin,
};
use crate::{Error, Layout, skills::Listing};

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
    /// `None` if the project's skills do not apply.
    subfolders: Option<Subfolders>,
}

impl Library {
    /// Reads every definition. Only a plugin that cannot be used is an error; for the rest see [`notices`](Self::notices).
    pub async fn discover(layout: &Layout) -> Result<Self, Error> {
        let scanned = layout.clone();
        let (definitions, resolved) = off_thread(move || {
            let resolved = scanned.resolve();
            (scan::scan(&resolved), resolved)
        })
        .await;
        let mut definitions = definitions?;
        definitions.forbids_inline_commands = !layout.inline_commands;
        definitions.skills.values_mut().for_each(|skill| skill.restrict(layout));
        definitions.notices.extend(Listing::of(definitions.skills.values()).notice);
        definitions.subfolders =
            (layout.project_source && layout.own_skills).then(|| Subfolders::new(layout, resolved));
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
        self.skill(name).filter(|skill| !skill.is_off).map(|skill| crate::skills::render_without_commands(&skill))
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

    /// The skill of this name or alias. If only one fits, the name may lack the prefix of its plugin or subfolder.
    pub(crate) fn skill(&self, name: &str) -> Option<Cow<'_, Skill>> {
        let entered = self.subfolders().map(Subfolders::skills).unwrap_or_default();
        let all = || self.skills().chain(entered.iter());
        let mut fitting = all().filter(|skill| skill.has_short_name(name));
        let skill = all()
            .find(|skill| skill.name == name)
            .or_else(|| all().find(|skill| skill.alias.as_deref() == Some(name)))
            .or_else(|| fitting.next().filter(|_| fitting.next().is_none()))?;
        Some(self.0.skills.get(&skill.name).map_or_else(|| Cow::Owned(skill.clone()), Cow::Borrowed))
    }

    pub(crate) fn subfolders(&self) -> Option<&Subfolders> {
        self.0.subfolders.as_ref()
    }
}
