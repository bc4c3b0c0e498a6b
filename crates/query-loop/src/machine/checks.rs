//! The checks and stop hooks between a model that has stopped and a successful turn.
//!
//! The order is: the plain checks, the stop hooks, then each final check on a tree with no process left running.
//! Whenever the model works again, they all start over. This is the only file that ends a turn as a success.

use agent_core::{CheckOutcome, End, EventKind, event::RoundReason};

use super::{Action, Check, Machine, turn_state::Phase};

/// How often in a row a model may answer a failed final check by stopping again without a tool call.
const MAX_IDLE_STOPS: u32 = 2;
/// How much of the end of a failed check's output the turn's error holds.
const ERROR_LINES: usize = 20;
const ERROR_BYTES: usize = 2_000;

/// How many checks of each kind the engine has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CheckCounts {
    pub before_hooks: usize,
    pub finals: usize,
}

#[derive(Clone, Copy)]
enum Stage {
    Check(Check),
    Hooks,
    StopProcesses,
}

#[derive(Default)]
pub(super) struct Checking {
    /// The stages still to come, the next one last.
    remaining: Vec<Stage>,
    in_final_check: bool,
    /// Whether a failed check fails the turn at once, because the model may not be asked again.
    is_last_try: bool,
    objections: u32,
    /// The final checks that have failed since the model last called a tool.
    pub failures_since_tool_call: u32,
}

impl Machine {
    /// Starts the checks for a model that has stopped.
    pub(super) fn check_work(&mut self) -> Action {
        let plain = (0..self.checks.before_hooks).map(|index| Stage::Check(Check::BeforeHooks(index)));
        self.start_stages(plain.chain([Stage::Hooks]).collect(), false)
    }

    /// Ends a turn in which the model had no task, such as `/compact`. Its success means passed checks too.
    pub(super) fn finish_without_task(&mut self) -> Action {
        self.start_stages(Vec::new(), true)
    }

    fn start_stages(&mut self, mut stages: Vec<Stage>, is_last_try: bool) -> Action {
        stages.extend((0..self.checks.finals).flat_map(|at| [Stage::StopProcesses, Stage::Check(Check::Final(at))]));
        stages.reverse();
        self.turn.phase = Phase::Model;
        (self.turn.checking.remaining, self.turn.checking.is_last_try) = (stages, is_last_try);
        self.next_stage()
    }

    pub(super) fn next_stage(&mut self) -> Action {
        let checking = &mut self.turn.checking;
        let stage = checking.remaining.pop();
        checking.in_final_check = matches!(stage, Some(Stage::Check(Check::Final(_))));
        match stage {
            Some(Stage::Check(check)) => Action::RunCheck(check),
            Some(Stage::Hooks) => Action::RunStopHooks {
                last_message: self.turn.result.text.clone(),
                after_objection: checking.objections > 0,
            },
            Some(Stage::StopProcesses) => Action::StopProcesses,
            None => self.conclude(End::Completed, None),
        }
    }

    pub(super) fn on_stop_hooks(&mut self, objection: Option<String>, stop: Option<String>) -> Action {
        match (stop, objection) {
            (Some(reason), _) => self.allow_no_more_tries(format!("A hook ended the turn: {reason}")),
            (None, Some(objection)) => self.on_objection(&objection),
            (None, None) => self.next_stage(),
        }
    }

    pub(super) fn on_checked(&mut self, verdict: CheckOutcome) -> Action {
        match verdict {
            CheckOutcome::Pass => self.next_stage(),
            CheckOutcome::End(reason) => self.allow_no_more_tries(format!("A check ended the turn: {reason}")),
            CheckOutcome::Block(objection) => self.on_objection(&objection),
            CheckOutcome::Fail(failure) => self.fail_check("", &failure),
            CheckOutcome::Inform(news) if self.turn.checking.is_last_try => self.fail_check("", &news),
            CheckOutcome::Inform(news) => self.go_on(news, RoundReason::ToolResults),
        }
    }

    fn allow_no_more_tries(&mut self, notice: String) -> Action {
        self.emit(EventKind::Notice(notice));
        self.turn.checking.is_last_try = true;
        self.next_stage()
    }

    fn on_objection(&mut self, objection: &str) -> Action {
        let checking = &mut self.turn.checking;
        // A stop hook may object to the answer's words, which takes no tool call to mend.
        checking.failures_since_tool_call += u32::from(checking.in_final_check);
        if checking.is_last_try {
            return self.fail_check("", objection);
        }
        if checking.failures_since_tool_call > MAX_IDLE_STOPS {
            return self.fail_check("A check still fails, and the model has stopped working on it. ", objection);
        }
        if checking.objections >= self.settings.max_objections {
            let preface = format!("A check still fails after {} tries. ", checking.objections);
            return self.fail_check(&preface, objection);
        }
        checking.objections += 1;
        let note = format!("You cannot stop yet. A check of your work failed:\n{objection}");
        self.go_on(note, RoundReason::StopHookBlocking)
    }

    fn go_on(&mut self, note: String, reason: RoundReason) -> Action {
        // More work may change the answer, so it must be given again.
        self.turn.result.structured_output = None;
        self.note(note);
        self.gather(Some(reason))
    }

    fn fail_check(&mut self, preface: &str, failure: &str) -> Action {
        // Masked before it is cut, so that no part of a secret is left.
        let error = format!("{preface}{}", first_line_and_end(&self.secrets.mask(failure)));
        self.fail(End::StopUnmet, error)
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
