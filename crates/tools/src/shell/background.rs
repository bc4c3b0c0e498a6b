//! A command that runs as a task.

use agent_core::{event::TaskStatus, secrets::MaskedStream};
use agent_process::{Exit, Progress, Running};

use super::log::Log;
use crate::tasks::TaskOutcome;

/// Copies the command's output to its log until it ends.
pub(super) async fn follow(mut running: Running, mut masker: MaskedStream, mut log: Log) -> TaskOutcome {
    let exit = loop {
        match running.next().await {
            Ok(Progress::Stdout(bytes)) => log.append(&masker.push(bytes)).await,
            // Stderr carries only the working folder, which a background command cannot change for later calls.
            Ok(Progress::Stderr(_)) => {}
            Ok(Progress::Finished(exit)) => break Ok(exit),
            Err(error) => break Err(error),
        }
    };
    log.append(&masker.finish()).await;
    let (status, summary) = match exit {
        Ok(Exit::Cancelled) => (TaskStatus::Stopped, "was stopped".to_owned()),
        Ok(exit) if exit.success() => (TaskStatus::Completed, exit.to_string()),
        Ok(exit) => (TaskStatus::Failed, exit.to_string()),
        Err(error) => (TaskStatus::Failed, format!("failed: {error}")),
    };
    TaskOutcome { text: log.location_note(), output_file: Some(log.path), ..TaskOutcome::new(status, summary) }
}
