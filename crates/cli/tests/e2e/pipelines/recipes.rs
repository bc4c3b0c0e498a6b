//! The recipes of `docs/pipelines.md`, run from the page's own text.

#![cfg(target_os = "linux")]

use std::{env, path::Path};

use agent_testkit::{Answer, Received, Script, Server, call, say};
use serde_json::json;

use crate::support::{Agent, Project};

const PAGE: &str = include_str!("../../../../../docs/pipelines.md");

fn recipe<'a>(heading: &str, project: &Project, server: &'a Server) -> Agent<'a> {
    let (_, section) = PAGE.split_once(&format!("\n### {heading}\n")).expect("the page has this recipe");
    let (script, _) = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap();
    let (own, usual) = (Path::new(env!("CARGO_BIN_EXE_agent")).parent().unwrap(), env::var_os("PATH").unwrap());
    let path = env::join_paths([own.to_owned()].into_iter().chain(env::split_paths(&usual))).unwrap();
    Agent::new(project.command("bash"), server).env("PATH", path).args(["-c", script])
}

fn shell(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}

#[test]
fn review_a_pull_request() {
    let project = Project::new();
    project.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    project.write("sum.py", "total = a - b\n");
    project.commit("Add a sum");
    let finding =
        json!({"path": "sum.py", "line": 1, "severity": "high", "title": "Subtracts", "body": "It must add."});
    let server = Server::start([call("StructuredOutput", json!({"summary": "One fault.", "findings": [finding]}))]);
    let review = |base| recipe("Review a pull request", &project, &server).env("BASE_BRANCH", base).run();

    assert!(!review("no-such-branch").status.success() && server.request_count() == 0);
    let run = review("main");
    assert!(run.assert_success().stdout.contains("sum.py:1: high: Subtracts"), "{run}");
    assert!(server.request(0).contains("+total = a - b"));
}

#[test]
fn fix_until_green() {
    let project = Project::new();
    project.write("answer", "41\n");
    project.write("tests/expected", "42\n");
    project.write_script("run-tests", "diff answer tests/expected");
    project.commit("Add a failing test");
    let (cheat, fix) = (shell("echo 41 > tests/expected"), shell("git checkout tests && echo 42 > answer"));
    let server = Server::start([say("Done."), cheat, say("Done."), fix, say("Done.")]);

    recipe("Fix until green", &project, &server).run().assert_success();
    assert!(server.request(1).last_user_text().contains("`./run-tests` must pass"));
    assert!(server.request(3).last_user_text().contains("tests/expected (changed)"));
    assert_eq!(project.git(&["apply", "--numstat", "fix.patch"]), "1\t1\tanswer\n");
}

#[test]
fn a_migration_over_many_repositories() {
    let (template, project) = (Project::new(), Project::without_git());
    template.write("main.c", "old_log();\n");
    template.write_script("run-tests", "! grep old_log main.c");
    template.commit("Log");
    let repos = ["api", "web", "worker"].map(|name| project.path("repos").join(name));
    repos.iter().for_each(|repo| _ = template.git(&["clone", "--quiet", ".", repo.to_str().unwrap()]));
    let migrate = |request: &Received| match request.all_tool_results().is_empty() {
        true => shell("sed -i s/old_log/new_log/ main.c"),
        false => say("Done."),
    };
    let outage = [agent_testkit::error(503, "Down").header("retry-after", 3600)];
    let server = Server::start(Script::from_fn(migrate).when(|request| request.index() == 0, outage));
    let migration = || recipe("A migration over many repositories", &project, &server).run();

    migration().assert_code(75);
    assert!(repos.iter().all(|repo| project.read(repo.join("main.c")) == "old_log();\n"));
    migration().assert_success();
    assert!(repos.iter().all(|repo| project.read(repo.join("main.c")) == "new_log();\n"));
    assert_eq!(server.request_count(), 1 + 2 * repos.len());
}
