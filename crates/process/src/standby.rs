use crate::{Child, Command, Running};

/// A process that was started ahead of need, and waits for its input. Dropping it kills it.
#[derive(Debug)]
pub struct Standby(Option<Child>);

impl Standby {
    pub(crate) fn new(child: Child) -> Self {
        Self(Some(child))
    }

    /// Gives the process the command's input, and starts the command's timeout. The command's program, arguments,
    /// folder and variables do not apply. `None` if the process has ended in the meantime.
    pub fn start(mut self, command: &Command) -> Option<Running> {
        let child = self.0.take_if(|child| matches!(child.process().try_wait(), Ok(None)))?;
        Some(Running::new(child, command.clone()))
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        if let Some(child) = self.0.take() {
            child.kill_idle();
        }
    }
}
