//! Has the linker put the functions that ordinary runs call next to each other.
//!
//! The kernel maps code in runs of 64 KiB, so scattered over the binary they would keep most of it resident.

use std::{
    collections::BTreeSet,
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
};

use agent_testkit::{Answer, Server, call, say, think};
use anyhow::{Result, ensure};
use serde_json::json;

use crate::{exec, install, scratch::Scratch, workspace::Workspace};

const VALGRIND: &str = "valgrind=3.27.1";

/// Traces this binary, and gives the path of a linker script for building it again.
pub(super) fn linker_script(workspace: &Workspace, agent: &Path) -> Result<PathBuf> {
    let valgrind = install::conda(workspace, "valgrind", &[VALGRIND])?;
    let trace = |over_tls, flags| called(&valgrind.join("valgrind"), agent, over_tls, flags);
    let mut names = trace(false, &["--dangerously-skip-permissions"][..])?;
    names.extend(trace(true, &["--output-format=stream-json", "--allowedTools=Bash,Edit,Write"])?);
    ensure!(names.iter().any(|name| name.contains("agent_query_loop")), "{} has no symbols", agent.display());
    let sections: String = names.iter().map(|name| format!(".text.{name} .text.unlikely.{name}\n")).collect();
    // Cargo links again only if its arguments change.
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&sections);
    let script = agent.with_file_name(format!("function-order-{hash:x}.ld"));
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{ *(\n{sections}) }} }} INSERT BEFORE .text;\n"))?;
    Ok(script)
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

fn called(valgrind: &Path, agent: &Path, over_tls: bool, flags: &[&str]) -> Result<BTreeSet<String>> {
    let scratch = Scratch::new(&[("a.txt", "one\n"), ("CLAUDE.md", "Be brief.\n")])?;
    let builder = Server::builder();
    let server = if over_tls { builder.tls() } else { builder }.start(job());
    let profiles = scratch.home.join("profiles");
    fs::create_dir(&profiles)?;

    let mut command = scratch.client(valgrind, server.url());
    command.args(["--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]);
    command.arg(format!("--callgrind-out-file={}/%p", profiles.display())).arg(agent).args(["-p", "Work"]).args(flags);
    if over_tls {
        command.arg("--ca-file").arg(server.ca_file());
    }
    let output = exec::capture(&mut command)?;
    ensure!(output.status.success(), "the traced run failed: {output}");

    let mut names = BTreeSet::new();
    for profile in fs::read_dir(profiles)? {
        names.extend(fs::read_to_string(profile?.path())?.lines().filter_map(symbol).map(str::to_owned));
    }
    Ok(names)
}

/// The function that a line of callgrind's names. A quote and a number follow the name of a recursive call.
fn symbol(line: &str) -> Option<&str> {
    let name = line.strip_prefix("fn=")?.split('\'').next()?;
    name.chars().all(|character| character.is_ascii_alphanumeric() || "_$.".contains(character)).then_some(name)
}
