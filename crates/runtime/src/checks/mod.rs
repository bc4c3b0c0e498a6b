//! What happens to the working tree when the model stops: `--until`, `--protect` and `--patch`.

mod checker;
mod protect;
mod tracker;
mod tree_walk;
mod working_tree;

use std::{path::PathBuf, sync::Arc, time::Duration};

use agent_core::{
    OutputStore, PermissionMode, StopCheck,
    attempts::{Attempts, BudgetShare, MAX_ATTEMPTS, patch_of_attempt},
    turn::ChangeTracker,
};
use agent_cost_tracker::Share;
use agent_hooks::{HookRunner, Until};
use agent_process::Launcher;
use agent_query_loop::EngineBuilder;
use agent_tools::Tasks;
pub use checker::{CheckFailure, CheckReport, Checker};
use protect::{Patterns, Protect};
use tracker::{TrackerConfig, real_path};
use tree_walk::TreeWalk;
use working_tree::LocalTree;

use crate::{Resume, SetupError, error::reject_if, sources::Sources};

/// How long after the time limit a run may take to write its patch.
pub const PATCH_TIME: Duration = Duration::from_secs(20);

pub(crate) struct CheckConfig {
    until: Vec<String>,
    until_timeout: Option<Duration>,
    protect: Option<Patterns>,
    /// Whether an option needs the run's change. Tracking costs several git commands at the start, so it is off otherwise.
    needs_tracker: bool,
    /// Whether the model's processes still run during the checks.
    keeps_processes: bool,
    tracker: TrackerConfig,
    root: PathBuf,
    /// The files and folders that the run itself writes, which are no part of the model's work.
    own_files: Vec<PathBuf>,
}

/// The parts that judge and record the main conversation's work.
pub(crate) struct Checks {
    /// The checks that must pass for a turn to succeed, in their order.
    final_checks: Vec<Arc<dyn StopCheck>>,
    tracker: Option<Arc<dyn ChangeTracker>>,
    tree: LocalTree,
    writes_patch: bool,
    attempts: Option<(Attempts, Option<Share>)>,
}

impl CheckConfig {
    pub(crate) fn resolve(sources: &Sources, mode: PermissionMode) -> Result<Self, SetupError> {
        let Sources { options, paths, .. } = sources;
        let has_blank = options.until.iter().any(|command| command.trim().is_empty());
        reject_if(has_blank, "--until", "the command is blank, and would always pass")?;
        if options.attempts.is_some() {
            reject_if(options.until.is_empty(), "--attempts", "it needs --until, which judges each attempt")?;
            let keeps_nothing = options.no_session_persistence && options.patch.is_none();
            let problem = "with --no-session-persistence it needs --patch, beside which failed attempts are kept";
            reject_if(keeps_nothing, "--attempts", problem)?;
        }
        let is_checked = !options.until.is_empty() || !options.protect.is_empty();
        let is_named = options.name.is_some() || matches!(options.resume, Some(Resume::OrStart(_)));
        let is_saved_by_name = is_named && !options.no_session_persistence;
        let named = options.own_files.iter().chain(&options.session_dir).chain(&options.record).chain(&options.patch);
        let kept = options.patch.iter().flat_map(|file| (1..=MAX_ATTEMPTS).map(move |n| patch_of_attempt(file, n)));
        let sessions = paths.user_folder.as_ref().map(|folder| folder.join("projects"));
        Ok(Self {
            until: options.until.clone(),
            until_timeout: options.until_timeout,
            protect: (!options.protect.is_empty()).then(|| Patterns::new(&paths.root, &options.protect)).transpose()?,
            needs_tracker: options.track_changes || options.patch.is_some() || is_checked || is_saved_by_name,
            keeps_processes: options.keep_processes,
            tracker: TrackerConfig::resolve(sources, mode),
            root: paths.root.clone(),
            own_files: named.cloned().chain(kept).map(|path| paths.absolute(path)).chain(sessions).collect(),
        })
    }

    /// Leaves the scratch folder out of the work, for a `TMPDIR` that lies in the working tree.
    pub(crate) fn leaving_out(mut self, scratch: Option<PathBuf>) -> Self {
        self.own_files.extend(scratch);
        self
    }

    /// `was_tracked` says whether an earlier run of the session tracked its change. This blocks.
    pub(crate) fn build(
        self,
        launcher: &Launcher,
        sandboxed: &Launcher,
        outputs: Arc<dyn OutputStore>,
        was_tracked: bool,
        tasks: Tasks,
        hooks: Arc<HookRunner>,
    ) -> Result<Checks, SetupError> {
        let writes_patch = self.tracker.prepare_patch_file(was_tracked)?;
        let own_files: Vec<_> = self.own_files.into_iter().flat_map(|path| [real_path(&path), path]).collect();
        let tracker = (self.needs_tracker || was_tracked || self.tracker.is_rewindable)
            .then(|| Arc::new(self.tracker.build(launcher, sandboxed, outputs, &own_files)) as Arc<dyn ChangeTracker>);

        let until = (!self.until.is_empty()).then(|| {
            let until = Until::new(&self.until, sandboxed.clone());
            Arc::new(self.until_timeout.into_iter().fold(until, Until::timeout)) as Arc<dyn StopCheck>
        });
        let walk = TreeWalk::new(self.root, own_files);
        let final_checks = match self.protect {
            Some(patterns) => Protect::new(patterns, walk.clone(), tracker.clone()).around(until),
            None => Vec::from_iter(until),
        };
        let must_be_final = !self.keeps_processes && (writes_patch || !final_checks.is_empty());
        let tree = LocalTree { walk, must_be_final, tasks, hooks, launcher: sandboxed.clone() };
        Ok(Checks { final_checks, tracker, tree, writes_patch, attempts: None })
    }
}

impl Checks {
    pub(crate) fn with_attempts(self, attempts: Option<Attempts>, share: Option<Share>) -> Self {
        Self { attempts: attempts.map(|attempts| (attempts, share)), ..self }
    }

    pub(crate) fn add_to(self, mut engine: EngineBuilder) -> EngineBuilder {
        engine = self.final_checks.into_iter().fold(engine, EngineBuilder::final_check);
        engine = self.tracker.into_iter().fold(engine, EngineBuilder::change_tracker);
        if let Some((attempts, share)) = self.attempts {
            engine = engine.attempts(attempts, share.map(|share| Arc::new(share) as Arc<dyn BudgetShare>));
        }
        if self.writes_patch {
            engine = engine.time_after_deadline(PATCH_TIME);
        }
        engine.working_tree(Arc::new(self.tree))
    }
}
