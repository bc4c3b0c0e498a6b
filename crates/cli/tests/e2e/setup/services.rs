//! What becomes of the processes that the model leaves running.

use agent_testkit::{Server, say};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    setup::{assert_has, bash},
    support::{Project, wait_until, wait_until_dead},
};

/// Writes a line once the file `go` exists, and gives up after a minute.
const SERVICE: &str =
    "echo $$ > $1; for i in $(seq 6000); do test -e go && break; sleep 0.01; done; echo late-$1; exec sleep 60";

fn server() -> Server {
    let task = json!({"command": "./serve task", "run_in_background": true});
    let started = bash("until test -s plain -a -s daemon -a -s task; do sleep 0.01; done");
    let calls = bash("./serve plain &").call("Bash", json!({"command": "(./serve daemon &)"})).call("Bash", task);
    Server::start([calls, started, say("Up."), say("Still up.")])
}

#[test]
fn the_model_and_the_user_are_told_what_ends_with_the_run() {
    let (project, server) = (Project::new(), server());
    project.write_script("serve", SERVICE);
    let run = project.agent(&server).prompt("Go").allow_all().run();
    run.assert_success();
    server.request(1).result_texts().iter().for_each(|result| assert_has(result, "ended when the run ends"));
    assert_has(server.request(3).last_user_text(), "These background commands still run");
    for name in ["plain", "daemon", "task"] {
        assert!(run.stderr.lines().any(|line| line.contains("Ended") && line.contains(name)), "{}", run.stderr);
        wait_until_dead(project.wait_for_pid(name));
    }
}

#[test]
fn kept_services_pass_the_check_and_go_on_writing_to_their_files() {
    let (project, server) = (Project::new(), server());
    project.write_script("serve", SERVICE);
    let flags = ["--keep-processes", "--until", "kill -0 $(cat plain) && kill -0 $(cat task)"];
    let run = project.agent(&server).prompt("Go").allow_all().args(flags).run();
    project.write("go", "");
    run.assert_success();
    for (name, result) in ["plain", "daemon", "task"].into_iter().zip(server.request(1).result_texts()) {
        let log = result.rsplit(' ').next().unwrap().trim_end_matches(']');
        run.assert_stderr_has(log);
        wait_until("the late output", || std::fs::read_to_string(log).unwrap() == format!("late-{name}\n"));
        kill_process(Pid::from_raw(project.wait_for_pid(name).cast_signed()).unwrap(), Signal::KILL).unwrap();
    }
}

#[test]
fn keeping_processes_is_refused_where_they_must_end() {
    let server = Server::start([]);
    for flags in [["--sandbox", "workspace"], ["--patch", "../out.patch"], ["--protect", "tests"]] {
        let run = Project::new().agent(&server).prompt("Go").arg("--keep-processes").args(flags).run();
        run.assert_code(2).assert_stderr_has("--keep-processes");
    }
}

#[test]
fn the_reminder_of_a_running_command_costs_no_success_on_the_last_turn() {
    let background = agent_testkit::call("Bash", json!({"command": "sleep 600", "run_in_background": true}));
    let (project, server) = (Project::new(), Server::start([background, say("Done.")]));
    project.agent(&server).prompt("Go").allow_all().args(["--max-turns", "2"]).run().assert_success();
}
