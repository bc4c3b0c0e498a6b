//! Lists the functions that ordinary runs of the release binary call, for `crates/cli/build.rs`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use agent_testkit::{Answer, Server, call, say, think};
use anyhow::{Result, ensure};
use serde_json::json;

use crate::{exec, scratch::Scratch, workspace::Workspace};

const LIST: &str = "crates/cli/hot-functions.txt";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A release binary, with its symbols, to run in place of a new build
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(workspace: &Workspace, arguments: &Arguments) -> Result<()> {
    let agent = match &arguments.binary {
        Some(binary) => binary.canonicalize()?,
        None => workspace.build("agent-cli", &["--release".to_owned()])?,
    };
    let mut names = called(&agent, false, &["--dangerously-skip-permissions"])?;
    names.extend(called(&agent, true, &["--output-format=stream-json", "--allowedTools=Bash,Edit,Write"])?);
    ensure!(!names.is_empty(), "{} has no symbols", agent.display());
    fs::write(workspace.root.join(LIST), names.iter().map(|name| format!("{name}\n")).collect::<String>())?;
    println!("{} functions are listed in {LIST}", names.len());
    Ok(())
}

fn job() -> Vec<Answer> {
    let shell = |command: &str| call("Bash", json!({"command": command, "description": "A step"}));
    vec![
        think("Look first.").say("Reading.").call("Read", json!({"file_path": "a.txt"})),
        call("Edit", json!({"file_path": "a.txt", "old_string": "one", "new_string": "two"})),
        call("Write", json!({"file_path": "b.txt", "content": "new\n"})),
        call("Glob", json!({"pattern": "*.txt"})),
        call("Grep", json!({"pattern": "two"})),
        shell("echo 1"),
        shell("git status --short && seq 3000 | tail -n 2000"),
        shell("touch c.txt; false"),
        say("Done."),
    ]
}

fn called(agent: &Path, over_tls: bool, flags: &[&str]) -> Result<BTreeSet<String>> {
    let scratch = Scratch::new(&[("a.txt", "one\n"), ("CLAUDE.md", "Be brief.\n")])?;
    let builder = Server::builder();
    let server = if over_tls { builder.tls() } else { builder }.start(job());
    let profiles = scratch.home.join("profiles");
    fs::create_dir(&profiles)?;

    let mut valgrind = scratch.client("valgrind", server.url());
    valgrind.args(["--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]);
    valgrind.arg(format!("--callgrind-out-file={}/%p", profiles.display())).arg(agent).args(["-p", "Work"]).args(flags);
    if over_tls {
        valgrind.arg("--ca-file").arg(server.ca_file());
    }
    let output = exec::capture(&mut valgrind)?;
    ensure!(output.status.success(), "the run failed: {output}");

    let mut names = BTreeSet::new();
    for profile in fs::read_dir(profiles)? {
        names.extend(fs::read_to_string(profile?.path())?.lines().filter_map(lasting_name));
    }
    Ok(names)
}

/// The symbol of a Rust function in a line of callgrind's, less the hash that changes with every build.
fn lasting_name(line: &str) -> Option<String> {
    // A quote and a number follow the name of a recursive call.
    let symbol = line.strip_prefix("fn=")?.split('\'').next()?;
    let name = if symbol.starts_with("_ZN") { symbol.rsplit_once("17h")?.0 } else { symbol.split('.').next()? };
    (name.starts_with("_ZN") || name.starts_with("_R")).then(|| name.to_owned())
}
