use crate::{Child, Command, Running, Sandbox};

/// A process that was started ahead of need, and waits for its input. Dropping it kills it.
#[derive(Debug)]
pub struct Standby {
    child: Option<Child>,
    /// The sandbox, with the version of its rules that the process has.
    confined: Option<(Sandbox, u64)>,
}

impl Standby {
    pub(crate) fn new(child: Child, confined: Option<(Sandbox, u64)>) -> Self {
        Self { child: Some(child), confined }
    }

    /// Whether a process that started now could read the same files. In a sandbox, that ends when a file appears beside
    /// a hidden one. Blocks.
    pub fn is_current(&self) -> bool {
        self.confined.as_ref().is_none_or(|(sandbox, version)| sandbox.is_current(*version))
    }

    /// Gives the process the command's input, and starts the command's timeout. The command's program, arguments,
    /// folder and variables do not apply. `None` if the process has ended in the meantime.
    pub fn start(mut self, command: &Command) -> Option<Running> {
        let child = self.child.take_if(|child| matches!(child.process().try_wait(), Ok(None)))?;
        Some(Running::new(child, command.clone()))
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        if let Some(child) = self.child.take() {
            child.kill_idle();
        }
    }
}
