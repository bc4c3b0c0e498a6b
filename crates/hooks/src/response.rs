//! Interprets a hook's exit code and output, and merges the responses of several hooks.

use agent_core::{
    Behavior, Secrets,
    event::HookReport,
    hook::{HookOutcome, HookPoint},
    permission::Approval,
    text::{Limit, excerpt},
};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{OnFailure, hook::Hook, malformed::MalformedRefusal};

/// The most characters of any one text that a hook gives the model or the user.
const MAX_TEXT: Limit = Limit { bytes: usize::MAX, chars: 10_000 };
const BLOCKING_EXIT_CODE: i32 = 2;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonOutput {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<Decision>,
    reason: Option<String>,
    hook_specific_output: Option<HookSpecificOutput>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HookSpecificOutput {
    additional_context: Option<String>,
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    #[serde(alias = "updatedMCPToolOutput")]
    updated_tool_output: Option<Value>,
    decision: Option<Value>,
}

/// A hook's decision, ordered from the most permissive to the strictest.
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

/// The response of one hook.
#[derive(Default)]
pub(crate) struct HookResponse {
    outcome: HookOutcome,
    /// A notice for the user.
    pub(crate) message: Option<String>,
    /// How the hook failed, as a sentence.
    pub(crate) failure: Option<String>,
}

impl HookResponse {
    pub(crate) fn of(hook: &Hook, report: &HookReport, secrets: &Secrets) -> Self {
        let text = |words: &str| mask_and_cut(words, secrets);
        let mut response = Self::default();
        let mut failure = report.failure.clone();
        let stdout = report.stdout.trim_start_matches('\u{feff}').trim();
        let takes_context = matches!(hook.point, HookPoint::SessionStart | HookPoint::UserPromptSubmit);
        if stdout.starts_with('{') {
            let json = serde_json::from_str(stdout).and_then(|json| response.apply_json(hook, json, secrets));
            if let (Err(error), false) = (json, report.exit_code == Some(BLOCKING_EXIT_CODE)) {
                failure.get_or_insert(format!("printed JSON that cannot be used ({error})"));
            }
        } else if report.exit_code == Some(0) && takes_context {
            response.outcome.context.extend(text(stdout));
        }
        response.apply_malformed(hook, &MalformedRefusal::find(stdout, &report.stderr, takes_context), secrets);

        if report.exit_code == Some(BLOCKING_EXIT_CODE) {
            if can_object(hook.point) {
                let reason = response.outcome.objection.take().filter(|reason| *reason != no_reason(hook));
                response.outcome.objection = reason.or(text(&report.stderr)).or(Some(no_reason(hook)));
            } else if hook.point == HookPoint::PermissionRequest {
                response.deny_request(text(&report.stderr).unwrap_or_else(|| no_reason(hook)));
            } else {
                failure = Some(format!("exited with code {BLOCKING_EXIT_CODE}"));
            }
        }
        if let Some(cause) = failure {
            let sentence = match text(&report.stderr) {
                Some(stderr) => format!("{hook} {cause}: {stderr}"),
                None => format!("{hook} {cause}"),
            };
            response.fail(hook, excerpt(&sentence, MAX_TEXT, ""));
        }
        response
    }

    fn apply_json(&mut self, hook: &Hook, json: JsonOutput, secrets: &Secrets) -> serde_json::Result<()> {
        let text = |words: &str| mask_and_cut(words, secrets);
        let outcome = &mut self.outcome;
        let specific = json.hook_specific_output.unwrap_or_default();
        self.message = json.system_message.as_deref().and_then(text);
        outcome.context.extend(specific.additional_context.as_deref().and_then(text));
        if json.r#continue == Some(false) {
            let reason = json.stop_reason.as_deref().and_then(text);
            outcome.stop = reason.or_else(|| Some(format!("{hook} ended the turn.")));
        }

        let is_pre_tool_use = hook.point == HookPoint::PreToolUse;
        let reasons = [specific.permission_decision_reason, json.reason];
        let reason = || reasons.iter().flatten().find_map(|reason| text(reason)).unwrap_or_else(|| no_reason(hook));
        match json.decision.max(specific.permission_decision.filter(|_| is_pre_tool_use)) {
            Some(Decision::Deny) if can_object(hook.point) => outcome.objection = Some(reason()),
            Some(Decision::Defer) if is_pre_tool_use => {
                outcome.objection = Some(reason());
                outcome.stop.get_or_insert_with(|| format!("{hook} deferred the call, which has not run."));
            }
            Some(Decision::Ask) if is_pre_tool_use => outcome.permission = Some(Behavior::Ask),
            Some(Decision::Allow) if is_pre_tool_use => outcome.permission = Some(Behavior::Allow),
            _ => {}
        }
        match hook.point {
            HookPoint::PreToolUse => outcome.updated_input = specific.updated_input.map(Value::Object),
            HookPoint::PostToolUse => outcome.updated_output = specific.updated_tool_output.as_ref().map(output_text),
            HookPoint::PermissionRequest => {
                outcome.approval = specific.decision.as_ref().map(Approval::from_json).transpose()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Obeys a refusal that was not well formed, and tells the user if that changed the outcome.
    fn apply_malformed(&mut self, hook: &Hook, refusal: &MalformedRefusal, secrets: &Secrets) {
        let before = self.outcome.clone();
        let given = refusal.reason.as_deref().and_then(|reason| mask_and_cut(reason, secrets));
        let reason = || given.clone().unwrap_or_else(|| no_reason(hook));
        let is_pre_tool_use = hook.point == HookPoint::PreToolUse;
        let defers = refusal.defers && is_pre_tool_use;
        if refusal.denies && hook.point == HookPoint::PermissionRequest {
            self.deny_request(reason());
        } else if (refusal.denies && can_object(hook.point)) || defers {
            self.outcome.objection.get_or_insert_with(reason);
        } else if refusal.asks && is_pre_tool_use {
            self.outcome.permission = Some(Behavior::Ask);
        }
        // From a stop hook, `"continue": false` accepts the turn, so only a well-formed answer may say it.
        if defers || (refusal.stops && !matches!(hook.point, HookPoint::Stop | HookPoint::SubagentStop)) {
            self.outcome.stop.get_or_insert_with(|| given.unwrap_or_else(|| format!("{hook} ended the turn.")));
        }
        if self.outcome != before {
            let notice = format!(
                "{hook} refused, and that was obeyed, but its answer is malformed: \
                 print one JSON object with the documented fields, and nothing else, on standard output."
            );
            self.message = Some(self.message.take().map_or(notice.clone(), |own| format!("{own}\n{notice}")));
        }
    }

    fn deny_request(&mut self, reason: String) {
        if !matches!(self.outcome.approval, Some(Approval::Deny { .. })) {
            self.outcome.approval = Some(Approval::deny(reason));
        }
    }

    fn fail(&mut self, hook: &Hook, sentence: String) {
        if hook.on_failure == OnFailure::Block {
            if hook.point == HookPoint::PermissionRequest {
                self.deny_request(sentence.clone());
            } else if can_object(hook.point) && self.outcome.objection.is_none() {
                self.outcome.objection = Some(sentence.clone());
                self.outcome.guard_failed = true;
            }
        }
        self.failure = Some(sentence);
    }
}

/// Merges responses in the order of the settings. The strictest decision wins, and the first replacement.
pub(crate) fn merge(responses: Vec<HookResponse>) -> HookOutcome {
    let mut merged = HookOutcome::default();
    let mut objections = Vec::new();
    let mut is_refused = false;
    for HookResponse { outcome, .. } in responses {
        is_refused |= outcome.objection.is_some() && !outcome.guard_failed;
        objections.extend(outcome.objection);
        merged.stop = merged.stop.or(outcome.stop);
        merged.permission = merged.permission.max(outcome.permission);
        merged.approval = match (merged.approval, outcome.approval) {
            (Some(Approval::Allow { .. }), denial @ Some(Approval::Deny { .. })) => denial,
            (first, second) => first.or(second),
        };
        merged.updated_input = merged.updated_input.or(outcome.updated_input);
        merged.updated_output = merged.updated_output.or(outcome.updated_output);
        merged.context.extend(outcome.context);
    }
    if !objections.is_empty() {
        merged.objection = Some(objections.join("\n"));
        merged.guard_failed = !is_refused;
        (merged.permission, merged.updated_input) = (None, None);
    }
    merged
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

fn mask_and_cut(words: &str, secrets: &Secrets) -> Option<String> {
    let words = words.trim();
    (!words.is_empty()).then(|| excerpt(&secrets.mask(words), MAX_TEXT, ""))
}
