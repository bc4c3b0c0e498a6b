//! Runs the set-up, `--until` and `--protect` on a tree by themselves, with no model.

use std::{path::PathBuf, sync::Arc};

use agent_core::{
    CheckOutcome, EventKind, PartError, Scope, StopCheck, event::EventSender, off_thread, turn::CheckRun,
};
use agent_hooks::Until;
use parking_lot::Mutex;

use super::{CheckConfig, protect::Protect, tree_walk::TreeWalk};
use crate::{
    Commands, SetupError,
    error::{ResultExt, reject_if},
    sources::Sources,
};

/// The checks of one tree. It knows the protected files as they were when it was made.
#[derive(derive_more::Debug)]
#[debug("Checker {{ .. }}")]
pub struct Checker {
    until: Until,
    protect: Option<Arc<Protect>>,
    commands: Commands,
    scope: Scope,
    report: Arc<Mutex<CheckReport>>,
}

/// What a [`Checker`] found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CheckReport {
    /// Why the tree did not pass, if it did not.
    pub failure: Option<CheckFailure>,
    /// The `until` commands that ran, in order. None runs after one has failed.
    pub checks: Vec<CheckRun>,
    /// Warnings for the user.
    pub notices: Vec<String>,
}

/// Why a tree did not pass its checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckFailure {
    /// The set-up failed, with this message.
    Setup(String),
    /// These protected files were changed, added or deleted.
    Protected(Vec<String>),
    /// A command failed, with this message.
    Command(String),
}

impl Checker {
    pub(crate) async fn new(sources: Arc<Sources>) -> Result<Self, SetupError> {
        let commands = Commands::without_agent(sources.clone(), |sandbox| sandbox).await?;
        let checker = off_thread(move || Self::resolve(&sources, commands)).await?;
        if let Some(protect) = &checker.protect {
            protect.begin(&checker.scope).await.context("--protect")?;
        }
        Ok(checker)
    }

    fn resolve(sources: &Sources, mut commands: Commands) -> Result<Self, SetupError> {
        let config = CheckConfig::resolve(sources, Default::default())?;
        reject_if(config.until.is_empty(), "--until", "at least one command is needed")?;
        let report = CheckReport { notices: commands.take_notices(), ..CheckReport::default() };

        let (mut scope, report) = (Scope::new(&config.root), Arc::new(Mutex::new(report)));
        scope.secrets = sources.secrets.clone();
        scope.events = EventSender::discarding().inspect({
            let report = report.clone();
            move |event| match (&event.kind, &mut *report.lock()) {
                (EventKind::Checked(run), report) => report.checks.push(run.clone()),
                (EventKind::Notice(text), report) if !report.notices.contains(text) => {
                    report.notices.push(text.clone())
                }
                _ => {}
            }
        });
        let until = Until::new(config.until, commands.launcher().clone());
        let until = config.until_timeout.into_iter().fold(until, Until::timeout);
        let protect =
            config.protect.map(|patterns| Protect::new(patterns, TreeWalk::new(config.root, Vec::new()), None));
        Ok(Self { until, protect, commands, scope, report })
    }

    /// Runs the set-up and then the commands, and ends every process that they started. `changed` are the absolute paths
    /// of the files that the caller has written since the checker was made. Fails if the protected files cannot be read.
    pub async fn run(mut self, changed: &[PathBuf]) -> Result<CheckReport, SetupError> {
        let failure = self.first_failure(changed).await;
        let mut report = std::mem::take(&mut *self.report.lock());
        report.notices.extend(self.commands.close().await);
        Ok(CheckReport { failure: failure.context("--protect")?, ..report })
    }

    /// The set-up and the commands may both run changed code, so the protected files are compared around each.
    async fn first_failure(&mut self, changed: &[PathBuf]) -> Result<Option<CheckFailure>, PartError> {
        let named = self.protect.iter().flat_map(|protect| protect.among(changed, &self.scope.root)).collect();
        if let Some(failure) = self.protected(self.protect.as_deref(), false, named).await? {
            return Ok(Some(failure));
        }
        if let Err(error) = self.commands.set_up().await {
            return Ok(Some(CheckFailure::Setup(error.to_string())));
        }
        if let Some(failure) = self.protected(self.protect.as_deref(), true, Vec::new()).await? {
            return Ok(Some(failure));
        }
        let protect = self.protect.as_ref().map(|protect| protect.restarted());
        if let Some(protect) = &protect {
            protect.begin(&self.scope).await?;
        }
        if let Some(message) = self.failure_of(&self.until).await {
            return Ok(Some(CheckFailure::Command(message)));
        }
        if let Some(protect) = &protect {
            protect.allow_output().await;
        }
        self.protected(protect.as_ref(), false, Vec::new()).await
    }

    async fn failure_of(&self, commands: &Until) -> Option<String> {
        let outcome = commands.check(&self.scope).await;
        self.commands.launcher().kill_leftovers().await;
        match outcome {
            CheckOutcome::Pass => None,
            CheckOutcome::Block(why)
            | CheckOutcome::Inform(why)
            | CheckOutcome::Advise(why)
            | CheckOutcome::End(why)
            | CheckOutcome::Fail(why) => Some(self.scope.secrets.mask(&why).into_owned()),
        }
    }

    async fn protected(
        &self,
        protect: Option<&Protect>,
        allows_installs: bool,
        mut files: Vec<String>,
    ) -> Result<Option<CheckFailure>, PartError> {
        let Some(protect) = protect else { return Ok(None) };
        files.extend(protect.differing(allows_installs, &self.scope).await?);
        files.sort();
        files.dedup();
        Ok((!files.is_empty()).then_some(CheckFailure::Protected(files)))
    }
}
