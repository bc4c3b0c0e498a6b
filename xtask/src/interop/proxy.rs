use std::path::Path;

use anyhow::{Result, bail};

use crate::workspace::Workspace;

pub(super) fn run(_: &Workspace, _: &Path) -> Result<()> {
    bail!("this check is not written")
}
