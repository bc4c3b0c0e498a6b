use agent_core::StopReason;
use agent_testkit::{Answer, Received, Script, Server, call, error, say};
use serde_json::json;

use crate::{long_runs::job::*, support::Project};

const RULE: &str = "Every commit message is in Latin.";
const SMALL_WINDOW: [&str; 2] = ["--context-window", "40000"];

fn small_server(script: impl Into<Script>) -> Server {
    Server::builder().window(40_000).start(script)
}

fn rounds(server: &Server) -> Vec<Received> {
    server.requests().into_iter().filter(|request| !asks_for_summary(request)).collect()
}

/// The rounds that do not begin with the one before, each after that one.
fn rewrites(rounds: &[Received]) -> Vec<&[Received]> {
    rounds.windows(2).filter(|pair| !pair[1].extends(&pair[0])).collect()
}

#[test]
fn pressure_keeps_the_task_the_rules_the_changed_files_and_the_task_list() {
    let project = Project::new();
    project.write("CLAUDE.md", RULE);
    let todo = json!({"content": "Port the lexer", "status": "in_progress", "activeForm": "Porting"});
    let opening = [
        call("Write", json!({"file_path": "lexer.rs", "content": "fn lex() {}\n"})),
        call("TodoWrite", json!({"todos": [todo]})),
    ];
    let server = small_server(with_summaries(opening.into_iter().chain(steps(45, 1_000)).chain([say("Again.")])));
    let run = agent(&project, &server, TASK).args(SMALL_WINDOW).run();
    let boundaries = run.assert_success().system("compact_boundary");
    agent(&project, &server, "More.").args(SMALL_WINDOW).arg("--continue").run().assert_success();

    let rounds = rounds(&server);
    assert!(rounds.iter().all(|request| request.contains(TASK) && request.contains(RULE)));
    assert!(boundaries.len() >= 2 && boundaries.len() == rewrites(&rounds).len(), "{boundaries:?}");
    assert!(boundaries.iter().all(|line| line["compact_metadata"]["trigger"] == "auto"));
    for pair in rewrites(&rounds) {
        let digest = pair[1].first_user_text();
        for kept in [SUMMARY, &format!("file tools:\n{}", project.path("lexer.rs").display()), "(in progress) Port"] {
            assert!(digest.contains(kept), "{kept} is missing from {digest}");
        }
        assert!(pair[1].usage().prompt() <= 18_000);
        assert_eq!(
            pair[1].all_tool_results().iter().filter(|result| result.content[0].estimated_tokens() > 900).count(),
            10
        );
    }
    for summary in server.requests().iter().filter(|request| asks_for_summary(request)) {
        assert!(summary.usage().cache_read > summary.usage().prompt() * 9 / 10, "a summary reads from the cache");
    }
}

#[test]
fn economy_waits_for_80_000_tokens_saves_money_and_can_be_turned_off() {
    let (auto, server) = play(steps(64, 2_000), &[]);
    let boundaries = auto.assert_success().system("compact_boundary");
    assert!(!boundaries.is_empty());
    assert!(boundaries.iter().all(|line| line["compact_metadata"]["pre_tokens"].as_u64().unwrap() >= 80_000));
    assert!(server.last_request().contains(TASK));

    let (full, _) = play(steps(64, 2_000), &["--context", "full"]);
    assert!(full.assert_success().system("compact_boundary").is_empty());
    assert!(cost(&auto) < cost(&full), "{} and {}", cost(&auto), cost(&full));
}

#[test]
fn what_was_removed_can_be_read_back_without_a_rule() {
    let project = Project::new();
    let server = small_server(with_summaries(steps(30, 1_000)));
    agent(&project, &server, TASK).args(SMALL_WINDOW).run().assert_success();
    let (last, wanted) = (server.last_request(), "step 000 line 00050");
    assert!(!last.contains(wanted));
    let digest = last.first_user_text();
    let (_, rest) = digest.split_once("Saved in ").unwrap();

    let server = Server::start([read(rest.lines().next().unwrap()), say("Found.")]);
    project.agent(&server).prompt("Look it up.").arg("--continue").run().assert_success();
    assert!(server.request(1).result_texts()[0].contains(wanted));
}

#[test]
fn history_shrinks_without_a_summary_that_fails_is_empty_or_is_a_call() {
    let failures =
        [error(400, "Input is too long"), Answer::new(), say("No.").stop(StopReason::Refusal), bash("touch never")];
    for failure in failures {
        let project = Project::new();
        let server = small_server(Script::new(steps(8, 5_000)).when(asks_for_summary, Script::always(failure)));
        let run = agent(&project, &server, TASK).args(SMALL_WINDOW).run();
        assert!(!run.assert_success().system("compact_boundary").is_empty() && !project.exists("never"));
        assert!(server.requests().iter().any(asks_for_summary) && server.last_request().contains(TASK));
    }
}

#[test]
fn a_batch_larger_than_the_window_is_cut_before_it_is_sent() {
    let batch =
        (0..12).fold(say("All at once."), |reply, n| reply.call("Bash", json!({"command": printing(n, 7_000)})));
    let server = small_server([batch, say("Done.")]);
    agent(&Project::new(), &server, TASK).args(SMALL_WINDOW).run().assert_success();
    let results = server.request(1).result_texts();
    assert!(results.len() == 12 && results[1..].iter().all(|text| text.contains("The whole is in")), "{results:?}");
    assert!(server.request(1).usage().prompt() - server.request(0).usage().prompt() < 10_500);
}

#[test]
fn compactions_that_bring_no_new_work_end_the_run_and_it_can_be_resumed() {
    let project = Project::new();
    let same_again = bash(format!("date +%N; {}", printing(0, 7_000)));
    let server = small_server(with_summaries(Script::always(same_again)));
    let run = agent(&project, &server, TASK).args(SMALL_WINDOW).run();
    assert_ends(&run, 3, "prompt_too_long");
    assert_eq!(run.system("compact_boundary").len(), 3);

    let server = small_server(with_summaries(say("Done.")));
    agent(&project, &server, "Stop reading.").args(SMALL_WINDOW).arg("--continue").run().assert_success();
}

#[test]
fn with_compaction_off_a_full_window_blocks_while_compact_still_has_room() {
    let (project, server) = (Project::new(), small_server(with_summaries(steps(7, 6_000))));
    let run = |prompt| {
        agent(&project, &server, prompt).args(SMALL_WINDOW).arg("--session=job").env("DISABLE_AUTO_COMPACT", "1").run()
    };
    assert_ends(&run(TASK), 3, "blocking_limit");
    assert_eq!(run("/compact").assert_success().system("compact_boundary").len(), 1);
    assert_eq!(run("Go on.").assert_success().result()["result"], "Done.");
}

#[test]
fn a_prompt_that_cannot_fit_is_never_sent() {
    let (project, server) = (Project::new(), small_server([]));
    let run = agent(&project, &server, "Sum this up.").args(SMALL_WINDOW).stdin("word ".repeat(40_000)).run();
    assert_ends(&run, 3, "prompt_too_long");
    assert_eq!(server.request_count(), 0);
}
