use agent_core::Tokens;
use agent_testkit::{Answer, Fault, Gate, Received, Script, Server, error, hang, say};
use serde_json::json;

use crate::{long_runs::job::*, support::Project};

const SUBTASK: &str = "Survey the tests.";

fn is_subagent(request: &Received) -> bool {
    request.first_user_text().contains(SUBTASK)
}

fn delegate(reply: Answer, in_background: bool) -> Answer {
    reply.call("Agent", json!({"description": "Survey", "prompt": SUBTASK, "run_in_background": in_background}))
}

/// Work that never ends, at so many output tokens a reply.
fn endless(tokens: u64) -> impl Iterator<Item = Answer> + Send {
    (0..).map(move |step| bash(format!("echo {step}")).output_tokens(tokens))
}

#[track_caller]
fn assert_stops_within(limit: f64, script: impl Into<Script>, flags: &[&str]) -> Server {
    let (run, server) = play(script, &[&["--max-budget-usd", &limit.to_string()], flags].concat());
    assert_ends(&run, 3, "budget_exhausted");
    assert_eq!(run.result()["subtype"], "error_max_budget_usd");
    let (billed, reported) = (server.bill().dollars(), cost(&run));
    assert!(limit / 2.0 < reported && billed <= reported && reported <= limit, "billed {billed}, reported {reported}");
    let events: f64 = run.system("request_cost").iter().map(|line| line["cost_usd"].as_f64().unwrap()).sum();
    assert!((events - reported).abs() < 1e-9, "the events add up to {events}, not {reported}");
    server.assert_none_rejected();
    server
}

#[test]
fn a_reply_is_capped_to_what_is_left() {
    let server = assert_stops_within(0.10, say("A long essay.").output_tokens(25_000), &[]);
    assert!(server.request_count() == 1 && server.request(0).max_tokens() < 5_000);
}

#[test]
fn broken_attempts_count() {
    let broken = say("Half").output_tokens(200).fail(Fault::Eof);
    let server = assert_stops_within(0.30, endless(500).flat_map(move |step| [broken.clone(), step]), &[]);
    assert!(server.request_count() > 4);
}

#[test]
fn parallel_subagents_draw_on_the_same_money() {
    let three = (0..3).fold(say("Splitting up."), |reply, _| delegate(reply, false));
    let script = Script::new([three].into_iter().chain(endless(2_000))).when(is_subagent, endless(2_000));
    assert!(
        assert_stops_within(0.60, script, &[]).requests().iter().filter(|request| is_subagent(request)).count() > 3
    );
}

#[test]
fn summaries_count() {
    let script = Script::new(steps(99, 5_000)).when(asks_for_summary, say("On and on.").output_tokens(30_000));
    let server = assert_stops_within(0.60, script, &["--context-window", "40000"]);
    assert!(server.requests().into_iter().find(asks_for_summary).unwrap().max_tokens() < 30_000);
}

#[test]
fn a_resumed_run_has_a_new_budget_and_the_old_total() {
    let (project, server) = (Project::new(), Server::start(endless(2_000).take(7).chain([say("Done.")])));
    let run = || agent(&project, &server, TASK).args(["--session=job", "--max-budget-usd=0.22"]).run();
    assert_ends(&run(), 3, "budget_exhausted");
    let resumed = run();
    assert_eq!(cost(resumed.assert_success()), server.bill().dollars());
    assert!(cost(&resumed) > 0.22);
}

#[test]
fn a_turn_that_fails_ends_its_background_subagents_and_counts_them() {
    for (ending, flags, code) in [(error(400, "No"), [].as_slice(), 1), (bash("true"), &["--max-turns=2"], 3)] {
        let gate = Gate::new();
        let script = Script::new([delegate(say("Go."), true), ending.hold(&gate)]).when(is_subagent, hang());
        let (project, server) = (Project::new(), Server::start(script));
        let running = agent(&project, &server, TASK).args(flags).spawn();
        server.wait_for_request(2);
        gate.open();
        let run = running.wait();
        assert_eq!(run.assert_code(code).system("task_notification")[0]["status"], "stopped");
        assert!(cost(&run) > server.bill().dollars(), "the request that was cut off has a price");
        assert_eq!(sessions(&project)[0]["total_cost_usd"], cost(&run));
    }
}

#[test]
fn each_class_of_token_has_the_rate_of_the_model_that_served_it() {
    let usage = Tokens::new(1_000, 100).with_cache_read(10_000).with_cache_writes(2_000, 3_000).with_web_searches(1);
    let script = [bash("true").usage(usage), error(404, "model: gone"), say("Done.").usage(usage)];
    let (run, _) = play(script, &["--fallback-model", "sonnet"]);
    let models = &run.assert_success().result()["modelUsage"];
    assert_eq!([&models["claude-opus-5-6"]["costUSD"], &models["claude-sonnet-5-6"]["costUSD"]], [0.052, 0.031]);
    assert_eq!(cost(&run), 0.083);
}

#[test]
fn an_unknown_price_is_not_guessed_and_a_budget_needs_one() {
    let script = || say("Done.").usage(Tokens::new(1_000, 100));
    assert!(play(script(), &["--model=homemade"]).0.assert_success().result()["total_cost_usd"].is_null());
    let (run, server) = play(script(), &["--model=homemade", "--max-budget-usd=1"]);
    run.assert_code(2).assert_stderr_has("--model-price");
    assert_eq!(server.request_count(), 0);
    let (run, _) = play(script(), &["--model=homemade", "--max-budget-usd=1", "--model-price=2,10"]);
    assert_eq!(cost(run.assert_success()), 0.003);
}
