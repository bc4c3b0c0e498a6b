//! What a person sees on stderr while a batch runs.

use std::{collections::HashSet, time::Duration};

use agent_batch::{Progress, Status, TaskResult};
use agent_core::{EventKind, ModelEvent, Money};
use agent_runtime::Environment;
use indicatif::{ProgressBar, ProgressFinish};
use parking_lot::Mutex;

use crate::{args::ProgressStyle, failure, progress, stderr};

pub(super) struct BatchProgress {
    style: ProgressStyle,
    /// The bar counts tasks in every style, and is visible only in the live one.
    bar: ProgressBar,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    running: usize,
    failed: usize,
    spent: Money,
    /// Tasks in the same repository give the same notices, and each is shown once.
    shown_notices: HashSet<String>,
}

impl BatchProgress {
    pub(super) fn new(chosen: Option<ProgressStyle>, environment: &Environment) -> Self {
        let style = progress::style(chosen, progress::in_ci(environment));
        let bar = if style == ProgressStyle::Live { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let look = indicatif::ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
        let bar = bar.with_style(look.expect("the template is valid")).with_finish(ProgressFinish::AndClear);
        Self { style, bar, totals: Mutex::default() }
    }

    /// Notices and the reasons for failures are shown in every style.
    pub(super) fn show(&self, progress: Progress<'_>) {
        let mut totals = self.totals.lock();
        match progress {
            Progress::Planned(count) => {
                self.bar.set_length(count as u64);
                if self.style == ProgressStyle::Live {
                    self.bar.enable_steady_tick(Duration::from_millis(500));
                }
            }
            Progress::Started(_) => totals.running += 1,
            Progress::Skipped(result) => self.count(&mut totals, result),
            Progress::Ended(result) => {
                totals.running -= 1;
                self.count(&mut totals, result);
                self.show_result(result);
            }
            Progress::Notice(text) => self.print(text),
            Progress::Event(id, event) => match &event.kind {
                EventKind::Model(ModelEvent::Charged(charge)) => totals.spent += charge.cost.unwrap_or_default(),
                EventKind::Model(ModelEvent::Retrying(retry)) if self.style == ProgressStyle::Plain => {
                    self.print(&format!("{id}: retry in {:.1} s: {}", retry.delay.as_secs_f64(), retry.error));
                }
                EventKind::Notice(text) if totals.shown_notices.insert(text.clone()) => {
                    self.print(&format!("{id}: {text}"))
                }
                EventKind::Finished(result) if event.parent_call.is_none() => {
                    failure::denials_line(&result.denials).iter().for_each(|line| self.print(&format!("{id}: {line}")));
                }
                _ => return,
            },
            _ => return,
        }
        self.bar.set_message(format!("{} running, {} failed, {} spent", totals.running, totals.failed, totals.spent));
    }

    fn count(&self, totals: &mut Totals, result: &TaskResult) {
        totals.failed += usize::from(result.status == Status::Failed);
        self.bar.inc(1);
    }

    fn show_result(&self, result: &TaskResult) {
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or_default());
        let line = format!("[{done}/{total}] {} {}", result.id, result.status.name());
        match &result.error {
            Some(error) => {
                let lines = failure::error_lines(&result.terminal_reason, error);
                for (index, error) in lines.into_iter().enumerate() {
                    self.print(&format!("{}: {error:.600}", if index == 0 { &line } else { &result.id }));
                }
            }
            None if self.style == ProgressStyle::Plain => self.print(&line),
            None => {}
        }
    }

    fn print(&self, text: &str) {
        self.bar.suspend(|| stderr::print(text));
    }
}
