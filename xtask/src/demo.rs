//! Builds the binary, and runs its own demo.

use anyhow::Result;

use crate::{exec, workspace::Workspace};

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    exec::run(workspace.command(workspace.build_agent()?).arg("demo"))
}
