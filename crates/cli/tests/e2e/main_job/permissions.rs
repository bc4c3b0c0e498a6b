use agent_testkit::{Answer, Server, say};
use serde_json::json;

use crate::{main_job::bash, support::Project};

#[test]
fn every_part_of_a_command_is_judged() {
    let project = Project::new();
    project.write("d/a", "");
    let denied = ["cd d && touch m", "git status $(touch m)", "git status > m", "git status | tee m", "git status; ("];
    let commands = denied.into_iter().chain(["git status -- '&& touch m'", "cd d && git status"]);
    let calls = commands.fold(Answer::new(), |answer, command| answer.call("Bash", json!({"command": command})));
    let server = Server::start([calls, say("Done")]);
    let run =
        project.agent(&server).prompt("Go").json().args(["--allowedTools", "Bash(cd *)", "Bash(git status *)"]).run();

    let denials = run.assert_success().result()["permission_denials"].take();
    let commands: Vec<_> = denials.as_array().unwrap().iter().map(|denial| &denial["tool_input"]["command"]).collect();
    assert_eq!(commands, denied);
    assert!(server.request(1).result_texts()[6].contains("On branch main"));
    assert!(!project.exists("m") && !project.exists("d/m"));
}

#[test]
fn a_denial_names_a_rule_that_does_allow_the_call() {
    let project = Project::new();
    let write = agent_testkit::call("Write", json!({"file_path": project.path("written"), "content": "x"}));
    for (call, file) in [(bash("mkdir made && touch made/it"), "made/it"), (write, "written")] {
        let server = Server::start([call.clone(), say("Done"), call, say("Done")]);
        let agent = || project.agent(&server).prompt("Go").json().arg("--fail-on-denial");
        let result = agent().run().assert_code(1).result();
        assert!(result["terminal_reason"] == "permission_denied" && !project.exists(file), "{result}");
        assert!(server.request(1).tool_results()[0].is_error);

        let rules = result["permission_denials"][0]["allow_rules"].as_array().unwrap();
        agent().arg("--allowedTools").args(rules.iter().map(|rule| rule.as_str().unwrap())).run().assert_success();
        assert!(project.exists(file));
    }
}

#[test]
fn a_deny_rule_wins_and_is_named() {
    let (project, server) = (Project::new(), Server::start([bash("true && touch m"), say("Done")]));
    let rules = ["--allowedTools", "Bash", "--disallowedTools", "Bash(touch *)"];
    project.agent(&server).prompt("Go").allow_all().args(rules).run().assert_success();
    assert!(!project.exists("m") && server.request(1).result_texts()[0].contains("Bash(touch *)"));
}
