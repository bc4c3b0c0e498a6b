use std::{
    env::consts,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::{
    Attachment, AttachmentSource, ContextSource, RoundContext, Scope, Timestamp, async_trait, context::InitialContext,
    model::SystemPrompt,
};
use agent_process::Launcher;

use crate::{Layout, git, instructions::Instructions, memory};

/// The system prompt for unattended work that a [`Context`] uses unless it is given another.
pub const SYSTEM_PROMPT: &str = include_str!("prompts/system.md").trim_ascii_end();

/// The system prompt of a general-purpose subagent.
pub const SUBAGENT_PROMPT: &str = include_str!("prompts/subagent.md").trim_ascii_end();

/// The system prompt of the `Explore` subagent, which searches and only reads.
pub const EXPLORE_PROMPT: &str = include_str!("prompts/explore.md").trim_ascii_end();

/// The system prompt of the `Plan` subagent, which designs a change and only reads.
pub const PLAN_PROMPT: &str = include_str!("prompts/plan.md").trim_ascii_end();

const GIT_DEADLINE: Duration = Duration::from_secs(1);

/// What the model is told about its project. Cheap to clone; clones share what has been read.
///
/// As a [`ContextSource`] it gives the system prompt and the first attachments. As an [`AttachmentSource`] it gives the
/// instruction files of folders that the model enters, and the rules for files that it reads.
#[derive(Clone, derive_more::Debug)]
#[debug("Context({layout:?})")]
#[must_use]
pub struct Context {
    layout: Layout,
    launcher: Launcher,
    prompt: Option<String>,
    appended: Option<String>,
    output_style: Option<String>,
    memory_folder: Option<PathBuf>,
    system_context: bool,
    user_context: bool,
    git_deadline: Duration,
    is_subagent: bool,
    instructions: Arc<Instructions>,
    first_git_snapshot: Arc<OnceLock<String>>,
}

impl Context {
    /// The context of this project. The launcher runs git. Nothing is read until it is asked for.
    pub fn new(layout: Layout, launcher: Launcher) -> Self {
        Self {
            instructions: Arc::new(Instructions::new(layout.clone())),
            layout,
            launcher,
            prompt: None,
            appended: None,
            output_style: None,
            memory_folder: None,
            system_context: true,
            user_context: true,
            git_deadline: GIT_DEADLINE,
            is_subagent: false,
            first_git_snapshot: Arc::default(),
        }
    }

    /// A system prompt in place of [`SYSTEM_PROMPT`]. It may be empty.
    pub fn system_prompt(self, text: impl Into<String>) -> Self {
        Self { prompt: Some(text.into()), ..self }
    }

    /// Text that ends the system prompt.
    pub fn append_system_prompt(self, text: impl Into<String>) -> Self {
        Self { appended: Some(text.into()), ..self }
    }

    /// The text of an output style.
    pub fn output_style(self, text: impl Into<String>) -> Self {
        Self { output_style: Some(text.into()), ..self }
    }

    /// The folder in which the model keeps notes between runs. It need not exist yet.
    pub fn memory_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { memory_folder: Some(folder.into()), ..self }
    }

    /// Sets whether the model is given the folder, the platform and the git snapshot. On by default.
    pub fn system_context(self, on: bool) -> Self {
        Self { system_context: on, ..self }
    }

    /// Sets whether the model is given instruction files, the memory index and the date. On by default.
    pub fn user_context(self, on: bool) -> Self {
        Self { user_context: on, ..self }
    }

    /// How long git may take before the snapshot goes without what is missing. The default is a second.
    pub fn git_deadline(self, deadline: Duration) -> Self {
        Self { git_deadline: deadline, ..self }
    }

    /// The context of a subagent with this system prompt: the same instruction files, and no memory, style or
    /// appended text. It starts no git, since commands may by now be changing the repository's configuration.
    pub fn for_subagent(&self, prompt: impl Into<String>) -> Self {
        let prompt = Some(prompt.into());
        Self { prompt, appended: None, output_style: None, memory_folder: None, is_subagent: true, ..self.clone() }
    }

    /// This context in a worktree of the same repository, whose own instruction files apply. A command may have
    /// committed those, so they are not trusted, and `filter` says which files they may import there.
    pub fn in_worktree(self, root: impl Into<PathBuf>, filter: Option<agent_core::permission::ReadFilter>) -> Self {
        let mut layout = self.layout.trusted(false).read_filter(filter);
        layout.stands_in_for = Some(std::mem::replace(&mut layout.root, root.into()));
        Self {
            instructions: Arc::new(Instructions::new(layout.clone())),
            layout,
            first_git_snapshot: Arc::default(),
            ..self
        }
    }

    fn prompt(&self) -> SystemPrompt {
        let can_write =
            |folder: &&std::path::Path| self.launcher.sandbox().is_none_or(|sandbox| sandbox.may_write(folder));
        let usage = self.memory_folder.as_deref().filter(can_write).map(memory::usage);
        let parts = [&usage, &self.output_style, &self.appended].into_iter().flatten().map(String::as_str);
        SystemPrompt::new(self.prompt.as_deref().unwrap_or(SYSTEM_PROMPT).to_owned())
            .with_appended(parts.filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n"))
    }

    async fn snapshot(&self, scope: &Scope) -> String {
        if !self.system_context {
            return String::new();
        }
        let layout = &self.layout;
        let mut text = format!("Working folder: {}", layout.root.display());
        text.extend(
            layout.extra_folders.iter().map(|folder| format!("\nFurther working folder: {}", folder.display())),
        );
        text += &format!("\nPlatform: {} {}", consts::OS, consts::ARCH);
        if self.is_subagent {
            text.extend(self.first_git_snapshot.get().map(|git| format!("\n\n{git}")));
        } else if let Some(git) = git::snapshot(&layout.root, &self.launcher, self.git_deadline, scope).await {
            text += &format!("\n\n{git}");
            self.first_git_snapshot.get_or_init(|| git);
        }
        text
    }

    async fn initial_attachments(&self, scope: &Scope) -> Vec<Attachment> {
        if !self.user_context {
            return Vec::new();
        }
        let mut attachments = self.instructions.initial(&scope.events).await;
        if let Some(folder) = &self.memory_folder {
            attachments.extend(memory::index(folder, &scope.events).await);
        }
        // In UTC, since finding the local zone means reading the environment and the zone database.
        let today = Timestamp::now().strftime("%A, %Y-%m-%d");
        attachments.push(Attachment::rules(format!("This conversation began on {today} (UTC).")));
        attachments
    }
}

#[async_trait]
impl ContextSource for Context {
    async fn gather(&self, scope: &Scope) -> InitialContext {
        let (snapshot, attachments) = tokio::join!(self.snapshot(scope), self.initial_attachments(scope));
        InitialContext::new(self.prompt().with_snapshot(snapshot), attachments)
    }

    fn chosen_prompt(&self) -> Option<SystemPrompt> {
        (self.prompt.is_some() || self.appended.is_some()).then(|| self.prompt())
    }
}

#[async_trait]
impl AttachmentSource for Context {
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        if self.user_context { self.instructions.newly_applicable(round).await } else { Vec::new() }
    }
}
