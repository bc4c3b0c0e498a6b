//! The command line still has every flag, alias, value and default that was released. A new flag needs no step here.

use std::{collections::HashSet, fs};

use anyhow::{Result, ensure};

use crate::{exec, workspace::Workspace};

const RELEASED: &str = "xtask/released/flags.txt";

pub(super) fn check(workspace: &Workspace) -> Result<()> {
    let current = exec::read(workspace.command(workspace.build_agent()?).args(["--generate", "flags"]))?;
    let current: HashSet<_> = current.lines().collect();
    let released = fs::read_to_string(workspace.root.join(RELEASED))?;
    // An argument that has become optional breaks no command line.
    let holds = |line: &str| current.contains(line) || current.contains(&*line.replace(": required", ": optional"));
    let lost: Vec<_> = released.lines().filter(|line| !holds(line)).collect();
    ensure!(lost.is_empty(), "these lines of {RELEASED} no longer hold:\n{}", lost.join("\n"));
    Ok(())
}
