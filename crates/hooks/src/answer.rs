//! What one hook's exit code and output mean, and what several hooks' answers come to.

use agent_core::{
    Behavior, Secrets,
    event::HookReport,
    hook::{HookOutcome, HookPoint},
    permission::Approval,
};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{OnFailure, hook::Hook, refusal::Refusal};

/// The most characters of any one text that a hook gives the model or the user.
const MAX_TEXT: usize = 10_000;
const OBJECTION_CODE: i32 = 2;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Printed {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<Decision>,
    reason: Option<String>,
    hook_specific_output: Option<Specific>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Specific {
    additional_context: Option<String>,
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    #[serde(alias = "updatedMCPToolOutput")]
    updated_tool_output: Option<Value>,
    decision: Option<Value>,
}

/// From the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    #[serde(alias = "approve")]
    Allow,
    Ask,
    Defer,
    #[serde(alias = "block")]
    Deny,
}

/// One hook's say.
#[derive(Default)]
pub(crate) struct Answer {
    verdict: HookOutcome,
    /// What it wants the user to know.
    pub(crate) message: Option<String>,
    /// Why it did not answer as it should, as a sentence.
    pub(crate) failure: Option<String>,
}

impl Answer {
    pub(crate) fn of(hook: &Hook, report: &HookReport, secrets: &Secrets) -> Self {
        let text = |words: &str| shown(words, secrets);
        let mut answer = Self::default();
        let mut failure = report.failure.clone();
        let stdout = report.stdout.trim_start_matches('\u{feff}').trim();
        let takes_context = matches!(hook.point, HookPoint::SessionStart | HookPoint::UserPromptSubmit);
        if stdout.starts_with('{') {
            let printed = serde_json::from_str(stdout).and_then(|printed| answer.take_in(hook, printed, secrets));
            if let (Err(error), false) = (printed, report.exit_code == Some(OBJECTION_CODE)) {
                failure.get_or_insert(format!("printed JSON that cannot be used ({error})"));
            }
        } else if report.exit_code == Some(0) && takes_context {
            answer.verdict.context.extend(text(stdout));
        }
        answer.take_in_refusal(hook, &Refusal::find(stdout, &report.stderr, takes_context), secrets);

        if report.exit_code == Some(OBJECTION_CODE) {
            if can_object(hook.point) {
                let reason = answer.verdict.objection.take().filter(|reason| *reason != no_reason(hook));
                answer.verdict.objection = reason.or(text(&report.stderr)).or(Some(no_reason(hook)));
            } else if hook.point == HookPoint::PermissionRequest {
                answer.deny_request(text(&report.stderr).unwrap_or_else(|| no_reason(hook)));
            } else {
                failure = Some(format!("exited with code {OBJECTION_CODE}"));
            }
        }
        if let Some(cause) = failure {
            let sentence = match text(&report.stderr) {
                Some(stderr) => format!("{hook} {cause}: {stderr}"),
                None => format!("{hook} {cause}"),
            };
            answer.fail(hook, capped(&sentence, MAX_TEXT));
        }
        answer
    }

    fn take_in(&mut self, hook: &Hook, printed: Printed, secrets: &Secrets) -> serde_json::Result<()> {
        let text = |words: &str| shown(words, secrets);
        let verdict = &mut self.verdict;
        let specific = printed.hook_specific_output.unwrap_or_default();
        self.message = printed.system_message.as_deref().and_then(text);
        verdict.context.extend(specific.additional_context.as_deref().and_then(text));
        if printed.r#continue == Some(false) {
            let reason = printed.stop_reason.as_deref().and_then(text);
            verdict.stop = reason.or_else(|| Some(format!("{hook} ended the turn.")));
        }

        let is_guard = hook.point == HookPoint::PreToolUse;
        let reasons = [specific.permission_decision_reason, printed.reason];
        let reason = || reasons.iter().flatten().find_map(|reason| text(reason)).unwrap_or_else(|| no_reason(hook));
        match printed.decision.max(specific.permission_decision.filter(|_| is_guard)) {
            Some(Decision::Deny) if can_object(hook.point) => verdict.objection = Some(reason()),
            Some(Decision::Defer) if is_guard => {
                verdict.objection = Some(reason());
                verdict.stop.get_or_insert_with(|| format!("{hook} deferred the call, which has not run."));
            }
            Some(Decision::Ask) if is_guard => verdict.permission = Some(Behavior::Ask),
            Some(Decision::Allow) if is_guard => verdict.permission = Some(Behavior::Allow),
            _ => {}
        }
        match hook.point {
            HookPoint::PreToolUse => verdict.updated_input = specific.updated_input.map(Value::Object),
            HookPoint::PostToolUse => verdict.updated_output = specific.updated_tool_output.as_ref().map(output_text),
            HookPoint::PermissionRequest => {
                verdict.approval = specific.decision.as_ref().map(Approval::from_json).transpose()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes the verdict as strict as the output tried to be, and tells the user if that changed it.
    fn take_in_refusal(&mut self, hook: &Hook, refusal: &Refusal, secrets: &Secrets) {
        let before = self.verdict.clone();
        let given = refusal.reason.as_deref().and_then(|reason| shown(reason, secrets));
        let reason = || given.clone().unwrap_or_else(|| no_reason(hook));
        let is_guard = hook.point == HookPoint::PreToolUse;
        let defers = refusal.defers && is_guard;
        if refusal.denies && hook.point == HookPoint::PermissionRequest {
            self.deny_request(reason());
        } else if (refusal.denies && can_object(hook.point)) || defers {
            self.verdict.objection.get_or_insert_with(reason);
        } else if refusal.asks && is_guard {
            self.verdict.permission = Some(Behavior::Ask);
        }
        // From a stop hook, `"continue": false` accepts the turn, so only a well-formed answer may say it.
        if defers || (refusal.stops && !matches!(hook.point, HookPoint::Stop | HookPoint::SubagentStop)) {
            self.verdict.stop.get_or_insert_with(|| given.unwrap_or_else(|| format!("{hook} ended the turn.")));
        }
        if self.verdict != before {
            let notice = format!(
                "{hook} refused, and that was obeyed, but its answer is malformed: \
                 print one JSON object with the documented fields, and nothing else, on standard output."
            );
            self.message = Some(self.message.take().map_or(notice.clone(), |own| format!("{own}\n{notice}")));
        }
    }

    fn deny_request(&mut self, reason: String) {
        if !matches!(self.verdict.approval, Some(Approval::Deny { .. })) {
            self.verdict.approval = Some(Approval::deny(reason));
        }
    }

    fn fail(&mut self, hook: &Hook, sentence: String) {
        if hook.on_failure == OnFailure::Block {
            if hook.point == HookPoint::PermissionRequest {
                self.deny_request(sentence.clone());
            } else if can_object(hook.point) && self.verdict.objection.is_none() {
                self.verdict.objection = Some(sentence.clone());
                self.verdict.guard_failed = true;
            }
        }
        self.failure = Some(sentence);
    }
}

/// Joins answers in the order of the settings: the strictest wins, and of several rewrites, the first.
pub(crate) fn join(answers: Vec<Answer>) -> HookOutcome {
    let mut joined = HookOutcome::default();
    let mut objections = Vec::new();
    let mut is_refused = false;
    for Answer { verdict, .. } in answers {
        is_refused |= verdict.objection.is_some() && !verdict.guard_failed;
        objections.extend(verdict.objection);
        joined.stop = joined.stop.or(verdict.stop);
        joined.permission = joined.permission.max(verdict.permission);
        joined.approval = match (joined.approval, verdict.approval) {
            (Some(Approval::Allow { .. }), denial @ Some(Approval::Deny { .. })) => denial,
            (first, second) => first.or(second),
        };
        joined.updated_input = joined.updated_input.or(verdict.updated_input);
        joined.updated_output = joined.updated_output.or(verdict.updated_output);
        joined.context.extend(verdict.context);
    }
    if !objections.is_empty() {
        joined.objection = Some(objections.join("\n"));
        joined.guard_failed = !is_refused;
        (joined.permission, joined.updated_input) = (None, None);
    }
    joined
}

fn can_object(point: HookPoint) -> bool {
    use HookPoint::{PermissionRequest, SessionEnd, SessionStart, SubagentStart};
    !matches!(point, PermissionRequest | SessionStart | SessionEnd | SubagentStart)
}

fn no_reason(hook: &Hook) -> String {
    format!("{hook} objected, and gave no reason.")
}

/// A replacement for a tool's result, which comes as text, as content blocks or in the shape of the tool's own data.
fn output_text(output: &Value) -> String {
    match output {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(output_text).collect::<Vec<_>>().join("\n"),
        _ if output["type"] == "text" && output["text"].is_string() => output_text(&output["text"]),
        _ if output["stdout"].is_string() => {
            let streams = ["stdout", "stderr"].into_iter().filter_map(|stream| output[stream].as_str());
            streams.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
        }
        _ => output.to_string(),
    }
}

fn shown(words: &str, secrets: &Secrets) -> Option<String> {
    let words = words.trim();
    (!words.is_empty()).then(|| capped(&secrets.mask(words), MAX_TEXT))
}

/// Keeps both ends of a longer text, since a check's verdict tends to come last.
pub(crate) fn capped(text: &str, max_characters: usize) -> String {
    const GAP: &str = " [...] ";
    let length = text.chars().count();
    if length <= max_characters {
        return text.to_owned();
    }
    let half = (max_characters - GAP.len()) / 2;
    text.chars().take(half).chain(GAP.chars()).chain(text.chars().skip(length - half)).collect()
}
