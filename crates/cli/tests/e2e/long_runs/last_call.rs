//! A run that reaches a limit still reports.

use agent_testkit::{Answer, Fault, Received, Script, Server, call, say};
use serde_json::json;

use crate::{long_runs::job::*, support::Project};

const SUBTASK: &str = "Survey the tests.";

fn is_last(request: &Received) -> bool {
    request.last_user_text().contains("call GiveUp with a report")
}

fn report(text: &str) -> Answer {
    call("GiveUp", json!({"reason": text})).output_tokens(600)
}

/// Endless work whose replies, and results, take about so many tokens.
fn work(output: u64, results: usize) -> Script {
    Script::from_fn(move |request| bash(printing(request.index(), results)).output_tokens(output))
}

#[test]
fn money_is_kept_for_a_report_however_it_is_spent() {
    for (budget, output, results) in [(0.3, 100, 2_500), (0.3, 3_000, 10), (0.3, 30_000, 10), (0.15, 50, 8_000)] {
        let script = work(output, results).when(is_last, report("Found two bugs."));
        let script = script.when(|request| request.index() == 0, bash("true"));
        let (run, server) = play(script, &[&format!("--max-budget-usd={budget}")]);
        assert_ends(&run, 3, "budget_exhausted");
        assert_eq!(run.result()["last_text"], "Found two bugs.", "{output} {results}");
        assert!(server.bill().dollars() <= budget && cost(&run) > budget / 3.0, "{}", cost(&run));
    }
}

#[test]
fn subagents_leave_money_for_their_parents_report() {
    let is_subagent = |request: &Received| request.first_user_text().contains(SUBTASK);
    let delegate = call("Agent", json!({"description": "Survey", "prompt": SUBTASK}));
    for (subagent, heard) in
        [(work(1_500, 10).when(is_last, report("One bug.")), "One bug."), (work(1_500, 10), "budget")]
    {
        let script = Script::new([delegate.clone(), say("The review.").output_tokens(800)]).when(is_subagent, subagent);
        let (run, server) = play(script, &["--max-budget-usd=0.4"]);
        assert_eq!(run.assert_success().result()["result"], "The review.");
        assert!(server.last_request().result_texts()[0].contains(heard));
    }
}

#[test]
fn a_command_is_stopped_in_time_for_a_report() {
    let server = Server::start([bash("echo started; sleep 600"), report("The build hangs.")]);
    let run = Project::new().agent(&server).prompt(TASK).allow_all().arg("--timeout=20s").run();
    assert_eq!(run.assert_code(3).assert_stderr_has("time limit").stdout, "The build hangs.\n");
    assert!(is_last(&server.request(1)) && server.request(1).result_texts()[0].contains("started"));
}

#[test]
fn finishing_in_the_last_call_still_needs_the_checks() {
    for (check, code) in [("true", 0), ("false", 3)] {
        let (run, server) = play([bash("true"), say("Done.")], &["--max-turns=2", "--until", check]);
        run.assert_code(code);
        assert!(is_last(&server.request(1)));
    }
}

#[test]
fn a_timeout_in_mid_reply_keeps_the_text_and_marks_the_cost() {
    let (project, server) = (Project::new(), Server::start([say("Half a review").fail(Fault::Stall), say("Done.")]));
    let run = agent(&project, &server, TASK).args(["--session=job", "--timeout=6s"]).run();
    assert_ends(&run, 3, "timeout");
    assert!(run.result()["last_text"] == "Half a review" && run.result()["cost_estimated"] == true, "{run}");

    let resumed = agent(&project, &server, "Go on.").arg("--session=job").run();
    assert_eq!(resumed.assert_success().result()["cost_estimated"], true);
    assert!(server.request(1).contains("Half a review"));
    assert!(project.agent(&server).args(["report", "job"]).run().stdout.contains("partly estimated"));
    assert!(play(say("Done."), &[]).0.result().get("cost_estimated").is_none());
}
