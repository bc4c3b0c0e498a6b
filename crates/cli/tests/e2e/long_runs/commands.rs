use agent_testkit::{Script, Server, call, error, say};
use serde_json::json;

use crate::{long_runs::job::*, support::Project};

fn answer(project: &Project, server: &Server, command: &str) -> String {
    let run = agent(project, server, command).arg("--continue").run();
    run.assert_success().result()["result"].as_str().unwrap().to_owned()
}

#[test]
fn compact_summarises_with_the_focus_and_the_next_run_starts_from_that() {
    let (project, server) = (Project::new(), Server::start(with_summaries(steps(14, 500).chain([say("Again.")]))));
    agent(&project, &server, TASK).run().assert_success();
    let before = server.last_request();

    let run = agent(&project, &server, "/compact the flaky test").arg("--continue").run();
    assert_eq!(run.assert_success().system("compact_boundary")[0]["compact_metadata"]["trigger"], "manual");
    assert_eq!(run.system("status")[0]["status"], "compacting");
    assert!(server.last_request().extends(&before) && server.last_request().contains("the flaky test"));

    assert_eq!(answer(&project, &server, "More."), "Again.");
    let after = server.last_request();
    assert!(after.contains(SUMMARY) && after.contains(TASK) && !after.contains("step 000 line 00020"));
}

#[test]
fn compact_changes_nothing_when_no_summary_comes() {
    let script = Script::new(steps(2, 500).chain([say("Again.")])).when(asks_for_summary, error(400, "Not today"));
    let (project, server) = (Project::new(), Server::start(script));
    agent(&project, &server, TASK).run().assert_success();
    assert_ends(&agent(&project, &server, "/compact").arg("--continue").run(), 1, "api_error");
    answer(&project, &server, "More.");
    assert!(server.last_request().extends(&server.request(2)));
}

#[test]
fn compact_rescues_a_history_that_is_too_large_to_summarise() {
    let project = Project::new();
    agent(&project, &Server::start(steps(8, 6_000)), TASK).run().assert_success();
    let server = Server::builder().window(30_000).start(with_summaries(say("Again.")));
    let run = |prompt| agent(&project, &server, prompt).args(["--continue", "--context-window=30000"]).run();
    assert_eq!(run("/compact").assert_success().system("compact_boundary").len(), 1);
    run("More.").assert_success();
}

#[test]
fn cost_and_context_describe_the_resumed_session_and_send_nothing() {
    let write = call("Write", json!({"file_path": "a.txt", "content": "one\ntwo\n"}));
    let (project, server) = (Project::new(), Server::start([write, say("Done.")]));
    agent(&project, &server, TASK).run().assert_success();

    let cost = answer(&project, &server, "/cost");
    for part in [&format!("Total cost: {}", server.bill()), "2 added, 0 removed", "\nclaude-opus-5-6: "] {
        assert!(cost.contains(part), "{part} is missing from {cost}");
    }
    let (context, usage) = (answer(&project, &server, "/context"), server.last_request().usage());
    let tokens: u64 = context.split_once("about ").unwrap().1.split_once(" of 1000000 ").unwrap().0.parse().unwrap();
    // Each resume adds a short note about the run's situation.
    assert!((0..200).contains(&(tokens - usage.prompt() - usage.output)), "{context}");
    assert_eq!(server.request_count(), 2);
}

#[test]
fn clear_starts_a_new_session_that_continue_finds_and_leaves_the_old_one() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Noted."))));
    let first = agent(&project, &server, TASK).run().session_id();
    let cleared = agent(&project, &server, "/clear").arg("--continue").run().assert_success().session_id();
    let next = agent(&project, &server, "Something else.").arg("--continue").run();
    assert!(cleared != first && next.assert_success().session_id() == cleared);
    assert!(!server.last_request().contains(TASK));
    assert_eq!(cost(&next), server.last_request().bill().dollars());

    agent(&project, &server, "Back.").args(["--resume", &first]).run().assert_success();
    assert!(server.last_request().extends(&server.request(0)));
}
