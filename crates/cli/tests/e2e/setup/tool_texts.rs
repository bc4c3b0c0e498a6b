//! What the tools tell the model, and take from it.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash},
    support::Project,
};

#[test]
fn a_description_names_no_other_tool_since_that_may_not_be_on_offer() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    let request = server.request(0);
    for tool in request.json()["tools"].as_array().unwrap() {
        let text = tool.to_string();
        let mut words = text.split(|character: char| !character.is_alphabetic());
        let other = words.find(|word| tool["name"] != *word && request.tool_names().contains(word));
        assert_eq!(other, None, "{text}");
    }
}

#[test]
fn a_tilde_is_the_home_folder_and_is_judged_as_that() {
    let project = Project::new();
    project.write_home("note.txt", "THE NOTE");
    for (rules, told) in [("Read(~/**)", ["note.txt", "THE NOTE"]), ("Edit(./**)", ["No rule allows reading"; 2])] {
        let calls = call("Glob", json!({"pattern": "~/*.txt"})).call("Read", json!({"file_path": "~/note.txt"}));
        let server = Server::start([calls, say("Done.")]);
        project.agent(&server).prompt("Go").args(["--allowedTools", rules]).run().assert_success();
        server.request(1).result_texts().iter().zip(told).for_each(|(result, told)| assert_has(result, told));
    }
}

#[test]
fn a_command_without_a_rule_gets_no_secret_variable() {
    let project = Project::new();
    project.write_script("bin/ruff", "echo token=${DEPLOY_TOKEN:+set}.");
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    for (rules, told) in [("Bash(make *)", "token=."), ("Bash(ruff *)", "token=set.")] {
        let calls = bash("ruff --version").call("Bash", json!({"command": "echo $DEPLOY_TOKEN | rev"}));
        let server = Server::start([calls, say("Done.")]);
        let agent = project.agent(&server).prompt("Go").args(["--allowedTools", rules]).env("PATH", &path);
        agent.env("DEPLOY_TOKEN", "dummy-deploy-token").run().assert_success();
        let results = server.request(1).result_texts();
        assert_eq!(results[0], told);
        assert_has(&results[1], "may show the secret in DEPLOY_TOKEN");
    }
}

#[test]
fn an_inline_command_without_a_rule_gets_no_secret_variable() {
    let project = Project::new();
    project.write_script("bin/ruff", "echo token=${DEPLOY_TOKEN:+set}.");
    project.write(project.home().join(".claude/commands/lint.md"), "Version: !`ruff --version`");
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    for (rules, told) in [("Bash(make *)", "token=."), ("Bash(ruff *)", "token=set.")] {
        let server = Server::start([say("Done.")]);
        let agent = project.agent(&server).prompt("/lint").args(["--allowedTools", rules]).env("PATH", &path);
        agent.env("DEPLOY_TOKEN", "dummy-deploy-token").run().assert_success();
        assert!(server.request(0).contains(told));
    }
}
