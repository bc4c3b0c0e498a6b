//! One budget for all tasks and all runs.

use agent_testkit::{Gate, Script, Server, say};
use serde_json::json;

use crate::{batch::job::*, support::Signal};

/// Each task costs a little over $0.20.
fn dear() -> Script {
    Script::always(say("Done.").output_tokens(10_000))
}

#[test]
fn the_budget_bounds_all_tasks_and_all_runs_until_it_is_raised() {
    let tasks = (0..8).map(|number| task(&number.to_string(), json!({"max_budget_usd": 5})));
    let (job, server) = (Job::new(tasks), Server::start(dear()));
    job.batch(&server).args(["--max-budget-usd", "1"]).run().assert_code(3);
    job.batch(&server).args(["--max-budget-usd", "1"]).run().assert_code(3);
    assert!((0.8..=1.0).contains(&server.bill().dollars()), "{}", server.bill());
    let count = |ending| job.outcomes().iter().filter(|outcome| outcome.ends_with(ending)).count();
    assert_eq!((count("succeeded completed"), count("unfinished batch_budget_exhausted")), (4, 4));

    job.batch(&server).args(["--max-budget-usd", "2.50"]).run().assert_success();
    assert!(server.bill().dollars() <= 2.5);
}

#[test]
fn a_reply_that_was_on_its_way_at_a_kill_counts_as_spent() {
    let never = Gate::new();
    let job = Job::of(["a"]);
    let server = Server::start(Script::always(say("Done.").output_tokens(24_000).wait(&never)));
    let mut running = job.batch(&server).args(["--max-budget-usd", "0.60"]).spawn();
    never.wait_until_reached();
    running.signal(Signal::KILL);
    running.wait();
    never.open();
    assert!(server.bill().dollars() > 0.48);

    for _ in 0..2 {
        let run = job.batch(&server).args(["--max-budget-usd", "0.60"]).run();
        run.assert_code(3).assert_stderr_has("of the budget for requests that a kill cut off");
    }
    assert_eq!(server.request_count(), 1);
}

#[test]
fn what_a_run_without_a_budget_spent_counts_too() {
    let (job, server) = (Job::of(["a", "b"]), Server::start(dear()));
    job.batch(&server).run().assert_success();
    job.set_tasks([task("c", json!({}))]);
    job.batch(&server).args(["--max-budget-usd", "0.40"]).run().assert_code(3);
    assert_eq!(server.request_count(), 2);
}

#[test]
fn nothing_is_sent_once_the_account_cannot_be_written() {
    let job = Job::of(["a"]);
    let server = Server::start(shell(&format!("mkdir {}", job.out("batch.json.new").display())));
    let run = job.batch(&server).args(["--max-budget-usd", "5"]).run();
    run.assert_code(1).assert_stderr_has("the results cannot be saved").assert_stderr_has("batch.json");
    assert_eq!((server.request_count(), &job.results()[0]["status"]), (1, &json!("unfinished")));
}

#[test]
fn what_a_superseded_task_spent_without_a_budget_counts_too() {
    let (job, server) = (Job::of(["a"]), Server::start(dear()));
    job.batch(&server).run().assert_success();
    job.set_tasks([task("a", json!({"prompt": "Do <<again>>."}))]);
    job.batch(&server).run().assert_success();
    job.set_tasks([task("c", json!({}))]);
    job.batch(&server).args(["--max-budget-usd", "0.40"]).run().assert_code(3);
    assert_eq!(server.request_count(), 2);
}
