//! Tells the user what became of the processes that the model left running.

use std::path::PathBuf;

use agent_process::Descendants;

const MAX_DESCRIPTION_CHARS: usize = 100;

/// The processes of one command that went on after its call.
pub(crate) struct Service {
    description: String,
    processes: Descendants,
    /// The file that takes the output, if the processes outlive the run.
    kept_output: Option<PathBuf>,
}

impl Service {
    pub(crate) fn new(description: &str, processes: Descendants, kept_output: Option<PathBuf>) -> Self {
        Self { description: description.chars().take(MAX_DESCRIPTION_CHARS).collect(), processes, kept_output }
    }

    /// What to tell the user as commands are ended. `None` if no process is left.
    pub(super) async fn notice(self) -> Option<String> {
        let description = &self.description;
        self.processes.any_alive().await.then(|| match &self.kept_output {
            Some(path) => format!("Left running: {description:?}. Its output goes to {}", path.display()),
            None => {
                format!("Ended what was still running of {description:?}. --keep-processes would leave it running.")
            }
        })
    }
}
