//! What a person sees on stderr while a run goes on.

use std::{io::IsTerminal, time::Duration};

use agent_core::{Event, EventKind, FallbackNotice, ModelEvent, Money, RequestInfo, Tokens, ToolUse};
use agent_runtime::Environment;
use indicatif::ProgressBar;
use rustix::fs::{FileType, fstat};

use crate::{args::ProgressStyle, failure, stderr};

const LABEL_CHARACTERS: usize = 100;

pub(crate) struct Progress {
    style: ProgressStyle,
    bar: Option<ProgressBar>,
    tokens: Tokens,
    cost: Option<Money>,
    is_estimate: bool,
    /// The model that was last asked.
    model: String,
}

pub(crate) fn in_ci(environment: &Environment) -> bool {
    environment.get("CI").is_some_and(|value| !matches!(value, "0" | "false"))
}

/// Variables of CI runners that obey commands in a job's output. Not all of them set `CI`.
const RUNNER_VARIABLES: [&str; 6] =
    ["GITHUB_ACTIONS", "GITEA_ACTIONS", "FORGEJO_ACTIONS", "GITLAB_CI", "TF_BUILD", "TEAMCITY_VERSION"];

/// Whether a CI runner may read stdout. A pipe counts, since the job's log is one.
pub(crate) fn runner_reads_stdout() -> bool {
    let environment = Environment::of_process();
    let has_runner = in_ci(&environment) || RUNNER_VARIABLES.iter().any(|name| environment.get(name).is_some());
    has_runner && !fstat(std::io::stdout()).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_file())
}

pub(crate) fn style(chosen: Option<ProgressStyle>, in_ci: bool) -> ProgressStyle {
    match (chosen, std::io::stderr().is_terminal()) {
        (None, _) if in_ci => ProgressStyle::Plain,
        (None | Some(ProgressStyle::Live), true) => ProgressStyle::Live,
        // Only a terminal can redraw a line.
        (Some(ProgressStyle::Live), false) => ProgressStyle::Plain,
        (chosen, _) => chosen.unwrap_or(ProgressStyle::Off),
    }
}

impl Progress {
    pub(crate) fn new(chosen: Option<ProgressStyle>, in_ci: bool) -> Self {
        Self {
            style: style(chosen, in_ci),
            bar: None,
            tokens: Tokens::default(),
            cost: Some(Money::ZERO),
            is_estimate: false,
            model: String::new(),
        }
    }

    /// Progress is off by default for a host, which gets the events and may share our stderr with its own terminal.
    pub(crate) fn for_host(chosen: Option<ProgressStyle>) -> Self {
        Self::new(chosen.or(Some(ProgressStyle::Off)), false)
    }

    /// Notices, the reason for a failure and the line about denials are shown in every style.
    pub(crate) fn show(&mut self, event: &Event) {
        let in_subagent = event.parent_call.is_some();
        if let (EventKind::RequestStarted(request), false) = (&event.kind, in_subagent) {
            self.model.clone_from(&request.model);
        }
        match &event.kind {
            EventKind::Notice(text) => self.print(text),
            EventKind::Finished(result) if !in_subagent => {
                self.clear();
                self.report(&format!("{} after {} turns; {}", result.end.name(), result.rounds, self.totals()));
                let lines = result.error.iter().flat_map(|error| failure::error_lines(result.end.name(), error));
                lines.chain(failure::denials_line(&result.denials).as_deref()).for_each(|line| self.print(line));
                failure::model_hint(&result.end, &self.model).iter().for_each(|line| self.print(line));
            }
            _ if self.style == ProgressStyle::Off => {}
            EventKind::Model(ModelEvent::Charged(charge)) => {
                self.tokens += charge.tokens;
                self.is_estimate |= charge.estimated;
                self.cost = self.cost.zip(charge.cost).map(|(before, more)| before + more);
            }
            EventKind::RequestStarted(RequestInfo { model, .. }) if self.style == ProgressStyle::Live => {
                self.step(model)
            }
            EventKind::ToolStarted(call) => self.step(&label(call, in_subagent)),
            EventKind::Checked(run) => {
                self.report(&format!("check {}: {}", if run.passed() { "passed" } else { "failed" }, run.command));
            }
            EventKind::CompactionStarted(_) => self.step("compacting history"),
            EventKind::ToolFinished(outcome) => {
                if let Some(denial) = &outcome.denial {
                    self.report(&format!("denied {}: {}", label(&outcome.call, in_subagent), denial.reason));
                }
            }
            EventKind::Model(ModelEvent::Retrying(retry)) => {
                let (attempt, most, seconds) = (retry.attempt, retry.max_retries, retry.delay.as_secs_f64());
                self.report(&format!("retry {attempt} of {most} in {seconds:.1} s: {}", retry.error));
            }
            EventKind::Model(ModelEvent::FellBack(FallbackNotice { from, to, error, .. })) => {
                self.report(&format!("falling back from {from} to {to}: {error}"));
            }
            _ => {}
        }
    }

    fn totals(&self) -> String {
        let cost = self.cost.map_or("cost unknown".to_owned(), |cost| cost.to_string());
        let mark = if self.is_estimate { " (partly estimated)" } else { "" };
        format!("{} tokens in, {} out, {cost}{mark}", self.tokens.prompt(), self.tokens.output)
    }

    fn step(&mut self, doing: &str) {
        let line = format!("[{}] {doing}", self.totals());
        if self.style != ProgressStyle::Live {
            return self.print(&line);
        }
        self.bar.get_or_insert_with(spinner).set_message(stderr::sanitize(&line));
    }

    fn report(&self, text: &str) {
        if self.style != ProgressStyle::Off {
            self.print(text);
        }
    }

    fn print(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| stderr::print(text)),
            None => stderr::print(text),
        }
    }

    fn clear(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

fn spinner() -> ProgressBar {
    let style =
        indicatif::ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::new_spinner().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

fn label(call: &ToolUse, in_subagent: bool) -> String {
    let argument = call.subject().unwrap_or_default();
    format!("{}{} {argument:.LABEL_CHARACTERS$}", if in_subagent { "subagent: " } else { "" }, call.name)
}
