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
    let server = Server::start(Script::always(say("Done.")));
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
    let server = Server::start([background, started, say("Done.")]);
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
