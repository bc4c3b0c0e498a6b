//! The binary's TLS requests through a real tinyproxy that wants a password, to a scripted API under a test CA.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use agent_testkit::{Script, Server, say};
use anyhow::{Context, Result, ensure};

use super::service::{Service, free_port};
use crate::{exec, install, scratch::Scratch, workspace::Workspace};

/// Debian withdraws a revision when it mends one, so only the release series is pinned.
const PACKAGE: &str = "tinyproxy-bin=1.11.*";
const USER: &str = "runner";
const PASSWORD: &str = "right-password";
const WRONG_PASSWORD: &str = "wrong-password";
const ANSWER: &str = "It came through.";

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let program = install_tinyproxy(workspace)?;
    let (scratch, port) = (Scratch::new(&[])?, free_port()?);
    let api = Server::builder().tls().start(Script::always(say(ANSWER)));

    let (settings, log) = (scratch.home.join("tinyproxy.conf"), scratch.home.join("tinyproxy.log"));
    let lines = [
        format!("Listen 127.0.0.1\nPort {port}\nBasicAuth {USER} {PASSWORD}"),
        format!("ConnectPort {}", api.address().port()),
        format!("LogLevel Connect\nLogFile \"{}\"\n", log.display()),
    ];
    fs::write(&settings, lines.join("\n"))?;
    let _proxy = Service::start(scratch.command(program).arg("-d").arg("-c").arg(settings), port)?;

    let run_with = |login: &str, no_proxy: &str| {
        let mut command = scratch.client(agent, api.url());
        command.env("HTTPS_PROXY", format!("http://{login}127.0.0.1:{port}")).env("NO_PROXY", no_proxy);
        exec::capture(command.args(["-p", "Hello", "--timeout", "2m", "--ca-file"]).arg(api.ca_file()))
    };
    let tunnels = || Ok::<_, anyhow::Error>(fs::read_to_string(&log)?.matches("CONNECT 127.0.0.1").count());

    let output = run_with(&format!("{USER}:{PASSWORD}@"), "")?;
    ensure!(output.status.success() && output.stdout.trim() == ANSWER, "the right password failed: {output}");
    ensure!(api.request(0).is_http2(), "the request did not use HTTP/2");
    ensure!(tunnels()? == 1, "the proxy was asked for {} tunnels, not one", tunnels()?);
    println!("right password: one tunnel carried the request over HTTP/2");

    let wrong_login = format!("{USER}:{WRONG_PASSWORD}@");
    for (case, login) in [("wrong password", wrong_login.as_str()), ("no password", "")] {
        let output = run_with(login, "")?;
        ensure!(output.status.code() == Some(1), "{case} is not a lasting failure: {output}");
        ensure!(output.stderr.contains("check the proxy's user and password"), "{case} is not explained: {output}");
        ensure!(!output.to_string().contains(WRONG_PASSWORD), "the password is shown: {output}");
        ensure!(api.request_count() == 1, "{case}: the request went past the proxy");
        println!("{case}: {}", output.stderr.trim());
    }

    let output = run_with(&wrong_login, "example.com, 127.0.0.1")?;
    ensure!(output.status.success() && api.request_count() == 2, "NO_PROXY was not followed: {output}");
    println!("NO_PROXY: the request went straight to the API");
    Ok(())
}

/// Unpacks Debian's build without installing it on the system. Needs apt's package lists.
fn install_tinyproxy(workspace: &Workspace) -> Result<PathBuf> {
    let folder = install::once(workspace, "tinyproxy", PACKAGE, |folder| {
        fs::create_dir(folder)?;
        exec::run(Command::new("apt-get").args(["download", "-qq", PACKAGE]).current_dir(folder))?;
        let archive = fs::read_dir(folder)?.next().context("apt-get downloaded nothing")??.path();
        exec::run(Command::new("dpkg-deb").arg("--extract").arg(archive).arg(folder))
    })?;
    Ok(folder.join("usr/bin/tinyproxy"))
}
