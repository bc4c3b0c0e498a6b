use std::{collections::VecDeque, fmt, sync::Arc};

use agent_core::{
    CancellationToken, PartError, PermissionMode, PermissionPolicy, ThinkingChoice, permission::PermissionUpdate,
};
use parking_lot::{Mutex, MutexGuard};

use crate::Prompt;

/// Steers an engine from anywhere, also while a turn runs.
#[derive(Clone)]
pub struct Handle {
    steering: Arc<Mutex<Steering>>,
    policy: Option<Arc<dyn PermissionPolicy>>,
}

#[derive(Default)]
pub(crate) struct Steering {
    pub turn: CancellationToken,
    pub queue: VecDeque<Prompt>,
    /// `Some(None)` goes back to the model that the engine was built with.
    pub model: Option<Option<String>>,
    pub thinking: Option<ThinkingChoice>,
    pub usage: ContextUsage,
    pub suspended: bool,
}

/// How full the window is, in tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContextUsage {
    /// The model that is asked next.
    pub model: String,
    /// Its window.
    pub window: u64,
    /// The size of the next request.
    pub total: u64,
    /// A guess at the system prompt's share.
    pub system_prompt: u64,
    /// A guess at the tools' share.
    pub tools: u64,
}

impl ContextUsage {
    /// The messages' share.
    pub fn messages(&self) -> u64 {
        self.total.saturating_sub(self.system_prompt + self.tools)
    }
}

impl Handle {
    pub(crate) fn new(policy: Option<Arc<dyn PermissionPolicy>>) -> Self {
        Self { steering: Arc::default(), policy }
    }

    pub(crate) fn steering(&self) -> MutexGuard<'_, Steering> {
        self.steering.lock()
    }

    /// Ends the running turn, if there is one. It still gives its result, and the conversation can go on.
    pub fn interrupt(&self) {
        self.steering().turn.cancel();
    }

    /// As [`interrupt`](Self::interrupt), but calls without a result get none. If somebody was being asked about one,
    /// a resume of the session asks again.
    pub fn suspend(&self) {
        self.steering().suspended = true;
        self.interrupt();
    }

    /// Adds a message to the running turn after its next tool results. It waits here if the turn has no more of them,
    /// or if it is a slash command: see [`take_queued`](Self::take_queued).
    pub fn queue(&self, prompt: impl Into<Prompt>) {
        self.steering().queue.push_back(prompt.into());
    }

    /// The oldest queued message that no turn has taken, for the caller to submit.
    pub fn take_queued(&self) -> Option<Prompt> {
        self.steering().queue.pop_front()
    }

    /// The queued messages, oldest first.
    pub fn queued(&self) -> Vec<Prompt> {
        self.steering().queue.iter().cloned().collect()
    }

    /// How many they are.
    pub fn queue_length(&self) -> usize {
        self.steering().queue.len()
    }

    /// Changes the model from the next request on. `None` is the one that the engine was built with.
    pub fn set_model(&self, model: Option<String>) {
        self.steering().model = Some(model);
    }

    /// Changes how much the model thinks from the next request on.
    pub fn set_thinking(&self, thinking: ThinkingChoice) {
        self.steering().thinking = Some(thinking);
    }

    /// Changes the permission mode from the next call on.
    pub fn set_permission_mode(&self, mode: PermissionMode) -> Result<(), PartError> {
        self.update_policy(&PermissionUpdate::SetMode(mode))
    }

    /// The permission mode in force.
    pub fn permission_mode(&self) -> PermissionMode {
        self.policy.as_ref().map(|policy| policy.mode()).unwrap_or_default()
    }

    /// How full the window was at the last step.
    pub fn context_usage(&self) -> ContextUsage {
        self.steering().usage.clone()
    }

    pub(crate) fn update_policy(&self, update: &PermissionUpdate) -> Result<(), PartError> {
        self.policy.as_ref().ok_or_else(|| PartError::new("the engine has no permission policy"))?.update(update)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Handle").finish_non_exhaustive()
    }
}
