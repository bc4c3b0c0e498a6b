//! `agent review`, and the slash commands that run it.

use agent_testkit::{Answer, Received, Script, Server, call, error, hang, say};
use serde_json::{Value, json};

use crate::support::{API_KEY, Project, Run, Signal, wait_until};

/// The branch `topic` changes line 30 of the 60 in `app.py`.
fn project() -> Project {
    let (project, lines) = (Project::new(), (1..=60).map(|n| format!("line_{n} = {n}\n")).collect::<String>());
    project.write("app.py", &lines);
    project.write("lib/caller.py", "import app  # the caller\n");
    project.commit("Add the app");
    project.git(&["checkout", "--quiet", "-b", "topic"]);
    project.write("app.py", lines.replace("line_30 = 30", "line_30 = 1 / 0  # see @lib/caller.py"));
    project.commit("Break it");
    project
}

/// The same with three new files, each of which fills most of a part.
fn large_project() -> Project {
    let project = project();
    for name in ["one", "three", "two"] {
        project.write(name, (0..2000).map(|n| format!("{name} {n} {}\n", "x".repeat(80))).collect::<String>());
    }
    project.commit("Add much");
    project
}

fn answer(severity: &str) -> Answer {
    let finding =
        json!({"path": "app.py", "line": 30, "severity": severity, "title": "Divides by zero", "body": "It raises."});
    call("StructuredOutput", json!({"summary": "One fault.", "findings": [finding]}))
}

fn review(project: &Project, server: &Server, flags: &[&str]) -> Run {
    project.agent(server).args(["review", "--base", "main"]).args(flags).run()
}

fn tools(request: &Received) -> Vec<String> {
    let mut names: Vec<_> = request.tool_names().into_iter().map(String::from).collect();
    names.sort();
    names
}

fn paths(files: &Value) -> Vec<&str> {
    files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

#[test]
fn the_model_reads_the_whole_repository_and_has_no_tool_that_writes() {
    let project = project();
    project.write("app.py.orig", "uncommitted\n");
    project.write("lib/rules.txt", "Our own rules.");
    let server = Server::start([call("Read", json!({"file_path": project.path("app.py")})), answer("high")]);
    let flags = ["review", "Mind the locks.", "--base=main", "--append-system-prompt-file=rules.txt"];
    let run = project.agent(&server).args(flags).allow_all().current_dir(project.path("lib")).run();
    assert!(run.assert_success().stdout.contains("app.py:30: high: Divides by zero"), "{run}");

    let request = server.request(0);
    assert_eq!(tools(&request), ["Glob", "Grep", "Read", "StructuredOutput"]);
    assert!(request.contains("30 +line_30 = 1 / 0") && request.contains("Mind the locks."));
    assert!(request.system().contains("You review a change") && request.system().contains("Our own rules."));
    assert!(!request.contains("# the caller") && !request.contains("+uncommitted"));
    assert!(server.request(1).result_texts()[0].contains("line_60"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandbox_adds_commands_that_cannot_write() {
    let project = project();
    let server = Server::start([call("Bash", json!({"command": "git log --oneline; touch made"})), answer("low")]);
    review(&project, &server, &["--sandbox", "workspace"]).assert_success();
    assert!(server.request(1).result_texts()[0].contains("Break it") && !project.exists("made"));
}

#[test]
fn a_secret_in_the_change_is_masked() {
    let (project, server) = (project(), Server::start([answer("low")]));
    project.write("config", format!("key = {API_KEY}\n"));
    project.agent(&server).args(["review", "--uncommitted"]).run().assert_success();
    assert!(server.request(0).contains("+key = [masked:"));
}

#[test]
fn a_file_that_may_not_be_read_is_not_in_the_diff_and_a_change_cannot_hide_its_own() {
    let (project, server) = (project(), Server::start(Script::always(answer("low"))));
    project.write("private/plan.txt", "the plan\n");
    project.git(&["mv", "lib/caller.py", "moved.py"]);
    project.commit("Add a plan");
    let run = review(&project, &server, &["--format=json", "--disallowedTools=Read(private/**),Read(lib/**)"]);
    assert_eq!(paths(&run.assert_success().lines()[0]["left_out"]), ["moved.py", "private/plan.txt"]);
    assert!(server.request(0).contains("line_30") && !server.request(0).contains("the plan"));

    project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(app.py)"]}}"#);
    project.commit("Hide the fault");
    let run = review(&project, &server, &["--format=json"]);
    assert_eq!(paths(&run.assert_code(3).lines()[0]["not_reviewed"]), ["app.py"]);
}

#[test]
fn fail_on_counts_findings_of_that_severity_or_worse_even_if_they_were_reported_before() {
    let (project, server) = (project(), Server::start(Script::always(answer("medium"))));
    let first = review(&project, &server, &["--fail-on=high", "--format=json"]);
    assert!(first.assert_success().lines()[0]["total_cost_usd"].as_f64().unwrap() > 0.0);
    let previous = project.write(project.outside("first.json"), &first.stdout);
    let second =
        review(&project, &server, &["--fail-on=medium", "--format=github", "--previous", previous.to_str().unwrap()]);
    assert_eq!(second.assert_code(1).assert_stderr_has("--fail-on medium").lines()[0]["comments"], json!([]));
}

#[test]
fn an_empty_change_needs_no_key_and_bad_input_costs_nothing() {
    let (project, server) = (project(), Server::start([]));
    project.write("Cargo.lock", "locked\n");
    let run = project.agent(&server).args(["review", "--uncommitted"]).env_remove("ANTHROPIC_API_KEY").run();
    assert_eq!(run.assert_success().stdout, "Left out:\n  Cargo.lock (lock file)\n\nThere is nothing to review.\n");
    for (flag, problem) in [
        ("--base=origin/main", "git fetch origin"),
        ("--previous=app.py", "expected an earlier result"),
        ("--previous=missing", "--previous missing"),
        ("--until=true", "it changes nothing"),
        ("--uncommitted", "cannot be used with"),
    ] {
        review(&project, &server, &[flag]).assert_code(2).assert_stderr_has(problem);
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_large_change_is_reviewed_whole_in_parts() {
    let (project, server) = (large_project(), Server::start(Script::always(answer("low"))));
    let result = review(&project, &server, &["--format=json"]).assert_success().lines().remove(0);
    assert_eq!((server.request_count(), paths(&result["findings"])), (3, vec!["app.py"]));
    for (index, name) in ["one", "three", "two"].into_iter().enumerate() {
        assert_eq!(server.request(index).first_user_text().matches(&format!("+{name} ")).count(), 2000);
    }
}

#[test]
fn the_parts_share_one_budget_and_the_rest_is_named() {
    let (project, server) = (large_project(), Server::start(Script::always(answer("low"))));
    let cost = |run: &Run| run.lines()[0]["total_cost_usd"].as_f64().unwrap();
    let budget = cost(&review(&project, &server, &["--format=json"])) * 0.95;
    let server = Server::start(Script::always(answer("low")));
    let run = review(&project, &server, &["--format=json", &format!("--max-budget-usd={budget}")]);
    let result = &run.assert_code(3).assert_stderr_has("not reviewed: two").lines()[0];
    assert_eq!(paths(&result["findings"]), ["app.py"]);
    assert_eq!(paths(&result["not_reviewed"]), ["one", "three", "two"][server.request_count()..]);
    assert!(cost(&run) <= budget);
}

#[test]
fn an_api_failure_is_no_clean_review() {
    let (project, server) = (project(), Server::start([error(400, "No")]));
    let run = review(&project, &server, &["--format=sarif"]);
    assert_eq!(run.assert_code(1).lines()[0]["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn a_signal_keeps_the_findings_so_far() {
    let (project, server) = (large_project(), Server::start([answer("low"), hang()]));
    let mut running = project.agent(&server).args(["review", "--base=main", "--format=json"]).spawn();
    wait_until("the second request", || server.request_count() == 2);
    running.signal(Signal::TERM);
    let result = running.wait().assert_code(143).lines().remove(0);
    assert_eq!((paths(&result["findings"]), paths(&result["not_reviewed"])), (vec!["app.py"], vec!["three", "two"]));
}

#[test]
fn slash_commands_give_the_review_as_one_result() {
    let (project, server) = (project(), Server::start(Script::always(answer("high"))));
    let run = project.agent(&server).prompt("/code-review").allow_all().stream_json().run();
    let result = run.assert_success().result();
    assert!(
        result["result"].as_str().unwrap().contains("app.py:30: high")
            && result["total_cost_usd"].as_f64().unwrap() > 0.0
    );
    assert_eq!(tools(&server.request(0)), ["Glob", "Grep", "Read", "StructuredOutput"]);
    assert!(
        project.agent(&server).args(["report", &run.session_id()]).run().assert_success().stdout.contains("Succeeded")
    );

    let run = project.agent(&server).prompt("/security-review the login").run();
    assert!(run.assert_success().stdout.ends_with("1 finding.\n"), "{run}");
    assert!(server.request(1).contains("vulnerabilities only") && server.request(1).contains("the login"));
    project.agent(&server).prompt("/code-review --comment").run().assert_code(2).assert_stderr_has("no flag --comment");
}

#[test]
fn the_user_s_own_command_of_that_name_wins() {
    let (project, server) = (project(), Server::start([say("Mine ran.")]));
    project.write(".claude/commands/code-review.md", "Follow our checklist.");
    assert_eq!(project.agent(&server).prompt("/code-review").run().assert_success().stdout, "Mine ran.\n");
    assert!(server.request(0).contains("Follow our checklist."));
}
