//! Commands that go on after their call: those that run as a task, and the processes that a command leaves behind.

use std::time::Duration;

use agent_core::{
    CancellationToken, OutputStore, PartError, Scope, ToolOutput, ToolUse,
    event::{BackgroundTask, TaskStatus},
    secrets::MaskedStream,
};
use agent_process::{Exit, Launcher, Progress, Running};
use serde_json::json;

use super::log::Log;
use crate::tasks::{Service, TaskOutcome, TaskSlot, Tasks, new_id};

/// How long a process that a command has just signalled gets to exit, before it counts as left running.
const EXIT_WAIT: Duration = Duration::from_millis(50);

/// What a command needs to outlast its call.
pub(super) struct Background<'a> {
    pub(super) tasks: &'a Tasks,
    pub(super) launcher: &'a Launcher,
    pub(super) store: &'a dyn OutputStore,
    pub(super) description: &'a str,
}

impl Background<'_> {
    /// Reserves a task that `cancel` stops.
    pub(super) fn reserve(
        &self,
        call: &ToolUse,
        scope: &Scope,
        cancel: CancellationToken,
    ) -> Result<TaskSlot, PartError> {
        let task = BackgroundTask::new(new_id('b'), call.id.clone(), self.description.to_owned(), None);
        Ok(self.tasks.reserve(task, scope, cancel)?)
    }

    /// Makes a task of a running command. `opening` starts the result's first sentence, and `shown` is the output so far.
    pub(super) async fn start(&self, slot: TaskSlot, command: Followed, opening: &str, shown: &str) -> ToolOutput {
        let (id, path, is_kept) = (slot.id().to_owned(), command.log.path.clone(), self.launcher.keeps_processes());
        let fate = if is_kept { "It outlives the run" } else { "It is ended when the run ends" };
        let shown_text = if shown.trim().is_empty() { String::new() } else { format!("{}\n", shown.trim_end()) };
        let mut output = ToolOutput::text(format!(
            "{shown_text}{opening} background task {id}. {fate}. You will be told if it ends while you work. Its output \
             is in {}",
            path.display()
        ));
        output.details = json!({ "stdout": shown, "stderr": "", "interrupted": false, "backgroundTaskId": id });
        let kept_output = is_kept.then(|| path.clone());
        self.tasks.add_service(Service::new(self.description, command.running.descendants(), kept_output));
        let (length, run_ended) = (command.log.length(), self.tasks.run_ended());
        let work = Box::pin(command.follow(self.launcher.clone(), run_ended));
        output.changes.push(slot.run_in_background(work, Some((path, length))).await);
        output
    }

    /// Takes over the processes that a finished command has left running. If there are any, gives a note for the model.
    pub(super) async fn adopt_leftovers(&self, running: Running) -> Option<String> {
        let processes = running.descendants();
        processes.any_alive().await.then_some(())?;
        tokio::time::sleep(EXIT_WAIT).await;
        processes.any_alive().await.then_some(())?;
        if !self.launcher.keeps_processes() {
            self.tasks.add_service(Service::new(self.description, processes, None));
            return Some(
                "What this command left running is ended when the run ends, so the user will not find it running."
                    .into(),
            );
        }
        let kept = async {
            let log = Log::create(self.store, &new_id('o')).await?;
            self.launcher.release(running, log.share()?).await.map(|()| log.path)
        };
        Some(match kept.await {
            Ok(path) => {
                let note = format!(
                    "What this command left running outlives the run. Its further output is in {}",
                    path.display()
                );
                self.tasks.add_service(Service::new(self.description, processes, Some(path)));
                note
            }
            Err(error) => {
                format!("What this command left running may die at its next output, which cannot be saved: {error}")
            }
        })
    }
}

/// A command whose output goes to a log.
pub(super) struct Followed {
    pub(super) running: Running,
    pub(super) masker: MaskedStream,
    pub(super) log: Log,
}

impl Followed {
    /// Copies the output to the log until the command ends or, if processes are kept, until the run does.
    async fn follow(self, launcher: Launcher, run_ended: CancellationToken) -> TaskOutcome {
        let Self { mut running, mut masker, mut log } = self;
        let is_kept = launcher.keeps_processes();
        let (mut status, mut summary) = loop {
            let progress = tokio::select! {
                biased;
                () = run_ended.cancelled(), if is_kept => break (TaskStatus::Completed, "was left running".to_owned()),
                progress = running.next() => progress,
            };
            match progress {
                Ok(Progress::Stdout(bytes)) => log.append(&masker.push(bytes)).await,
                // Stderr carries only the working folder, which a background command cannot change for later calls.
                Ok(Progress::Stderr(_)) => {}
                Ok(Progress::Finished(Exit::Cancelled)) => break (TaskStatus::Stopped, "was stopped".to_owned()),
                Ok(Progress::Finished(exit)) if exit.success() => break (TaskStatus::Completed, exit.to_string()),
                Ok(Progress::Finished(exit)) => break (TaskStatus::Failed, exit.to_string()),
                Err(error) => break (TaskStatus::Failed, format!("failed: {error}")),
            }
        };
        log.append(&masker.finish()).await;
        if is_kept && let Err(error) = async { launcher.release(running, log.share()?).await }.await {
            (status, summary) = (TaskStatus::Failed, format!("could not be left running: {error}"));
        }
        TaskOutcome { text: log.location_note(), output_file: Some(log.path), ..TaskOutcome::new(status, summary) }
    }
}
