//! The checks and stop hooks between a model that has stopped and a successful turn.
//!
//! The order is: the ordinary checks, the stop hooks, then each final check on a tree with no process left running.
//! Whenever the model works again, they all start over. This is the only file that ends a turn as a success.

use agent_core::{CheckOutcome, End, EventKind, event::RoundReason};

use super::{Action, Check, Limit, Machine, turn_state::Phase};

/// How often in a row a model may respond to a failed final check by stopping again without a tool call.
const MAX_IDLE_STOPS: u32 = 2;
/// How much of the end of a failed check's output the turn's error holds.
const ERROR_LINES: usize = 20;
const ERROR_BYTES: usize = 2_000;

#[derive(Clone, Copy)]
enum Stage {
    Check(Check),
    Hooks,
    StopProcesses,
}

#[derive(Default)]
pub(super) struct CheckState {
    /// The stages still to come, the next one last.
    remaining: Vec<Stage>,
    in_final_check: bool,
    /// Whether a failed check fails the turn at once, because the model may not be asked again.
    is_last_try: bool,
    failures: u32,
    /// The final checks that have failed since the model last called a tool.
    pub failures_since_tool_call: u32,
}

impl Machine {
    /// Starts the checks for a model that has stopped.
    pub(super) fn run_checks(&mut self) -> Action {
        if self.is_due_to_time(&End::Completed) {
            return self.fail_at(Limit::Time);
        }
        let plain = (0..self.stop_checks).map(|index| Stage::Check(Check::BeforeHooks(index)));
        self.start_stages(plain.chain([Stage::Hooks]).collect(), false)
    }

    /// Ends a turn in which the model had no task, such as `/compact`. It too succeeds only if the final checks pass.
    pub(super) fn run_final_checks(&mut self) -> Action {
        self.start_stages(Vec::new(), true)
    }

    fn start_stages(&mut self, mut stages: Vec<Stage>, is_last_try: bool) -> Action {
        stages.extend((0..self.final_checks).flat_map(|at| [Stage::StopProcesses, Stage::Check(Check::Final(at))]));
        stages.reverse();
        self.turn.phase = Phase::Model;
        (self.turn.checks.remaining, self.turn.checks.is_last_try) = (stages, is_last_try);
        self.next_stage()
    }

    pub(super) fn next_stage(&mut self) -> Action {
        let checks = &mut self.turn.checks;
        let stage = checks.remaining.pop();
        checks.in_final_check = matches!(stage, Some(Stage::Check(Check::Final(_))));
        match stage {
            Some(Stage::Check(check)) => Action::RunCheck(check),
            Some(Stage::Hooks) => {
                Action::RunStopHooks { last_message: self.result.text.clone(), after_objection: checks.failures > 0 }
            }
            Some(Stage::StopProcesses) => Action::StopProcesses,
            None => self.end_turn(End::Completed, None),
        }
    }

    pub(super) fn on_stop_hooks(&mut self, objection: Option<String>, stop: Option<String>) -> Action {
        match (stop, objection) {
            (Some(reason), _) => self.forbid_retries(format!("A hook ended the turn: {reason}")),
            (None, Some(objection)) => self.on_check_failed(&objection),
            (None, None) => self.next_stage(),
        }
    }

    pub(super) fn on_checked(&mut self, outcome: CheckOutcome) -> Action {
        match outcome {
            CheckOutcome::Pass => self.next_stage(),
            CheckOutcome::End(reason) => self.forbid_retries(format!("A check ended the turn: {reason}")),
            CheckOutcome::Block(failure) => self.on_check_failed(&failure),
            CheckOutcome::Fail(failure) => self.fail_check("", &failure),
            CheckOutcome::Inform(news) if self.turn.checks.is_last_try => self.fail_check("", &news),
            CheckOutcome::Advise(_) if self.turn.checks.is_last_try || !self.has_rounds_left() => self.next_stage(),
            CheckOutcome::Inform(news) | CheckOutcome::Advise(news) => {
                self.continue_work(news, RoundReason::ToolResults)
            }
        }
    }

    fn forbid_retries(&mut self, notice: String) -> Action {
        self.emit(EventKind::Notice(notice));
        self.turn.checks.is_last_try = true;
        self.next_stage()
    }

    fn on_check_failed(&mut self, failure: &str) -> Action {
        let checks = &mut self.turn.checks;
        // Only final checks count: a stop hook may dislike the answer's text, which needs no tool call to fix.
        checks.failures_since_tool_call += u32::from(checks.in_final_check);
        if checks.is_last_try {
            return self.fail_check("", failure);
        }
        if checks.failures_since_tool_call > MAX_IDLE_STOPS {
            return self.fail_check("A check still fails, and the model has stopped working on it. ", failure);
        }
        if checks.failures >= self.settings.max_check_failures {
            let preface = format!("A check still fails after {} tries to fix it. ", checks.failures);
            return self.fail_check(&preface, failure);
        }
        checks.failures += 1;
        let note = format!("You cannot stop yet. A check of your work failed:\n{failure}");
        self.continue_work(note, RoundReason::StopHookBlocking)
    }

    fn continue_work(&mut self, note: String, reason: RoundReason) -> Action {
        // More work may change the answer, so the model must give it again.
        self.result.structured_output = None;
        self.note(note);
        self.collect_attachments(Some(reason))
    }

    fn fail_check(&mut self, preface: &str, failure: &str) -> Action {
        // Masked before it is cut, so that no part of a secret is left.
        let error = format!("{preface}{}", first_line_and_end(&self.secrets.mask(failure)));
        self.fail(End::CheckFailed, error)
    }
}

/// The first line names the check, and a test run gives the cause of its failure last.
fn first_line_and_end(failure: &str) -> String {
    let Some((first, output)) = failure.trim_end().split_once('\n') else { return failure.to_owned() };
    let by_lines = output.rmatch_indices('\n').nth(ERROR_LINES - 1).map_or(0, |(at, _)| at + 1);
    match by_lines.max(output.ceil_char_boundary(output.len().saturating_sub(ERROR_BYTES))) {
        0 => format!("{first}\n{output}"),
        start => format!("{first}\n[Earlier output is left out.]\n{}", &output[start..]),
    }
}
