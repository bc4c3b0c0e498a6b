//! What happened, in order.

use std::path::Path;

use agent_core::{
    Money, Timestamp, ToolUse,
    compaction::CompactionTrigger,
    turn::{CheckRun, FailedAttempt},
};

use crate::text;

/// How much is kept of one tool call's arguments, of its result, or of the reply's text before it.
pub(crate) const DETAIL_BYTES: usize = 2_000;
pub(crate) const LINE_BYTES: usize = 200;

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub at: Timestamp,
    pub kind: StepKind,
}

#[derive(Clone, Debug)]
pub(crate) enum StepKind {
    Prompt(String),
    /// The attempt with this number begins, with this model.
    Attempt(usize, String),
    Turn(Turn),
    Compaction {
        trigger: CompactionTrigger,
        before: u64,
        after: u64,
    },
    Retry(FailedAttempt),
    Check(CheckRun),
    /// The work on a prompt ended in failure, for this reason.
    Failure(String),
}

/// One reply and its calls.
#[derive(Clone, Debug)]
pub(crate) struct Turn {
    /// The turn's number, from 1.
    pub number: usize,
    pub words: String,
    pub calls: Vec<Call>,
    /// The conversation's size with this reply in it.
    pub context: u64,
    /// All that was spent from this request to the next, on subagents and summaries too.
    pub cost: Option<Money>,
    pub compacted_after: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub id: String,
    pub tool: String,
    pub subject: String,
    pub input: String,
    pub output: String,
    pub status: CallStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallStatus {
    Unanswered,
    Succeeded,
    Failed,
    Denied,
}

impl CallStatus {
    /// The badge for this status; `None` for success.
    pub(crate) fn remark(self) -> Option<&'static str> {
        match self {
            Self::Succeeded => None,
            Self::Unanswered => Some("no result"),
            Self::Failed => Some("failed"),
            Self::Denied => Some("denied"),
        }
    }
}

impl Call {
    pub(crate) fn new(call: &ToolUse, root: Option<&Path>) -> Self {
        let subject = call.subject().unwrap_or_default();
        Self {
            id: call.id.clone(),
            tool: text::line(&call.name, LINE_BYTES),
            subject: text::line(&relative(subject, root), LINE_BYTES),
            input: text::excerpt(&format!("{:#}", call.input), DETAIL_BYTES),
            output: String::new(),
            status: CallStatus::Unanswered,
        }
    }
}

impl Step {
    pub(crate) fn turn(&self) -> Option<&Turn> {
        if let StepKind::Turn(turn) = &self.kind { Some(turn) } else { None }
    }

    pub(crate) fn is_problem(&self) -> bool {
        match &self.kind {
            StepKind::Prompt(_) | StepKind::Attempt(..) | StepKind::Compaction { .. } => false,
            StepKind::Turn(turn) => turn.calls.iter().any(|call| call.status != CallStatus::Succeeded),
            StepKind::Check(run) => !run.passed(),
            StepKind::Retry(_) | StepKind::Failure(_) => true,
        }
    }
}

pub(crate) fn relative(path: &str, root: Option<&Path>) -> String {
    root.and_then(|root| Path::new(path).strip_prefix(root).ok()?.to_str()).unwrap_or(path).to_owned()
}

pub(crate) fn describe_compaction(trigger: CompactionTrigger, before: u64, after: u64) -> String {
    let why = match trigger {
        CompactionTrigger::Manual => "on request",
        CompactionTrigger::Economy => "to save money",
        CompactionTrigger::Budget => "to stay within the budget",
        CompactionTrigger::Pressure => "as the window filled",
        _ => "after the API found the prompt too long",
    };
    format!("from {} to {} tokens, {why}", text::tokens(before), text::tokens(after))
}

pub(crate) fn describe_check(run: &CheckRun) -> String {
    let took = text::duration(run.duration);
    match run.exit_code {
        Some(0) => format!("passed in {took}"),
        Some(code) => format!("exit code {code} after {took}"),
        None => format!("ended after {took}"),
    }
}
