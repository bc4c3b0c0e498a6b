use agent_core::CommandAnalysis;

use crate::{
    programs::{self, Kind, wrappers},
    shell::{self, Command, Shape, Step, Word},
};

/// Tells which shell commands change nothing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ShellAnalysis;

impl ShellAnalysis {
    /// An analysis. It holds nothing, and costs nothing until it is used.
    pub fn new() -> Self {
        Self
    }
}

impl CommandAnalysis for ShellAnalysis {
    fn is_read_only(&self, command: &str) -> bool {
        let changes_nothing = |step: &Step| match step {
            Step::Run(command) => only_reads(command),
            Step::Enter | Step::Leave | Step::Break => true,
        };
        shell::parse(command).is_ok_and(|steps| steps.iter().all(changes_nothing))
    }
}

fn only_reads(command: &Command) -> bool {
    let innermost = wrappers::layers(&command.words).pop().unwrap_or_default();
    has_harmless_assignments(command)
        && command.writes.iter().all(is_no_file)
        && !command.reads.iter().any(may_be_socket)
        && matches!(programs::usage(&innermost).kind, Kind::Reader | Kind::RoamingReader)
}

pub(crate) fn has_harmless_assignments(command: &Command) -> bool {
    let is_harmless = if command.words.is_empty() { programs::is_harmless_alone } else { programs::is_harmless_prefix };
    command.assignments.iter().all(is_harmless)
}

/// Whether reading or writing this path touches no file.
pub(crate) fn is_no_file(path: &Word) -> bool {
    path.shape == Shape::Pipe || (path.is_plain() && ["/dev/null", "/dev/stdout", "/dev/stderr"].contains(&&*path.text))
}

/// Whether bash may open a network connection for a redirection to this path.
pub(crate) fn may_be_socket(path: &Word) -> bool {
    path.shape == Shape::Unknown || path.text.starts_with("/dev/tcp/") || path.text.starts_with("/dev/udp/")
}
