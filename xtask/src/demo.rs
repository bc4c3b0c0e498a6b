//! The real binary and its real tools fix a failing test. Only the model is scripted.

use std::{env, ffi::OsString, path::Path};

use agent_testkit::{Answer, Server, say};
use anyhow::{Result, ensure};
use serde_json::json;

use crate::{exec, scratch::Scratch, workspace::Workspace};

const PROMPT: &str = "A test fails. Find out why, fix it, and check the fix.";
const MANIFEST: &str = "[package]\nname = \"calendar\"\nedition = \"2024\"\n\n[workspace]\n";
const SOURCE: &str = "\
pub fn is_leap_year(year: u32) -> bool {
    year % 4 == 0 && year % 100 != 0
}

#[test]
fn every_fourth_century_is_a_leap_year() {
    assert!(!is_leap_year(1900));
    assert!(is_leap_year(2000));
}
";

fn script(source: &Path) -> [Answer; 5] {
    let test = json!({"command": "cargo test --quiet"});
    let fix = json!({"file_path": source, "old_string": "year % 100 != 0", "new_string": "(year % 100 != 0 || year % 400 == 0)"});
    [
        say("First I will see how it fails.").call("Bash", test.clone()),
        say("The year 2000 is not counted as a leap year.").call("Read", json!({"file_path": source})),
        say("The rule for every fourth century is missing.").call("Edit", fix),
        say("Now the test again.").call("Bash", test),
        say("`is_leap_year` left out the years that divide by 400. I added that rule, and the test passes."),
    ]
}

/// `PATH` with the toolchain first, since rustup's proxies do not work under a scratch home.
fn path_with_toolchain(workspace: &Workspace) -> Result<OsString> {
    let sysroot = exec::read(workspace.command("rustc").arg("--print=sysroot"))?;
    let rest = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths([Path::new(sysroot.trim()).join("bin")].into_iter().chain(env::split_paths(&rest)))?)
}

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    let agent = workspace.build_agent()?;
    let path = path_with_toolchain(workspace)?;
    let scratch =
        Scratch::new(&[("Cargo.toml", MANIFEST), ("src/lib.rs", SOURCE), (".gitignore", "/target\nCargo.lock\n")])?;
    let test = || exec::capture(scratch.command("cargo").env("PATH", &path).args(["test", "--quiet"]));

    println!("\nThe model's replies in this demo are scripted, and their cost is simulated: no key, no network.");
    println!("The agent, its tools and its permission rules are real, and work in a scratch repository.\n");
    let before = test()?;
    ensure!(before.stdout.contains("1 failed"), "the demo's test should compile and fail: {before}");

    println!("$ agent -p {PROMPT:?} --allowedTools Edit \"Bash(cargo test *)\"");
    let server = Server::start(script(&scratch.project.join("src/lib.rs")));
    let arguments = ["-p", PROMPT, "--progress", "plain", "--allowedTools", "Edit", "Bash(cargo test *)"];
    exec::run(scratch.client(agent, server.url()).env("PATH", &path).args(arguments))?;

    println!("\n$ git diff\n{}", scratch.git(&["diff"])?);
    let failed_calls: Vec<_> = server.last_request().all_tool_results().iter().map(|result| result.is_error).collect();
    ensure!(failed_calls == [true, false, false, false], "only the first call should fail: {failed_calls:?}");
    let after = test()?;
    ensure!(after.status.success(), "the test still fails: {after}");
    println!("Checked without the agent: the test failed before the run, and passes now.");
    Ok(())
}
