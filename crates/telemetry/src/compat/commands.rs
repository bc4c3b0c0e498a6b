//! Guesses from a command's words what it did. It is for counting only: quotes and scripts are not understood.

/// Options that take the next word as their value, before git's or gh's subcommand.
const WITH_VALUE: [&str; 4] = ["-C", "-c", "-R", "--repo"];

pub(super) fn commits(script: &str) -> u64 {
    count(script, &["git", "commit"])
}

pub(super) fn pull_requests(script: &str) -> u64 {
    count(script, &["gh", "pr", "create"]) + count(script, &["glab", "mr", "create"])
}

fn count(script: &str, wanted: &[&str]) -> u64 {
    let commands = script.split([';', '&', '|', '(', ')', '\n']).filter(|command| !command.contains("--dry-run"));
    commands.filter(|command| operands(command).take(wanted.len()).eq(wanted.iter().copied())).count() as u64
}

/// A command's words without assignments and options.
fn operands(command: &str) -> impl Iterator<Item = &str> {
    let mut is_value = false;
    command
        .split_whitespace()
        .skip_while(|word| word.contains('='))
        .filter(move |word| !std::mem::replace(&mut is_value, WITH_VALUE.contains(word)) && !word.starts_with('-'))
}
