//! A Python wheel that holds the binary and no Python, so that `uvx` and `pipx` can install it.

use std::{fs, path::Path};

use anyhow::{Context, Result};

use super::{DOCUMENTS, cross::OLDEST_GLIBC, place};
use crate::{exec, install, workspace::Workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LICENCES: [&str; 4] = ["LICENSE-APACHE", "LICENSE-MIT", "THIRD-PARTY-NOTICES.txt", "RUST-NOTICES.html"];

/// `prefix` holds the files of the target's archive.
pub(super) fn pack(workspace: &Workspace, target: &str, prefix: &Path, out: &Path) -> Result<()> {
    let tag = platform_tag(target).with_context(|| format!("no wheel tag is known for {target}"))?;
    let scratch = tempfile::tempdir()?;
    let part = |path: &str| place(scratch.path(), format!("agent_cli-{VERSION}.{path}"));
    fs::copy(prefix.join("bin/agent"), part("data/scripts/agent")?)?;
    let mut metadata = format!(
        "Metadata-Version: 2.4\nName: agent-cli\nVersion: {VERSION}\nLicense-Expression: {}\n\
         Summary: A headless coding agent for pipelines and scripts\n",
        env!("CARGO_PKG_LICENSE")
    );
    for name in LICENCES {
        fs::copy(prefix.join(DOCUMENTS).join(name), part(&format!("dist-info/licenses/{name}"))?)?;
        metadata += &format!("License-File: {name}\n");
    }
    fs::write(part("dist-info/METADATA")?, metadata)?;
    let format = format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n");
    fs::write(part("dist-info/WHEEL")?, format)?;
    let wheel = install::pip(workspace, "wheel", &["wheel==0.48.0"])?.join("wheel");
    exec::run(workspace.command(wheel).arg("pack").arg(scratch.path()).arg("--dest-dir").arg(out))
}

fn platform_tag(target: &str) -> Option<String> {
    match target.split_once('-')? {
        (processor, "unknown-linux-gnu") => Some(format!("manylinux_{}_{processor}", OLDEST_GLIBC.replace('.', "_"))),
        (processor, "unknown-linux-musl") => Some(format!("musllinux_1_1_{processor}")),
        ("aarch64", "apple-darwin") => Some("macosx_11_0_arm64".to_owned()),
        _ => None,
    }
}
