use agent_core::Tokens;
use agent_testkit::{Fault, Server, call, say, think};
use serde_json::json;

use crate::{main_job::bash, support::Project};

#[test]
fn a_failing_test_is_found_mended_and_run_again() {
    let project = Project::new();
    let source = project.write("src/add.sh", "add() { echo $(($1 - $2)); }\n");
    project.write_script("test.sh", ". src/add.sh; [ $(add 2 2) = 4 ] && echo PASSED || { echo FAILED; exit 1; }");
    project.write("CLAUDE.md", "Note each fix in NEWS.");
    project.commit("Add a sum");
    let server = Server::start([
        think("First see it fail.").call("Bash", json!({"command": "./test.sh"})),
        call("Glob", json!({"pattern": "src/*.sh"})).call("Grep", json!({"pattern": r"add\(\)"})),
        think("").call("Read", json!({"file_path": source})),
        call("Edit", json!({"file_path": source, "old_string": "$1 - $2", "new_string": "$1 + $2"}))
            .call("Write", json!({"file_path": project.path("NEWS"), "content": "Sums add.\n"}))
            .call("Bash", json!({"command": "./test.sh"})),
        say("Mended."),
    ]);
    let rules = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash(./test.sh)"];
    let run = project.agent(&server).prompt("Fix the test").json().args(rules).run();

    let (result, requests) = (run.assert_success().result(), server.requests());
    assert_eq!((&result["result"], &result["num_turns"], &*run.stderr), (&json!("Mended."), &json!(5), ""));
    assert!(requests[0].contains("Add a sum") && requests[0].first_user_text().contains("Note each fix"));
    assert!(requests[1].tool_results()[0].is_error && requests[1].result_texts()[0].contains("FAILED"));
    assert!(requests[2].result_texts().iter().all(|found| found.contains("src/add.sh")));
    assert!(requests[4].result_texts()[2].contains("PASSED"));
    assert_eq!(project.git(&["status", "--short"]), " M src/add.sh\n?? NEWS\n");

    for pair in requests.windows(2) {
        assert!(pair[1].extends(&pair[0]));
        assert_eq!(pair[1].usage().cache_read, pair[0].usage().prompt());
    }
    assert_eq!(result["usage"]["cache_read_input_tokens"], server.usage().cache_read);
}

#[test]
fn every_call_gets_one_result_in_order() {
    let project = Project::new();
    let calls = (say("Four calls").call_with_id("a", "NoSuchTool", json!({})))
        .call_with_id("b", "Read", json!({"wrong": 1}))
        .call_with_id("c", "Bash", json!({"command": "echo fine"}))
        .call_raw("Write", r#"{"file_path": "x", "content": "cut"#);
    let server = Server::start([calls, say("Done")]);
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    let results = server.request(1).tool_results();
    assert_eq!(results.iter().map(|result| result.is_error).collect::<Vec<_>>(), [true, true, false, true]);
    assert_eq!(results[..3].iter().map(|result| &*result.tool_use_id).collect::<String>(), "abc");
    assert!(!project.exists("x"));
}

#[test]
fn each_token_class_has_its_own_price() {
    let tokens = Tokens::new(1_000, 100).with_cache_read(5_000).with_cache_writes(200, 300);
    let server = Server::start(say("Done").usage(tokens));
    let run = Project::new().agent(&server).prompt("Go").json().run();
    // Opus, in dollars for a million: 4, 20, 0.2, 5 and 8.
    assert_eq!(run.assert_success().result()["total_cost_usd"], 0.0104);
}

#[test]
fn the_total_is_the_sum_of_all_attempts_failed_ones_too() {
    let server = Server::start([say("Half").fail(Fault::Eof), bash("true"), say("Done")]);
    let run = Project::new().agent(&server).prompt("Go").allow_all().stream_json().run();
    let costs: Vec<_> = run.system("request_cost").iter().map(|line| line["cost_usd"].as_f64().unwrap()).collect();
    assert!(costs.len() == 3 && costs.iter().all(|cost| *cost > 0.0), "{run}");
    let total = run.assert_success().result()["total_cost_usd"].as_f64().unwrap();
    assert!((costs.iter().sum::<f64>() - total).abs() < 1e-9, "{run}");
}

#[test]
fn an_unknown_price_is_unknown_and_cannot_be_capped() {
    let (project, server) = (Project::new(), Server::start(say("Done")));
    let agent = || project.agent(&server).prompt("Go").args(["--model", "brand-new"]).json();
    agent().args(["--max-budget-usd", "1"]).run().assert_code(2).assert_stderr_has("--model-price");
    assert_eq!(agent().run().assert_success().result().get("total_cost_usd"), Some(&json!(null)));
}
