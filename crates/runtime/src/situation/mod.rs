//! Tells the model what it may do and what it has to work with, so that it spends no round on finding out.
//!
//! The text comes before the prompt and is no part of the system prompt, which separate runs share in the cache.

mod rights;
mod workspace;

use std::{path::PathBuf, sync::Arc};

use agent_core::{
    Attachment, AttachmentSource, PermissionPolicy, RoundContext, StateChange, async_trait, off_thread,
    tool::names::{BASH, EDIT, GLOB, READ, WRITE},
};
use agent_permissions::Policy;
use agent_process::Launcher;

use crate::{scratch::Scratch, sources::Sources, tools::ToolSelection};

/// The start of the key under which each statement of the model's rights is recorded.
const RIGHTS_KEY: &str = "rights:";

pub(crate) struct SituationConfig {
    temp_folder: PathBuf,
}

impl SituationConfig {
    /// `None` if the caller wants no facts about the system in the prompt.
    pub(crate) fn resolve(sources: &Sources) -> Option<Self> {
        let is_wanted = !sources.options.no_system_context && !sources.options.bare;
        is_wanted.then(|| Self { temp_folder: sources.temp_folder() })
    }

    /// `launcher` runs the model's commands. This blocks.
    pub(crate) fn build(self, launcher: &Launcher) -> Situation {
        let scratch = Scratch::create(&self.temp_folder, launcher.sandbox()).map(Arc::new);
        Situation { launcher: launcher.clone(), scratch }
    }
}

/// What all conversations of a run have in common.
#[derive(Clone)]
pub(crate) struct Situation {
    launcher: Launcher,
    scratch: Option<Arc<Scratch>>,
}

impl Situation {
    pub(crate) fn scratch_folder(&self) -> Option<PathBuf> {
        self.scratch.as_ref().map(|scratch| scratch.path().to_owned())
    }

    /// The attachments for a conversation with this policy and these tools.
    pub(crate) fn source(
        &self,
        policy: &Policy,
        tools: &ToolSelection,
        has_approver: bool,
    ) -> Arc<dyn AttachmentSource> {
        let has_any = |names: &[&str]| names.iter().any(|name| tools.has_built_in(name) && !policy.hides(name));
        Arc::new(Briefing {
            situation: self.clone(),
            policy: policy.clone(),
            has_approver,
            can_read: has_any(&[BASH, GLOB, READ]),
            can_write: has_any(&[BASH, EDIT, WRITE]),
            can_run: has_any(&[BASH]),
        })
    }
}

#[derive(Clone)]
struct Briefing {
    situation: Situation,
    policy: Policy,
    has_approver: bool,
    can_read: bool,
    can_write: bool,
    can_run: bool,
}

#[async_trait]
impl AttachmentSource for Briefing {
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        let (briefing, round) = (self.clone(), round.clone());
        off_thread(move || briefing.workspace(&round).into_iter().chain(briefing.rights(&round)).collect()).await
    }
}

impl Briefing {
    /// The files and the programs, once for each folder in which the conversation runs.
    fn workspace(&self, RoundContext { scope, state, .. }: &RoundContext) -> Option<Attachment> {
        let key = format!("workspace:{}", scope.root.display());
        if !self.can_read || state.announced.contains(&key) {
            return None;
        }
        let mut lines = Vec::from_iter(workspace::files(&scope.root, self.policy.read_filter()));
        if self.can_run {
            lines.extend(workspace::programs(&scope.root, &self.situation.launcher));
            lines.extend(workspace::virtual_environment(&scope.root, &self.situation.launcher));
        }
        Some(Attachment::rules(lines.join("\n")).with(StateChange::Announced(key)))
    }

    /// The mode, the rules, the sandbox and the scratch folder, whenever they differ from what the model last heard.
    fn rights(&self, RoundContext { scope, state, .. }: &RoundContext) -> Option<Attachment> {
        if !self.can_read && !self.can_write {
            return None;
        }
        let sandbox = self.situation.launcher.sandbox();
        let mut lines = vec![rights::permissions(&self.policy, self.has_approver, &scope.root)];
        lines.extend(sandbox.map(ToString::to_string));
        let scratch = self.situation.scratch_folder().filter(|_| self.can_write);
        lines.extend(scratch.and_then(|folder| rights::scratch(&self.policy, &folder, sandbox.is_some())));

        let text = scope.secrets.mask(&lines.join("\n")).into_owned();
        let count = state.announced.iter().filter(|key| key.starts_with(RIGHTS_KEY)).count();
        let key = |number: usize| format!("{RIGHTS_KEY}{number}:{text}");
        let preface = if count == 0 { "" } else { "These now apply, in place of the earlier ones:\n" };
        let attachment = Attachment::rules(format!("{preface}{text}")).with(StateChange::Announced(key(count + 1)));
        Some(attachment).filter(|_| !state.announced.contains(&key(count)))
    }
}

/// Joins as many items as fit in `max_bytes`, and counts the rest.
fn list(items: &[String], max_bytes: usize) -> String {
    let mut bytes = 0;
    let fits = |item: &&String| {
        let is_shown = bytes + item.len() <= max_bytes;
        bytes += if is_shown { item.len() + ", ".len() } else { 0 };
        is_shown
    };
    let mut shown: Vec<_> = items.iter().filter(fits).cloned().collect();
    if shown.len() < items.len() {
        shown.push(format!("and {} more", items.len() - shown.len()));
    }
    shown.join(", ")
}
