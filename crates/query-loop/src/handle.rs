use std::{collections::VecDeque, sync::Arc};

use agent_core::{
    CancellationToken, Effort, Money, PartError, PermissionMode, PermissionPolicy, ThinkingChoice,
    permission::{PermissionUpdate, ReadFilter},
};
use parking_lot::{Mutex, MutexGuard};

use crate::Prompt;

/// Steers an engine from anywhere, also while a turn runs.
#[derive(Clone, derive_more::Debug)]
#[debug("Handle")]
pub struct Handle {
    steering: Arc<Mutex<Steering>>,
    policy: Option<Arc<dyn PermissionPolicy>>,
}

/// The state that handles share with the driver.
#[derive(Default)]
pub(crate) struct Steering {
    /// Cancels the running turn.
    pub turn: CancellationToken,
    pub queue: VecDeque<Prompt>,
    /// A pending change of model. `Some(None)` returns to the model that the engine was built with.
    pub model: Option<Option<String>>,
    pub thinking: Option<ThinkingChoice>,
    /// A pending change of effort. `Some(None)` is the model's default.
    pub effort: Option<Option<Effort>>,
    pub usage: ContextUsage,
    pub money_for_report: Money,
    pub suspended: bool,
    /// Whether the running turn was interrupted. Its token is also cancelled when an attempt fails.
    pub was_interrupted: bool,
}

/// How full the context window is, in tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContextUsage {
    /// The model that gets the next request.
    pub model: String,
    /// The model's context window.
    pub window: u64,
    /// The size of the next request.
    pub total: u64,
    /// The estimated size of the system prompt.
    pub system_prompt: u64,
    /// The estimated size of the tool definitions.
    pub tools: u64,
}

impl ContextUsage {
    /// The estimated size of the messages.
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

    /// Ends the running turn, if there is one. The turn still yields its result, and the conversation can continue.
    pub fn interrupt(&self) {
        let mut steering = self.steering();
        steering.was_interrupted = true;
        steering.turn.cancel();
    }

    /// Like [`interrupt`](Self::interrupt), but leaves open tool calls without results, so that a resumed session shows
    /// an open permission prompt again.
    pub fn suspend(&self) {
        self.steering().suspended = true;
        self.interrupt();
    }

    /// Queues a message, which joins the running turn after its next tool results. It stays queued if no more results
    /// come, or if it is a slash command: see [`take_queued`](Self::take_queued).
    pub fn queue(&self, prompt: impl Into<Prompt>) {
        self.steering().queue.push_back(prompt.into());
    }

    /// Removes the oldest queued message, for the caller to submit as a turn.
    pub fn take_queued(&self) -> Option<Prompt> {
        self.steering().queue.pop_front()
    }

    /// The queued messages, oldest first.
    pub fn queued(&self) -> Vec<Prompt> {
        self.steering().queue.iter().cloned().collect()
    }

    /// The number of queued messages.
    pub fn queue_length(&self) -> usize {
        self.steering().queue.len()
    }

    /// Changes the model from the next request on. `None` returns to the model that the engine was built with.
    pub fn set_model(&self, model: Option<String>) {
        self.steering().model = Some(model);
    }

    /// Changes how much the model thinks from the next request on.
    pub fn set_thinking(&self, thinking: ThinkingChoice) {
        self.steering().thinking = Some(thinking);
    }

    /// Changes the effort from the next request on. `None` is the model's default.
    pub fn set_effort(&self, effort: Option<Effort>) {
        self.steering().effort = Some(effort);
    }

    /// Changes the permission mode from the next tool call on.
    pub fn set_permission_mode(&self, mode: PermissionMode) -> Result<(), PartError> {
        self.update_policy(&PermissionUpdate::SetMode(mode))
    }

    /// The current permission mode.
    pub fn permission_mode(&self) -> PermissionMode {
        self.policy.as_ref().map(|policy| policy.mode()).unwrap_or_default()
    }

    /// How full the context window was at the loop's last step.
    pub fn context_usage(&self) -> ContextUsage {
        self.steering().usage.clone()
    }

    /// The part of the budget that this conversation needs for its last call, and that its subagents must leave.
    pub fn money_for_report(&self) -> Money {
        self.steering().money_for_report
    }

    /// Tells which files the policy lets the model read; `None` if it hides none.
    pub fn read_filter(&self) -> Option<ReadFilter> {
        self.policy.as_ref()?.read_filter()
    }

    pub(crate) fn update_policy(&self, update: &PermissionUpdate) -> Result<(), PartError> {
        self.policy.as_ref().ok_or_else(|| PartError::new("the engine has no permission policy"))?.update(update)
    }
}
