use agent_testkit::{Script, Server, call, say};
use serde_json::{Value, json};

use crate::support::Project;

fn outcomes(result: &Value) -> Vec<(&str, bool)> {
    let checks = result["checks"].as_array().unwrap().iter();
    checks.map(|check| (check["command"].as_str().unwrap(), check["passed"].as_bool().unwrap())).collect()
}

fn stop_hook(command: &str) -> String {
    json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}).to_string()
}

#[test]
fn a_failure_goes_back_to_the_model_and_every_check_runs_again() {
    let project = Project::new();
    let server = Server::start([say("Done."), call("Bash", json!({"command": "touch made"})), say("Now done.")]);
    let check = "test -f made || { echo 'made is missing' >&2; exit 7; }";
    let run = project.agent(&server).prompt("Go").json().allow_all().args(["--until", "true", "--until", check]).run();

    let result = run.assert_success().result();
    assert_eq!(outcomes(&result), [("true", true), (check, false), ("true", true), (check, true)]);
    assert_eq!(result["checks"][1]["exit_code"], 7);
    assert_eq!(result["files_changed"], json!([project.path("made")]));
    assert!(server.request(1).last_user_text().contains("exited with code 7.\nmade is missing"));
}

#[test]
fn a_check_that_never_passes_fails_the_run_at_the_stop_limit() {
    let work = |n| [call("Glob", json!({"pattern": format!("*.{n}")})), say("Done.")];
    let server = Server::start((0..9).flat_map(work).collect::<Vec<_>>());
    let run = Project::new().agent(&server).prompt("Go").json().args(["--until", "false"]).run();
    let result = run.assert_code(1).result();
    assert_eq!(result["terminal_reason"], "stop_unmet");
    assert_eq!(outcomes(&result), [("false", false); 9]);
}

#[test]
fn a_check_that_hangs_is_a_failure() {
    let server = Server::start(Script::always(say("Done.")));
    let flags = ["--until", "sleep 600", "--until-timeout", "100ms", "--max-turns", "2"];
    let run = Project::new().agent(&server).prompt("Go").json().args(flags).run();
    assert_eq!(run.assert_code(3).result()["checks"][0]["exit_code"], Value::Null);
    assert!(server.request(1).last_user_text().contains("timed out"));
}

#[test]
fn checks_see_what_stop_hooks_did_and_cannot_be_waved_through() {
    for hook in ["touch broken", r#"touch broken; echo '{"continue": false}'"#] {
        let server = Server::start(Script::always(say("Done.")));
        let flags = ["--until", "test ! -e broken", "--settings", &stop_hook(hook)];
        let run = Project::new().agent(&server).prompt("Go").json().args(flags).run();
        assert_eq!(run.assert_code(1).result()["terminal_reason"], "stop_unmet", "{hook}");
    }
}

#[test]
fn background_commands_end_before_the_check() {
    let background = call("Bash", json!({"command": "echo $$ > pid; sleep 600", "run_in_background": true}));
    let started = call("Bash", json!({"command": "until test -s pid; do sleep 0.01; done"}));
    let server = Server::start([background, started, say("Done."), say("Done.")]);
    let project = Project::new();
    project.agent(&server).prompt("Go").allow_all().args(["--until", "! kill -0 $(cat pid)"]).run().assert_success();
}

#[cfg(target_os = "linux")]
#[test]
fn a_check_runs_inside_the_sandbox() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    let check = format!("touch inside && ! touch {}", project.outside("escaped").display());
    project.agent(&server).prompt("Go").args(["--sandbox", "workspace", "--until", &check]).run().assert_success();
    assert!(project.exists("inside") && !project.outside("escaped").exists());
}

#[test]
fn a_blank_check_is_refused() {
    let server = Server::start([]);
    Project::new().agent(&server).prompt("Go").args(["--until", " "]).run().assert_code(2).assert_stderr_has("--until");
}

#[test]
fn a_denial_fails_the_run_only_on_request() {
    for (flags, code) in [(&[][..], 0), (&["--fail-on-denial"], 1)] {
        let server = Server::start([call("Bash", json!({"command": "touch made"})), say("I could not.")]);
        let run = Project::new().agent(&server).prompt("Go").json().args(flags).run();
        assert_eq!(run.assert_code(code).result()["permission_denials"][0]["tool_name"], "Bash");
    }
}

#[test]
fn the_first_message_names_the_checks_once() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    for _ in 0..2 {
        project.agent(&server).prompt("Go").args(["--session", "s", "--until", "true marker"]).run().assert_success();
    }
    assert!(server.request(0).contains("$ true marker"));
    assert_eq!(server.request(1).json().to_string().matches("true marker").count(), 1);
}

#[test]
fn a_model_that_twice_stops_again_without_a_tool_call_has_failed() {
    let server = Server::start(Script::always(say("Done.")));
    let run = Project::new().agent(&server).prompt("Go").json().args(["--until", "false"]).run();
    assert_eq!(run.assert_code(1).result()["terminal_reason"], "stop_unmet");
    assert_eq!(server.request_count(), 3);
}

#[test]
fn a_failed_check_is_shown_from_its_end() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    let check = ["--until", "seq -f 'line %g' 5000; echo cause-$((1+1)); false"];
    let run = project.agent(&server).prompt("Go").args(["--session", "s"]).args(check).run();
    run.assert_code(1).assert_stderr_has("agent: line 5000\nagent: cause-2\n");
    assert!(run.stderr.len() < 1000, "{run}");
    assert!(project.agent(&server).args(["report", "s"]).run().stdout.contains("cause-2"));

    project.write("../tasks.jsonl", json!({"id": "a", "prompt": "Go"}).to_string());
    let batch = project.agent(&server).args(["batch", "../tasks.jsonl"]).args(check).run();
    batch.assert_code(1).assert_stderr_has("agent: a: cause-2");
    assert!(project.read("tasks.out/junit.xml").contains("cause-2</failure>"));
}

#[test]
fn no_command_in_the_prompt_gets_past_the_checks() {
    for prompt in ["/clear the cache on logout", "/context menu", "/cost", "/compact the logs", "/btw why?"] {
        let server = Server::start(Script::always(say("Done.")));
        let run = Project::new().agent(&server).prompt(prompt).json().args(["--until", "false"]).run();
        assert_eq!(run.assert_code(1).result()["terminal_reason"], "stop_unmet", "{prompt}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn processes_left_behind_end_before_the_check() {
    let sleeper = "sh -c 'echo $$ > pid; exec sleep 600' >/dev/null 2>&1 </dev/null &";
    let await_pid = "until test -s pid; do sleep 0.01; done";
    // A zombie can change nothing.
    let is_gone =
        "for n in $(seq 500); do grep -qs '^State:.[^Z]' /proc/$(cat pid)/status || exit 0; sleep 0.01; done; false";
    for launch in ["", "nohup", "setsid", "setsid env -i"] {
        let server =
            Server::start([call("Bash", json!({"command": format!("{launch} {sleeper} {await_pid}")})), say("Done.")]);
        Project::new().agent(&server).prompt("Go").allow_all().args(["--until", is_gone]).run().assert_success();
    }
    let flags = ["--until", is_gone, "--settings", &stop_hook(&format!("{sleeper} {await_pid}"))];
    Project::new().agent(&Server::start([say("Done.")])).prompt("Go").args(flags).run().assert_success();
}
