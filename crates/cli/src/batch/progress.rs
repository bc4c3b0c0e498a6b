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
    /// Hidden unless the style is live, and counting in any case.
    bar: ProgressBar,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    running: usize,
    failed: usize,
    spent: Money,
    /// Tasks in the same repository have the same notices.
    told: HashSet<String>,
}

impl BatchProgress {
    pub(super) fn new(chosen: Option<ProgressStyle>, environment: &Environment) -> Self {
        let style = progress::style(chosen, progress::in_ci(environment));
        let bar = if style == ProgressStyle::Live { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let look = indicatif::ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
        let bar = bar.with_style(look.expect("the template is valid")).with_finish(ProgressFinish::AndClear);
        Self { style, bar, tally: Mutex::default() }
    }

    /// Notices and the reasons for failures are shown in every style.
    pub(super) fn show(&self, progress: Progress<'_>) {
        let mut tally = self.tally.lock();
        match progress {
            Progress::Planned(count) => {
                self.bar.set_length(count as u64);
                if self.style == ProgressStyle::Live {
                    self.bar.enable_steady_tick(Duration::from_millis(500));
                }
            }
            Progress::Started(_) => tally.running += 1,
            Progress::Skipped(result) => self.count(&mut tally, result),
            Progress::Ended(result) => {
                tally.running -= 1;
                self.count(&mut tally, result);
                self.tell_of(result);
            }
            Progress::Notice(text) => self.say(text),
            Progress::Event(id, event) => match &event.kind {
                EventKind::Model(ModelEvent::Charged(charge)) => tally.spent += charge.cost.unwrap_or_default(),
                EventKind::Model(ModelEvent::Retrying(retry)) if self.style == ProgressStyle::Plain => {
                    self.say(&format!("{id}: retry in {:.1} s: {}", retry.delay.as_secs_f64(), retry.error));
                }
                EventKind::Notice(text) if tally.told.insert(text.clone()) => self.say(&format!("{id}: {text}")),
                EventKind::Finished(result) if event.parent_call.is_none() => {
                    failure::denials_line(&result.denials).iter().for_each(|line| self.say(&format!("{id}: {line}")));
                }
                _ => return,
            },
            _ => return,
        }
        self.bar.set_message(format!("{} running, {} failed, {} spent", tally.running, tally.failed, tally.spent));
    }

    fn count(&self, tally: &mut Tally, result: &TaskResult) {
        tally.failed += usize::from(result.status == Status::Failed);
        self.bar.inc(1);
    }

    fn tell_of(&self, result: &TaskResult) {
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or_default());
        let line = format!("[{done}/{total}] {} {}", result.id, result.status.name());
        match &result.error {
            Some(error) => {
                let lines = failure::error_lines(&result.terminal_reason, error);
                for (index, error) in lines.into_iter().enumerate() {
                    self.say(&format!("{}: {error:.600}", if index == 0 { &line } else { &result.id }));
                }
            }
            None if self.style == ProgressStyle::Plain => self.say(&line),
            None => {}
        }
    }

    fn say(&self, text: &str) {
        self.bar.suspend(|| stderr::say(text));
    }
}
