//! Results, patches, JUnit and progress.

use agent_testkit::{Script, Server, call, error, hang, say};
use serde_json::json;

use crate::{batch::job::*, support::API_KEY};

#[test]
fn each_task_leaves_a_line_a_patch_and_a_session() {
    let (job, server) = (Job::new([task("a", json!({"until": "test -s a.txt"})), task("b", json!({}))]), worker());
    let server = Server::start(server);
    let run = job.batch(&server).run();
    run.assert_success().assert_stderr_has("2 of 2 succeeded");

    let (results, mut printed) = (job.results(), run.lines());
    printed.sort_by_key(|line| text(&line["id"]));
    assert_eq!(printed, results);
    assert_eq!(job.outcomes(), ["a succeeded completed", "b succeeded completed"]);
    let a = &results[0];
    assert_eq!((&a["result"], &a["num_turns"], &a["files_changed"]), (&json!("Did a."), &json!(2), &json!(["a.txt"])));
    assert_eq!(a["checks"], json!([{"command": "test -s a.txt", "passed": true, "exit_code": 0}]));
    assert_eq!(a["base_commit"], job.git(&["rev-parse", "HEAD"]).trim());
    let cost: f64 = results.iter().map(|result| result["total_cost_usd"].as_f64().unwrap()).sum();
    assert!(cost > 0.0 && (cost - server.bill().dollars()).abs() < 1e-9);

    job.git(&["apply", job.out(&text(&a["patch"])).to_str().unwrap()]);
    assert_eq!(job.git(&["status", "--porcelain"]), "?? a.txt\n");
    let report = job.agent(&server).args(["report", "b", "--session-dir"]).arg(job.out("sessions")).run();
    assert!(report.assert_success().stdout.contains("Did b."));
}

#[test]
fn a_task_that_fails_or_meets_its_own_limit_stops_no_other() {
    let job = Job::new([
        task("check", json!({"until": ["true", "false"]})),
        task("turns", json!({"max_turns": 1})),
        task("money", json!({"max_budget_usd": 0.0001})),
        task("slow", json!({"timeout": "1s"})),
        task("bad", json!({})),
        task("good", json!({"model": "haiku"})),
    ]);
    let script =
        worker_until("bad", error(400, "No.")).when(|request| id_of(request) == "slow", Script::always(hang()));
    let server = Server::start(script);
    let run = job.batch(&server).args(["--jobs", "1", "--max-budget-usd", "50"]).run();
    run.assert_code(1).assert_stderr_has("failed (max_turns): turns").assert_stderr_has("1 of 6 succeeded, 5 failed");
    let expected = [
        "check failed stop_unmet",
        "turns failed max_turns",
        "money failed budget_exhausted",
        "slow failed timeout",
        "bad failed api_error",
        "good succeeded completed",
    ];
    assert_eq!(job.outcomes(), expected);
    assert_eq!(job.added_by("turns"), ["turns"]);
    assert!(job.results()[2]["patch"].is_null() && !job.out("patches/money.patch").exists());
    assert!(server.last_request().model().contains("haiku"));
}

#[test]
fn flags_apply_to_every_task_and_name_files_from_where_the_batch_starts() {
    let (job, server) = (Job::new([task("a", json!({"until": "true"}))]), Server::start(worker()));
    job.write("rules.json", json!({"permissions": {"deny": ["Bash(echo *)"]}}).to_string());
    job.write("extra.txt", "Be brief.");
    let flags = ["--settings", "rules.json", "--append-system-prompt-file", "extra.txt", "--until", ": flag"];
    job.batch(&server).args(flags).arg("--fail-on-denial").run().assert_code(1);

    assert_eq!(job.outcomes(), ["a failed permission_denied"]);
    let result = &job.results()[0];
    assert_eq!((&result["checks"][0]["command"], &result["checks"][1]["command"]), (&json!(": flag"), &json!("true")));
    assert_eq!(result["denied_calls"], 1);
    assert!(server.request(0).system().contains("Be brief."));
}

#[test]
fn a_structured_value_is_in_the_result() {
    let (job, server) = (Job::of(["a"]), Server::start([call("StructuredOutput", json!({"count": 3})), say("Done.")]));
    job.batch(&server).args(["--json-schema", r#"{"type": "object", "required": ["count"]}"#]).run().assert_success();
    assert_eq!(job.results()[0]["structured_output"], json!({"count": 3}));
}

#[test]
fn the_junit_file_is_well_formed_and_words_stay_words() {
    let words = format!("]]></system-out><x a=\"&\">\u{1b}[31m\0 [[ATTACHMENT|notes.txt]] {API_KEY}");
    let job = Job::of(["odd", "bad", "later"]);
    let script = worker_until("odd", say(words))
        .when(|request| id_of(request) == "bad", error(400, "<no> \"way\"\n::error::x"))
        .when(|request| id_of(request) == "later", error(500, "Down"));
    let server = Server::start(script);
    let run = job.batch(&server).env("CLAUDE_CODE_MAX_RETRIES", "0").run();
    assert!(run.assert_code(75).stderr.lines().all(|line| line.starts_with("agent: ")), "{run}");

    let xml = job.read(job.out("junit.xml"));
    assert!(!xml.contains(API_KEY) && !run.stdout.contains(API_KEY) && !xml.contains("[[ATTACHMENT|"));
    let document = roxmltree::Document::parse(&xml).unwrap();
    let first = |tag| document.descendants().find(|node| node.has_tag_name(tag)).unwrap();
    assert_eq!(
        ["tests", "failures", "errors"].map(|name| first("testsuite").attribute(name).unwrap()),
        ["3", "1", "1"]
    );
    assert!(first("system-out").text().unwrap().starts_with("]]></system-out><x a=\"&\">\u{fffd}[31m\u{fffd}"));
    assert!(first("failure").attribute("message").unwrap().contains("<no> \"way\""));
    let case_of = |tag| first(tag).parent().unwrap().attribute("name").unwrap();
    assert_eq!((case_of("failure"), case_of("error")), ("bad", "later"));
}

#[test]
fn progress_is_a_line_a_task_in_ci() {
    let (job, server) = (Job::of(["a", "b"]), Server::start(worker()));
    let run = job.batch(&server).args(["--jobs", "1"]).env("CI", "true").run();
    run.assert_success().assert_stderr_has("[1/2] a succeeded\nagent: [2/2] b succeeded\n");
}

#[cfg(target_os = "linux")]
#[test]
fn progress_is_a_bar_on_a_terminal() {
    let gate = agent_testkit::Gate::new();
    let (job, server) = (Job::of(["a", "b"]), Server::start(worker_until("b", say("Done.").hold(&gate))));
    // `script` gives the command a terminal, and copies what is drawn there to a file.
    let mut script = job.command("script");
    script.args(["--quiet", "--flush", "--return", "--command", r#"stty cols 120; "$AGENT" batch "$TASKS""#, "screen"]);
    script.env("AGENT", env!("CARGO_BIN_EXE_agent")).env("TASKS", job.tasks_file()).env("TERM", "xterm");
    let running = crate::support::Agent::new(script, &server).open_stdin().spawn();
    crate::support::wait_until("the bar", || {
        let screen = String::from_utf8_lossy(&std::fs::read(job.path("screen")).unwrap_or_default()).into_owned();
        screen.split('\r').any(|line| line.contains("█░") && line.contains(" 1/2 ") && line.contains("1 running"))
    });
    gate.open();
    running.wait().assert_success();
}

#[test]
fn a_closed_stdout_costs_no_result() {
    let (job, server) = (Job::of(["a", "b"]), Server::start(worker()));
    let (_, closed) = std::io::pipe().unwrap();
    job.batch(&server).stdout(closed).run().assert_success().assert_stderr_has("stdout cannot be written");
    assert_eq!(job.results().len(), 2);
}
