//! Chooses the hooks for an event and runs them together.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use agent_core::{
    HookEvent, Hooks, Scope, async_trait,
    hook::{HookOutcome, HookPoint, HookedCall},
};
use agent_process::Launcher;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::{
    CallbackHook, EnvFiles, HookConfig,
    execution::Invocation,
    hook::{Hook, RuleMatcher},
    input::EventInfo,
    response::merge,
};

/// The most `async` hooks that may run at a time.
const MAX_ASYNC: usize = 64;

/// Runs the hooks of the settings and those that are registered. Dropping it ends the `async` ones that still run.
#[derive(derive_more::Debug)]
#[debug("HookRunner({commands:?})")]
pub struct HookRunner {
    commands: Mutex<Vec<Hook>>,
    callbacks: Arc<Mutex<Vec<Hook>>>,
    launcher: Launcher,
    rule_matcher: Option<Arc<RuleMatcher>>,
    background: Arc<Mutex<JoinSet<()>>>,
    env_files: Option<EnvFiles>,
    /// The folder in which hooks start, if the conversation is in a worktree of it.
    main_folder: Option<PathBuf>,
}

impl HookRunner {
    /// A runner whose commands get the launcher's environment.
    pub fn new(config: HookConfig, launcher: Launcher) -> Self {
        Self {
            commands: Mutex::new(config.hooks),
            callbacks: Arc::default(),
            launcher,
            rule_matcher: None,
            background: Arc::default(),
            env_files: None,
            main_folder: None,
        }
    }

    /// Sets the function that evaluates a hook's `if`: whether a permission rule may match a call, as a deny rule
    /// would. It may block. Without one, every `if` holds.
    #[must_use]
    pub fn rule_matcher(self, matches: impl Fn(&str, HookedCall<'_>) -> bool + Send + Sync + 'static) -> Self {
        Self { rule_matcher: Some(Arc::new(matches)), ..self }
    }

    /// Gives each `SessionStart` command a `CLAUDE_ENV_FILE`.
    #[must_use]
    pub fn env_files(self, env_files: EnvFiles) -> Self {
        Self { env_files: Some(env_files), ..self }
    }

    /// Says that the conversation runs in a worktree of this folder. Hooks still start in the folder, since the
    /// worktree lacks scripts that are not committed. The `if` of another project's hook then always holds.
    #[must_use]
    pub fn in_worktree_of(self, folder: impl Into<PathBuf>) -> Self {
        Self { main_folder: Some(folder.into()), ..self }
    }

    /// Adds commands, for the events from now on.
    pub fn add(&self, config: HookConfig) {
        self.commands.lock().extend(config.hooks);
    }

    /// A runner for a subagent. It starts with these commands and shares the callbacks, and commands that are added
    /// to it are its own.
    #[must_use]
    pub fn branch(&self) -> Self {
        Self {
            commands: Mutex::new(self.commands.lock().clone()),
            callbacks: self.callbacks.clone(),
            launcher: self.launcher.clone(),
            rule_matcher: self.rule_matcher.clone(),
            background: self.background.clone(),
            env_files: None,
            main_folder: self.main_folder.clone(),
        }
    }

    /// Adds a callback, for the events from now on.
    pub fn register(&self, hook: CallbackHook) {
        self.callbacks.lock().push(hook.0);
    }

    /// Gives the `async` hooks that still run this long to finish, and then ends them.
    pub async fn finish(&self, grace: Duration) {
        let mut running = std::mem::take(&mut *self.background.lock());
        let _ = tokio::time::timeout(grace, async { while running.join_next().await.is_some() {} }).await;
        running.shutdown().await;
    }

    async fn select(&self, info: &EventInfo<'_>) -> Vec<Hook> {
        let matching: Vec<Hook> = {
            let (commands, callbacks) = (self.commands.lock(), self.callbacks.lock());
            let all = commands.iter().chain(callbacks.iter());
            all.filter(|hook| hook.runs_for(info.point, info.subject)).cloned().collect()
        };
        let mut selected: Vec<Hook> = Vec::new();
        for hook in matching {
            let has_run_before = || hook.has_run.as_ref().is_some_and(|has_run| has_run.swap(true, Ordering::Relaxed));
            if !self.condition_holds(&hook, info.call).await || has_run_before() {
                continue;
            }
            match selected.iter_mut().find(|earlier| earlier.duplicates(&hook)) {
                // One layer of settings cannot weaken another's guard by repeating it.
                Some(earlier) => {
                    earlier.on_failure = earlier.on_failure.max(hook.on_failure);
                    earlier.timeout = earlier.timeout.max(hook.timeout);
                }
                None => selected.push(hook),
            }
        }
        selected
    }

    async fn condition_holds(&self, hook: &Hook, call: Option<HookedCall<'_>>) -> bool {
        let matcher = match &hook.project {
            Some(project) => self.main_folder.is_none().then_some(&project.rule_matcher),
            None => self.rule_matcher.as_ref(),
        };
        let (Some(rule), Some(matches), Some(call)) = (hook.condition.clone(), matcher.cloned(), call) else {
            return true;
        };
        let (call, access, cwd) = (call.call.clone(), call.access.clone(), call.cwd.to_path_buf());
        let decide = move || matches(&rule, HookedCall::new(&call, &access, &cwd));
        // Not `off_thread`: if the matcher panics, the hook must still run.
        tokio::task::spawn_blocking(decide).await.unwrap_or(true)
    }

    /// Starts an `async` hook. Returns false if too many are running.
    fn start_in_background(&self, invocation: &Arc<Invocation>, hook: &Hook) -> bool {
        let mut running = self.background.lock();
        while running.try_join_next().is_some() {}
        let has_room = running.len() < MAX_ASYNC;
        if has_room {
            let (invocation, hook) = (invocation.clone(), hook.clone());
            running.spawn(async move { drop(invocation.run_all(vec![hook]).await) });
        }
        has_room
    }
}

#[async_trait]
impl Hooks for HookRunner {
    fn watches(&self, point: HookPoint, subject: &str) -> bool {
        self.commands.lock().iter().chain(self.callbacks.lock().iter()).any(|hook| hook.runs_for(point, subject))
    }

    async fn run(&self, event: HookEvent<'_>, scope: &Scope) -> HookOutcome {
        let info = EventInfo::of(event, scope);
        let hooks = self.select(&info).await;
        if hooks.is_empty() {
            return HookOutcome::default();
        }
        let invocation = Arc::new(Invocation {
            launcher: self.launcher.clone(),
            scope: scope.clone(),
            root: self.main_folder.as_ref().unwrap_or(&scope.root).clone(),
            env_files: self.env_files.clone().filter(|_| info.point == HookPoint::SessionStart),
            name: info.name(),
            input: info.input(event, scope),
        });
        let (unawaited, awaited): (Vec<_>, Vec<_>) = hooks.into_iter().partition(|hook| hook.is_async);
        for hook in &unawaited {
            if !self.start_in_background(&invocation, hook) {
                scope.events.notice(format!("{hook} was skipped: {MAX_ASYNC} async hooks are still running")).await;
            }
        }
        merge(invocation.run_all(awaited).await)
    }
}
