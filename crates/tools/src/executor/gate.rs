//! What a call must pass before it runs: validation, hooks, the policy, and whoever is asked.

use std::{path::Path, sync::Arc};

use agent_core::{
    Access, Approver, Behavior, Decision, HookEvent, PartError, PermissionMode, Question, StateChange, Tool,
    ToolContext, ToolOutput, ToolUse,
    hook::{HookOutcome, HookPoint, HookedCall},
    off_thread,
    permission::{Approval, Denial},
    tool::CallEffects,
    tool::{Concurrency, TurnEffect},
};
use serde_json::Value;

use super::{Parts, arguments, wording};
use crate::path::{real_path, resolve_path_argument};

/// A call that its tool has accepted, under the tool's own name and with its path made absolute.
#[derive(Clone)]
pub(super) struct Valid {
    pub(super) tool: Arc<dyn Tool>,
    pub(super) call: ToolUse,
    pub(super) intent: CallEffects,
    context: ToolContext,
}

/// Why a call does not run.
pub(super) struct Refusal(Box<(ToolOutput, Option<Denial>)>);

impl Refusal {
    pub(super) fn plain(text: impl Into<String>) -> Self {
        Self(Box::new((ToolOutput::error(text), None)))
    }

    fn denial(call: &ToolUse, reason: String, allow_rules: Vec<String>) -> Self {
        let output = ToolOutput::error(wording::denial(&reason, &allow_rules));
        Self(Box::new((output, Some(Denial::new(call.clone(), reason, allow_rules)))))
    }

    fn with_verdict(mut self, verdict: Option<TurnEffect>) -> Self {
        self.0.0.verdict = verdict;
        self
    }

    pub(super) fn output(&self) -> &ToolOutput {
        &self.0.0
    }

    pub(super) fn into_parts(self) -> (ToolOutput, Option<Denial>) {
        *self.0
    }
}

impl Valid {
    pub(super) async fn check(parts: &Parts, call: &ToolUse, context: ToolContext) -> Result<Self, Refusal> {
        let tool = parts.offer().await.find(&call.name).map_err(Refusal::plain)?;
        if let Some(error) = &call.input_error {
            let text = format!("The arguments could not be read: {error}. Call the tool again with one JSON object.");
            return Err(Refusal::plain(text));
        }
        let mut call = call.clone();
        call.name.clone_from(&tool.spec().name);
        Self::inspect(tool, call, context).await.map_err(Refusal::plain)
    }

    async fn inspect(tool: Arc<dyn Tool>, mut call: ToolUse, context: ToolContext) -> Result<Self, PartError> {
        if !call.input.is_object() {
            return Err("The arguments must be a JSON object.".into());
        }
        let secrets = context.scope.secrets.clone();
        off_thread(move || {
            arguments::refuse_unknown(&*tool, &call.input)?;
            resolve_path_argument(&*tool, &mut call.input, context.cwd())?;
            let intent = tool.inspect(&call.input, &context)?;
            // The file tools and Bash know what they write, and look for masks themselves.
            let may_store = matches!(intent.access, Access::Unknown | Access::Named(_))
                && intent.concurrency == Concurrency::Exclusive;
            if may_store && let Some(mask) = secrets.find_mask_in_json(&call.input) {
                return Err(wording::mask_in_arguments(mask).into());
            }
            Ok(Self { tool, call, intent, context })
        })
        .await
    }

    /// The same call with the path that links lead to, if its path has any.
    async fn behind_links(&self) -> Option<Self> {
        let name = self.tool.path_argument()?;
        let named = Path::new(self.call.input[name].as_str()?).to_path_buf();
        let real = off_thread(move || real_path(&named).ok().filter(|real| *real != named)).await?;
        let mut other = self.clone();
        other.call.input[name] = real.to_string_lossy().into();
        Some(other)
    }

    async fn with_input(mut self, input: Value, author: &str) -> Result<Self, Refusal> {
        self.call.input = input;
        Self::inspect(self.tool, self.call, self.context).await.map_err(|error| {
            Refusal::plain(format!("Not run: {author} replaced the arguments with invalid ones. {error}"))
        })
    }

    pub(super) async fn judge(&self, parts: &Parts) -> Decision {
        let (policy, valid) = (parts.policy.clone(), self.clone());
        off_thread(move || policy.judge(&valid.call, &valid.intent.access, valid.context.cwd())).await
    }

    pub(super) fn takes_company(&self) -> bool {
        matches!(self.intent.concurrency, Concurrency::ReadOnly | Concurrency::Shared)
    }

    pub(super) fn for_hooks(&self) -> HookedCall<'_> {
        HookedCall::new(&self.call, &self.intent.access, self.context.cwd())
    }

    fn denied(&self, question: Question) -> Refusal {
        Refusal::denial(&self.call, question.reason, question.allow_rules)
    }

    /// Denies a call that somebody could have approved.
    fn unapproved(&self, question: Question) -> Refusal {
        let mut refusal = self.denied(question);
        if let Some(denial) = &mut refusal.0.1 {
            (denial.nobody_to_ask, denial.is_edit) = (true, matches!(self.intent.access, Access::Write(_)));
        }
        refusal
    }

    /// Keeps the open question on record while it is asked, so that a resume can ask it again.
    async fn ask(&self, approver: &dyn Approver, question: &Question) -> Approval {
        let scope = &self.context.scope;
        let record = |asking| scope.recorder.record(StateChange::Asking(asking));
        // A subagent does not outlive its process, so neither does its question.
        let is_recorded = scope.subagent.is_none();
        if is_recorded {
            // A record that the journal refuses now is stored with the answer.
            let _ = record(Some(self.call.id.clone())).await;
        }
        let approval = approver.approve(&self.call, question, scope).await;
        // Until the answer is on record the call must not start, or a resume could run it a second time.
        if is_recorded && let Err(error) = record(None).await {
            return Approval::interrupt(format!("the answer could not be saved: {error}"));
        }
        approval
    }
}

/// Who answered a question.
#[derive(Clone, Copy, PartialEq)]
enum Answerer {
    Hook,
    Approver,
}

impl Answerer {
    fn name(self) -> &'static str {
        match self {
            Self::Hook => "a PermissionRequest hook",
            Self::Approver => "the approver",
        }
    }
}

pub(super) struct Gate<'a> {
    pub(super) parts: &'a Parts,
    /// Collects what hooks want the model to know, whatever becomes of the call.
    pub(super) notes: &'a mut Vec<String>,
}

impl Gate<'_> {
    /// The call as it is to run.
    pub(super) async fn pass(mut self, mut valid: Valid) -> Result<Valid, Refusal> {
        let mut verdict = self.pre_tool_use(&valid).await?;
        // A guard may know a file by a link's name or by its target's. The second answer can only restrict the call.
        if self.parts.hooks_at(HookPoint::PreToolUse, &valid.call.name).is_some()
            && let Some(real) = valid.behind_links().await
        {
            let second = Gate { parts: self.parts, notes: &mut Vec::new() }.pre_tool_use(&real).await?;
            if second.permission == Some(Behavior::Ask) {
                verdict.permission = second.permission;
            }
        }
        if let Some(input) = verdict.updated_input {
            valid = valid.with_input(input, "a PreToolUse hook").await?;
        }
        let question = match (valid.judge(self.parts).await, verdict.permission) {
            (Decision::Deny(question), _)
                if !question.binding && self.parts.policy.mode() == PermissionMode::DontAsk =>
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

    /// The answer of the `PreToolUse` hooks, unless one of them refuses the call.
    async fn pre_tool_use(&mut self, valid: &Valid) -> Result<HookOutcome, Refusal> {
        let verdict = self.hooks(HookPoint::PreToolUse, HookEvent::PreToolUse(valid.for_hooks()), valid).await?;
        let silent_denial = || (verdict.permission == Some(Behavior::Deny)).then_some("it gave no reason");
        if let Some(objection) = verdict.objection.as_deref().or_else(silent_denial) {
            return Err(valid.denied(Question::new(wording::hook_objection(objection, verdict.guard_failed))));
        }
        Ok(verdict)
    }

    async fn ask(mut self, valid: Valid, mut question: Question) -> Result<Valid, Refusal> {
        if self.parts.policy.mode() != PermissionMode::DontAsk {
            let event = HookEvent::PermissionRequest(valid.for_hooks());
            let answer = self.hooks(HookPoint::PermissionRequest, event, &valid).await?.approval;
            if let Some(answer) = answer.filter(|answer| !question.binding || matches!(answer, Approval::Deny { .. })) {
                return self.obey(valid, question, answer, Answerer::Hook).await;
            }
            if let Some(approver) = &self.parts.approver {
                let answer = valid.ask(&**approver, &question).await;
                return self.obey(valid, question, answer, Answerer::Approver).await;
            }
        }
        question.reason = format!("{} {}", question.reason, wording::NOBODY_TO_ASK);
        Err(valid.unapproved(question))
    }

    async fn obey(self, mut valid: Valid, asked: Question, answer: Approval, by: Answerer) -> Result<Valid, Refusal> {
        let (updated_input, updates) = match answer {
            Approval::Allow { updated_input, updates, .. } => (updated_input, updates),
            Approval::Deny { message, interrupt, .. } => {
                let words = if message.trim().is_empty() { &asked.reason } else { &message };
                let reason = format!("It was refused by {}: {words}", by.name());
                let denial = Refusal::denial(&valid.call, reason, asked.allow_rules);
                return Err(denial.with_verdict(interrupt.then_some(TurnEffect::Interrupt)));
            }
        };
        if let Some(input) = updated_input.filter(|input| *input != valid.call.input) {
            valid = valid.with_input(input, by.name()).await?;
            match valid.judge(self.parts).await {
                Decision::Deny(question) => return Err(valid.denied(question)),
                Decision::Ask(question) if question.binding && by == Answerer::Hook => {
                    return Err(valid.denied(question));
                }
                Decision::Allow | Decision::Ask(_) => {}
            }
        }
        for update in updates {
            let policy = self.parts.policy.clone();
            if let Err(cause) = off_thread(move || policy.update(&update)).await {
                let notice = format!("A change of permissions by {} was not made: {cause}", by.name());
                valid.context.scope.events.notice(notice).await;
            }
        }
        Ok(valid)
    }

    /// The hooks' answer, unless one of them ends the turn.
    async fn hooks(&mut self, point: HookPoint, event: HookEvent<'_>, valid: &Valid) -> Result<HookOutcome, Refusal> {
        let Some(hooks) = self.parts.hooks_at(point, &valid.call.name) else { return Ok(HookOutcome::default()) };
        let mut verdict = hooks.run(event, &valid.context.scope).await;
        self.notes.append(&mut verdict.context);
        let Some(reason) = verdict.stop else { return Ok(verdict) };
        let refusal = match verdict.objection.filter(|_| point == HookPoint::PreToolUse) {
            Some(objection) => valid.denied(Question::new(wording::hook_objection(&objection, verdict.guard_failed))),
            None => Refusal::plain(format!("Not run: a hook ended the turn. {reason}")),
        };
        Err(refusal.with_verdict(Some(TurnEffect::HookStop(reason))))
    }
}
