use agent_testkit::{Fault, Script, Server, hang, say};

use crate::{long_runs::job::*, support::Project};

#[test]
fn the_time_limit_ends_any_wait_and_the_session_goes_on() {
    for wait in [hang(), say("Half").fail(Fault::Stall), bash("sleep 600")] {
        let project = Project::new();
        let run = agent(&project, &Server::start(wait), TASK).args(["--session=job", "--timeout=2s"]).run();
        assert_ends(&run, 3, "timeout");
        agent(&project, &Server::start(say("Done.")), "Go on.").arg("--session=job").run().assert_success();
    }
}

#[test]
fn the_limit_on_turns_leaves_a_session_that_goes_on() {
    let (project, server) = (Project::new(), Server::start(steps(3, 9)));
    let run = || agent(&project, &server, TASK).args(["--session=job", "--max-turns=2"]).run();
    let first = run();
    assert_ends(&first, 3, "max_turns");
    assert_eq!(first.result()["num_turns"], 2);
    run().assert_success();
    assert!(server.request(2).extends(&server.request(1)));
}

#[test]
fn the_task_budget_tells_the_server_what_a_compaction_has_hidden() {
    let (run, server) = play(with_summaries(steps(7, 5_000)), &["--task-budget=200000", "--context-window=40000"]);
    let hidden = |line: &serde_json::Value| {
        let size = |key| line["compact_metadata"][key].as_u64().unwrap();
        size("pre_tokens") - size("post_tokens")
    };
    let hidden: u64 = run.assert_success().system("compact_boundary").iter().map(hidden).sum();
    let (first, last) = (server.request(0), server.last_request());
    let [first, last] = [&first, &last].map(|request| &request.json()["output_config"]["task_budget"]);
    assert!(first["total"] == 200_000 && first["remaining"].is_null(), "{first}");
    assert!(hidden > 0 && last["remaining"] == 200_000 - hidden, "{last}");
}

#[test]
fn the_token_budget_sends_the_model_on_while_it_has_something_to_add() {
    for (tokens_a_reply, continuations) in [(9_000, 0), (3_000, 2), (100, 3)] {
        let (run, _) = play(Script::always(say("Done.").output_tokens(tokens_a_reply)), &["--token-budget=10000"]);
        assert_eq!(reasons(run.assert_success()), vec!["token_budget_continuation"; continuations]);
    }
}

#[test]
fn a_cycle_of_calls_is_warned_at_three_laps_and_stopped_at_ten() {
    for length in [1, 2] {
        let (run, server) = play((0..).map(move |step| bash(format!("echo {}", step % length))), &[]);
        assert_ends(&run, 1, "runaway_loop");
        let warned = server.requests().iter().position(|request| request.contains("three times"));
        assert_eq!((warned, server.request_count()), (Some(3 * length), 10 * length));
    }
}

#[test]
fn a_cycle_is_seen_although_each_result_is_saved_under_another_name() {
    assert_ends(&play(Script::always(bash(printing(0, 9_000))), &["--context=full"]).0, 1, "runaway_loop");
}

#[test]
fn polling_whose_result_changes_is_left_alone() {
    let (run, server) = play(std::iter::repeat_n(bash("echo >> log; wc -l log"), 12).chain([say("Done.")]), &[]);
    run.assert_success();
    assert!(!server.last_request().contains("three times"));
}
