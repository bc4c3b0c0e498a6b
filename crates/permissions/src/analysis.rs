use agent_core::CommandAnalysis;

use crate::{
    programs::{self, ProgramKind, wrappers},
    shell::{self, Command, Dialect, Step, Word, WordKind},
};

/// Tells which shell commands change nothing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ShellAnalysis;

impl ShellAnalysis {
    /// Creates the analysis. The shell grammar is loaded on first use.
    pub fn new() -> Self {
        Self
    }
}

impl CommandAnalysis for ShellAnalysis {
    fn is_read_only(&self, command: &str) -> bool {
        let changes_nothing = |step: &Step| match step {
            Step::Run(command) => only_reads(command),
            Step::EnterSubshell | Step::LeaveSubshell | Step::Unconditional => true,
        };
        shell::parse(command, Dialect::Bash).is_ok_and(|steps| steps.iter().all(changes_nothing))
    }
}

fn only_reads(command: &Command) -> bool {
    let innermost = wrappers::layers(&command.words).pop().unwrap_or_default();
    has_harmless_assignments(command)
        && command.writes.iter().all(is_stream)
        && !command.reads.iter().any(may_be_socket)
        && programs::may_run_concurrently(&innermost)
        && matches!(programs::effects(&innermost).kind, ProgramKind::Reader | ProgramKind::UnboundedReader)
}

pub(crate) fn has_harmless_assignments(command: &Command) -> bool {
    let is_harmless = if command.words.is_empty() { programs::is_harmless_alone } else { programs::is_harmless_prefix };
    command.assignments.iter().all(is_harmless)
}

/// Whether this path is a pipe, `/dev/null` or a standard stream, and so touches no file.
pub(crate) fn is_stream(path: &Word) -> bool {
    path.kind == WordKind::Pipe
        || (path.is_plain() && ["/dev/null", "/dev/stdout", "/dev/stderr"].contains(&&*path.text))
}

/// Whether bash may open a network connection for a redirection to this path.
pub(crate) fn may_be_socket(path: &Word) -> bool {
    path.kind == WordKind::Unknown || path.text.starts_with("/dev/tcp/") || path.text.starts_with("/dev/udp/")
}
