//! Authorizes a tool call: validation, then hooks, then the permission policy, then the approver.

use std::{path::Path, sync::Arc};

use agent_core::{
    Access, Approver, Behavior, Decision, HookEvent, PartError, PermissionMode, Question, StateChange, Tool,
    ToolContext, ToolOutput, ToolUse,
    hook::{HookOutcome, HookPoint, HookedCall},
    off_thread,
    permission::{Approval, Denial},
    tool::{CallEffects, Concurrency, TurnEffect},
};
use serde_json::Value;

use super::{ExecutorInner, arguments, messages};
use crate::path::real_path;

/// A call whose arguments its tool has accepted, under the tool's current name and with its path made absolute.
#[derive(Clone)]
pub(super) struct ValidatedCall {
    pub(super) tool: Arc<dyn Tool>,
    pub(super) call: ToolUse,
    pub(super) effects: CallEffects,
    context: ToolContext,
    home: Option<Arc<Path>>,
}

/// Why a call does not run. The fields are boxed to keep the `Result`s that carry it small.
pub(super) struct Refusal {
    pub(super) output: Box<ToolOutput>,
    pub(super) denial: Option<Box<Denial>>,
}

impl Refusal {
    pub(super) fn error(text: impl Into<String>) -> Self {
        Self { output: Box::new(ToolOutput::error(text)), denial: None }
    }

    fn denial(call: &ToolUse, reason: String, allow_rules: Vec<String>) -> Self {
        let refusal = Self::error(messages::denial(&reason, &allow_rules));
        Self { denial: Some(Box::new(Denial::new(call.clone(), reason, allow_rules))), ..refusal }
    }

    fn with_effect(mut self, effect: Option<TurnEffect>) -> Self {
        self.output.effect = effect;
        self
    }
}

impl ValidatedCall {
    pub(super) async fn check(executor: &ExecutorInner, call: &ToolUse, context: ToolContext) -> Result<Self, Refusal> {
        let tool = executor.tool_set().await.find(&call.name).map_err(Refusal::error)?;
        if let Some(error) = &call.input_error {
            let text = format!("The arguments could not be read: {error}. Call the tool again with one JSON object.");
            return Err(Refusal::error(text));
        }
        let mut call = call.clone();
        call.name.clone_from(&tool.spec().name);
        Self::inspect(tool, call, context, executor.home.clone()).await.map_err(Refusal::error)
    }

    async fn inspect(
        tool: Arc<dyn Tool>,
        mut call: ToolUse,
        context: ToolContext,
        home: Option<Arc<Path>>,
    ) -> Result<Self, PartError> {
        off_thread(move || {
            arguments::prepare(&*tool, &mut call.input, context.cwd(), home.as_deref())?;
            let effects = tool.inspect(&call.input, &context)?;
            // The file tools and Bash know what they write, and look for masks themselves.
            let may_store = matches!(effects.access, Access::Unknown | Access::Named(_))
                && effects.concurrency == Concurrency::Exclusive;
            if may_store && let Some(mask) = context.scope.secrets.find_mask_in_json(&call.input) {
                return Err(messages::mask_in_arguments(mask).into());
            }
            Ok(Self { tool, call, effects, context, home })
        })
        .await
    }

    /// A copy of the call with the symbolic links in its path resolved. `None` if the path has none.
    async fn with_real_path(&self) -> Option<Self> {
        let name = self.tool.path_argument()?;
        let named = Path::new(self.call.input[name].as_str()?).to_path_buf();
        let real = off_thread(move || real_path(&named).ok().filter(|real| *real != named)).await?;
        let mut other = self.clone();
        other.call.input[name] = real.to_string_lossy().into();
        Some(other)
    }

    async fn with_input(mut self, input: Value, author: &str) -> Result<Self, Refusal> {
        self.call.input = input;
        Self::inspect(self.tool, self.call, self.context, self.home).await.map_err(|error| {
            Refusal::error(format!("Not run: {author} replaced the arguments with invalid ones. {error}"))
        })
    }

    pub(super) async fn judge(&self, executor: &ExecutorInner) -> Decision {
        let (policy, valid) = (executor.policy.clone(), self.clone());
        off_thread(move || policy.judge(&valid.call, &valid.effects.access, valid.context.cwd())).await
    }

    pub(super) fn is_concurrency_safe(&self) -> bool {
        matches!(self.effects.concurrency, Concurrency::ReadOnly | Concurrency::Shared)
    }

    pub(super) fn for_hooks(&self) -> HookedCall<'_> {
        HookedCall::new(&self.call, &self.effects.access, self.context.cwd())
    }

    fn denied(&self, question: Question) -> Refusal {
        Refusal::denial(&self.call, question.reason, question.allow_rules)
    }

    /// Denies a call that an approver could have allowed, had there been one.
    fn unapproved(&self, question: Question) -> Refusal {
        let mut refusal = self.denied(question);
        if let Some(denial) = &mut refusal.denial {
            (denial.nobody_to_ask, denial.is_edit) = (true, matches!(self.effects.access, Access::Write(_)));
        }
        refusal
    }

    /// Asks the approver. The request is in the journal while it is open, so that a resume can ask again.
    async fn ask(&self, approver: &dyn Approver, question: &Question) -> Approval {
        let scope = &self.context.scope;
        let record = |asking| scope.recorder.record(StateChange::AwaitingApproval(asking));
        // A subagent does not outlive its process, so neither does its question.
        let is_recorded = scope.subagent.is_none();
        if is_recorded {
            // A record that the journal refuses now is stored with the answer.
            let _ = record(Some(self.call.id.clone())).await;
        }
        let approval = approver.approve(&self.call, question, scope).await;
        // The call must not start until the answer is in the journal, or a resume could run it a second time.
        if is_recorded && let Err(error) = record(None).await {
            return Approval::interrupt(format!("the answer could not be saved: {error}"));
        }
        approval
    }
}

/// Who answered a permission request. It displays as messages name it.
#[derive(Clone, Copy, PartialEq, strum::Display)]
enum ApprovalSource {
    #[strum(to_string = "a PermissionRequest hook")]
    Hook,
    #[strum(to_string = "the approver")]
    Approver,
}

pub(super) struct Authorizer<'a> {
    pub(super) executor: &'a ExecutorInner,
    /// The context that hooks add for the model, which is delivered even if the call is refused.
    pub(super) notes: &'a mut Vec<String>,
}

impl Authorizer<'_> {
    /// Returns the call as it is to run, since a hook or the approver may replace its arguments.
    pub(super) async fn authorize(mut self, mut valid: ValidatedCall) -> Result<ValidatedCall, Refusal> {
        let mut outcome = self.pre_tool_use(&valid).await?;
        // A hook may know a file by a link's name or by its target's, so it sees both. The second run can only restrict
        // the call.
        if self.executor.hooks_at(HookPoint::PreToolUse, &valid.call.name).is_some()
            && let Some(real) = valid.with_real_path().await
        {
            let second = Authorizer { executor: self.executor, notes: &mut Vec::new() }.pre_tool_use(&real).await?;
            if second.permission == Some(Behavior::Ask) {
                outcome.permission = second.permission;
            }
        }
        if let Some(input) = outcome.updated_input {
            valid = valid.with_input(input, "a PreToolUse hook").await?;
        }
        let question = match (valid.judge(self.executor).await, outcome.permission) {
            (Decision::Deny(question), _)
                if !question.binding && self.executor.policy.mode() == PermissionMode::DontAsk =>
            {
                return Err(valid.unapproved(question));
            }
            (Decision::Deny(question), _) => return Err(valid.denied(question)),
            (Decision::Ask(question), _) if question.binding => question,
            (_, Some(Behavior::Ask)) => {
                let mut question = Question::new("A PreToolUse hook wants this call confirmed.");
                question.binding = true;
                question
            }
            (Decision::Allow, _) | (_, Some(Behavior::Allow)) => return Ok(valid),
            (Decision::Ask(question), _) => question,
        };
        self.ask(valid, question).await
    }

    /// Runs the `PreToolUse` hooks, and fails if one of them refuses the call.
    async fn pre_tool_use(&mut self, valid: &ValidatedCall) -> Result<HookOutcome, Refusal> {
        let outcome = self.hooks(HookPoint::PreToolUse, HookEvent::PreToolUse(valid.for_hooks()), valid).await?;
        let silent_denial = || (outcome.permission == Some(Behavior::Deny)).then_some("it gave no reason");
        if let Some(objection) = outcome.objection.as_deref().or_else(silent_denial) {
            return Err(valid.denied(Question::new(messages::hook_objection(objection, outcome.guard_failed))));
        }
        Ok(outcome)
    }

    async fn ask(mut self, valid: ValidatedCall, mut question: Question) -> Result<ValidatedCall, Refusal> {
        if self.executor.policy.mode() != PermissionMode::DontAsk {
            let event = HookEvent::PermissionRequest(valid.for_hooks());
            let answer = self.hooks(HookPoint::PermissionRequest, event, &valid).await?.approval;
            if let Some(answer) = answer.filter(|answer| !question.binding || matches!(answer, Approval::Deny { .. })) {
                return self.apply_approval(valid, question, answer, ApprovalSource::Hook).await;
            }
            if let Some(approver) = &self.executor.approver {
                let answer = valid.ask(&**approver, &question).await;
                return self.apply_approval(valid, question, answer, ApprovalSource::Approver).await;
            }
        }
        question.reason = format!("{} {}", question.reason, messages::NOBODY_TO_ASK);
        Err(valid.unapproved(question))
    }

    async fn apply_approval(
        self,
        mut valid: ValidatedCall,
        asked: Question,
        answer: Approval,
        by: ApprovalSource,
    ) -> Result<ValidatedCall, Refusal> {
        let (updated_input, updates) = match answer {
            Approval::Allow { updated_input, updates, .. } => (updated_input, updates),
            Approval::Deny { message, interrupt, .. } => {
                let words = if message.trim().is_empty() { &asked.reason } else { &message };
                let reason = format!("It was refused by {by}: {words}");
                let denial = Refusal::denial(&valid.call, reason, asked.allow_rules);
                return Err(denial.with_effect(interrupt.then_some(TurnEffect::Interrupt)));
            }
        };
        if let Some(input) = updated_input.filter(|input| *input != valid.call.input) {
            valid = valid.with_input(input, &by.to_string()).await?;
            match valid.judge(self.executor).await {
                Decision::Deny(question) => return Err(valid.denied(question)),
                Decision::Ask(question) if question.binding && by == ApprovalSource::Hook => {
                    return Err(valid.denied(question));
                }
                Decision::Allow | Decision::Ask(_) => {}
            }
        }
        for update in updates {
            let policy = self.executor.policy.clone();
            if let Err(cause) = off_thread(move || policy.update(&update)).await {
                let notice = format!("A change of permissions by {by} was not made: {cause}");
                valid.context.scope.events.notice(notice).await;
            }
        }
        Ok(valid)
    }

    /// Runs the hooks for an event, and fails if one of them ends the turn.
    async fn hooks(
        &mut self,
        point: HookPoint,
        event: HookEvent<'_>,
        valid: &ValidatedCall,
    ) -> Result<HookOutcome, Refusal> {
        let Some(hooks) = self.executor.hooks_at(point, &valid.call.name) else { return Ok(HookOutcome::default()) };
        let mut outcome = hooks.run(event, &valid.context.scope).await;
        self.notes.append(&mut outcome.context);
        let Some(reason) = outcome.stop else { return Ok(outcome) };
        let refusal = match outcome.objection.filter(|_| point == HookPoint::PreToolUse) {
            Some(objection) => valid.denied(Question::new(messages::hook_objection(&objection, outcome.guard_failed))),
            None => Refusal::error(format!("Not run: a hook ended the turn. {reason}")),
        };
        Err(refusal.with_effect(Some(TurnEffect::HookStop(reason))))
    }
}
