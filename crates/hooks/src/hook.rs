//! One hook, from settings or from the program.

use std::{
    ffi::OsString,
    fmt,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use agent_core::{
    PartError, async_trait,
    hook::{HookPoint, HookedCall},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{ConfigError, matcher::Matcher};

const LABEL_CHARACTERS: usize = 200;

/// A hook that runs in this process.
#[async_trait]
pub trait HookCallback: Send + Sync {
    /// Takes the JSON that a command hook would read, and returns the JSON that it would print, or null for no
    /// response. An error counts as a failure of the hook. The future is dropped at the timeout.
    async fn call(&self, input: Value) -> Result<Value, PartError>;
}

/// What happens when a hook fails or times out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnFailure {
    /// The run goes on. This is the default, except for `PreToolUse`.
    Continue,
    /// The failure blocks, as exit code 2 would. This is the default for `PreToolUse`.
    Block,
}

/// A [`HookCallback`] with its event and matcher, for [`HookRunner::register`](crate::HookRunner::register).
#[derive(Clone, Debug)]
#[must_use]
pub struct CallbackHook(pub(crate) Hook);

impl CallbackHook {
    /// Runs `callback` at this point for every subject, with the point's default timeout and policy.
    pub fn new(point: HookPoint, callback: Arc<dyn HookCallback>) -> Self {
        Self(Hook::new(point, Matcher::All, Action::Callback(callback)))
    }

    /// Runs the callback only for subjects that this matcher, written as in settings, accepts.
    pub fn matching(mut self, matcher: &str) -> Result<Self, ConfigError> {
        self.0.matcher = Matcher::parse(matcher, self.0.point).map_err(|cause| ConfigError::new("matcher", cause))?;
        Ok(self)
    }

    /// Sets the callback's timeout.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = timeout;
        self
    }

    /// Sets what happens when the callback fails or times out.
    pub fn on_failure(mut self, on_failure: OnFailure) -> Self {
        self.0.on_failure = on_failure;
        self
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Hook {
    pub(crate) point: HookPoint,
    pub(crate) matcher: Matcher,
    /// A permission rule that the call must match.
    pub(crate) condition: Option<String>,
    pub(crate) action: Action,
    pub(crate) timeout: Duration,
    pub(crate) on_failure: OnFailure,
    pub(crate) is_async: bool,
    /// For a hook that runs only once, whether it has.
    pub(crate) has_run: Option<Arc<AtomicBool>>,
    pub(crate) variables: Vec<(String, OsString)>,
    pub(crate) project: Option<Project>,
}

pub(crate) type RuleMatcher = dyn Fn(&str, HookedCall<'_>) -> bool + Send + Sync;

/// The project that a hook was written for, where that is not the conversation's folder.
#[derive(Clone, derive_more::Debug)]
#[debug("{folder:?}")]
pub(crate) struct Project {
    pub(crate) folder: PathBuf,
    pub(crate) rule_matcher: Arc<RuleMatcher>,
}

#[derive(Clone)]
pub(crate) enum Action {
    /// A shell command, or with `args` a program that is run without a shell.
    Command {
        command: String,
        args: Option<Vec<String>>,
    },
    Callback(Arc<dyn HookCallback>),
}

impl Hook {
    pub(crate) fn new(point: HookPoint, matcher: Matcher, action: Action) -> Self {
        let timeout = match point {
            HookPoint::UserPromptSubmit => Duration::from_secs(30),
            HookPoint::SessionEnd => Duration::from_millis(1_500),
            _ => Duration::from_secs(600),
        };
        let on_failure = if point == HookPoint::PreToolUse { OnFailure::Block } else { OnFailure::Continue };
        Self {
            point,
            matcher,
            condition: None,
            action,
            timeout,
            on_failure,
            is_async: false,
            has_run: None,
            variables: Vec::new(),
            project: None,
        }
    }

    pub(crate) fn runs_for(&self, point: HookPoint, subject: &str) -> bool {
        self.point == point && self.matcher.matches(point, subject)
    }

    pub(crate) fn duplicates(&self, other: &Self) -> bool {
        self.is_async == other.is_async
            && self.variables == other.variables
            && self.project.as_ref().map(|ours| &ours.folder) == other.project.as_ref().map(|theirs| &theirs.folder)
            && match (&self.action, &other.action) {
                (Action::Command { command, args }, Action::Command { command: theirs, args: their_args }) => {
                    command == theirs && args == their_args
                }
                (Action::Callback(ours), Action::Callback(theirs)) => Arc::ptr_eq(ours, theirs),
                _ => false,
            }
    }
}

/// Names the hook in messages.
impl fmt::Display for Hook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "The {:?} hook {:?}", self.point, self.action)
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command { command, .. } => {
                let ellipsis = command.chars().nth(LABEL_CHARACTERS).map_or("", |_| "…");
                write!(formatter, "`{command:.LABEL_CHARACTERS$}{ellipsis}`")
            }
            Self::Callback(_) => formatter.write_str("of the host"),
        }
    }
}
