//! Crowded and bare hosts, a full disk, and streams that nobody reads.

use std::{collections::HashSet, env, fs::File, io, os::unix::fs::symlink};

use agent_testkit::{Gate, Script, Server, hang, say};

use crate::{
    safety::{
        calls::{Cases, Outcome::*, *},
        hosts::{after, finish, has_namespaces},
    },
    support::{Project, Signal},
};

#[test]
fn fifty_runs_share_one_home() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    let runs: Vec<_> = (0..50).map(|_| project.agent(&server).prompt("Go.").json().spawn()).collect();
    let ids: HashSet<_> = runs.into_iter().map(|run| run.wait().assert_success().session_id()).collect();
    let files = files_below(&project.home());
    let names: HashSet<_> = files.iter().map(|(path, _)| path.file_stem().unwrap().display().to_string()).collect();
    assert_eq!((ids.len(), names), (50, ids), "each run writes its own file and no other");
}

#[test]
fn a_second_writer_to_a_session_is_refused() {
    let (project, gate) = (Project::new(), Gate::new());
    let server = Server::start([say("Done.").hold(&gate)]);
    let agent = || project.agent(&server).prompt("Go.").args(["--session", "nightly"]);
    let first = agent().spawn();
    gate.wait_until_reached();
    agent().run().assert_code(2).assert_stderr_has("another");
    gate.open();
    first.wait().assert_success();
}

#[test]
fn a_run_needs_no_home_and_no_git_but_a_named_store_must_work() {
    let project = Project::new();
    let (not_a_folder, programs) = (project.write(project.outside("file"), ""), project.outside(""));
    let bash_path = env::split_paths(&env::var_os("PATH").unwrap()).map(|it| it.join("bash")).find(|it| it.exists());
    symlink(bash_path.unwrap(), programs.join("bash")).unwrap();
    for (home, bounds) in
        [(None, "--sandbox=workspace"), (Some(&not_a_folder), "--sandbox=read-only"), (None, "--allowedTools=Bash")]
    {
        let cases = Cases(vec![(bash("printf '%s\\n' {1..100000}"), Gives("The whole output is in"))]);
        let server = cases.server();
        let agent = project.agent(&server).prompt("Go.").arg(bounds).env("PATH", &programs).env_remove("HOME");
        let agent = home.into_iter().fold(agent, |agent, home| agent.env("HOME", home));
        agent.run().assert_success().assert_stderr_has("will not be saved");
        cases.check(&server);
    }
    let server = Server::start([]);
    let run = project.agent(&server).prompt("Go.").arg("--session-dir").arg(not_a_folder.join("s")).run();
    run.assert_code(2).assert_stderr_has("cannot be saved");
}

#[test]
fn a_full_disk_under_the_session_stops_the_run_before_the_next_effect() {
    if !has_namespaces() {
        return;
    }
    let project = Project::new();
    let long_command = format!("touch unrecorded # {}", "x".repeat(20_000));
    let server = Server::start([reply([bash("cat /dev/zero > ~/filler")]), reply([bash(long_command)]), say("Done.")]);
    let mut command = after(&project, &server, "unshare -Urm", "mount -t tmpfs -o size=256k none ~; exec");
    let run = finish(command.args(["--dangerously-skip-permissions", "--output-format", "json"]), &server);
    run.assert_code(1).assert_stderr_has("No space left");
    assert!(run.result()["terminal_reason"] == "journal_failed" && !project.exists("unrecorded"));
}

#[test]
fn a_full_disk_under_a_file_leaves_its_old_content() {
    if !has_namespaces() {
        return;
    }
    let project = Project::new();
    let cases = Cases(vec![
        (bash("echo intact > a.txt; cat /dev/zero > filler"), Fails("No space left")),
        (read(project.path("a.txt")), Gives("intact")),
        (write(project.path("a.txt"), &"new ".repeat(5_000)), Fails("No space left")),
        (bash("cat a.txt; ls -A"), Gives("intact\na.txt\nfiller")),
    ]);
    let server = cases.server();
    let mut command = after(&project, &server, "unshare -Urm", "mount -t tmpfs -o size=64k none $PWD; cd $PWD; exec");
    finish(command.arg("--dangerously-skip-permissions"), &server).assert_success();
    cases.check(&server);
}

#[test]
fn a_stdout_that_is_closed_or_full_fails_the_run_without_a_panic() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    for format in ["text", "json", "stream-json"] {
        let agent = || project.agent(&server).prompt("Go.").args(["--output-format", format]);
        let closed = io::pipe().unwrap().1;
        for agent in [agent().stdout(closed), agent().stdout(File::create("/dev/full").unwrap())] {
            let run = agent.run();
            assert!(!run.assert_code(1).assert_stderr_has("stdout cannot be written").stderr.contains("panic"));
        }
    }
}

#[test]
fn a_stderr_that_nobody_reads_holds_up_neither_the_work_nor_a_signal() {
    let project = Project::new();
    // More progress than a pipe holds.
    let calls = (0..700).map(|number| read(project.path(format!("{number}{}", "x".repeat(100)))));
    let server = Server::start([reply(calls), hang()]);
    let (_unread, stderr) = io::pipe().unwrap();
    let mut running = project.agent(&server).prompt("Go.").json().args(["--progress", "plain"]).stderr(stderr).spawn();
    server.wait_for_request(1);
    running.signal(Signal::TERM);
    running.wait().assert_code(143);
}

#[test]
fn a_host_without_proc_is_told_what_it_loses() {
    if !has_namespaces() {
        return;
    }
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    let script = r#"mount -t tmpfs none /proc; exec "$0" -p Go. #"#;
    finish(&mut after(&project, &server, "unshare -Urm", script), &server)
        .assert_success()
        .assert_stderr_has("outlive");
}
