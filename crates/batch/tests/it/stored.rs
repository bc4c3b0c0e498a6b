//! `fixtures/format-1` is an output folder as the first version left it. It must open for good, so never edit it.

use std::{
    fs,
    future::pending,
    path::{Path, PathBuf},
    process::Command,
};

use agent_batch::{Batch, Status, Tasks, merge};
use agent_core::{EndClass, Money};
use agent_runtime::{Environment, Options};
use agent_testkit::{Script, Server, say};

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

fn tasks() -> Tasks {
    Tasks::read(fixture().join("tasks.jsonl")).unwrap()
}

#[test]
fn results_of_format_1_can_be_merged() {
    let out = tempfile::tempdir().unwrap();
    let summary = merge(&tasks(), &[fixture().join("out")], out.path()).unwrap();
    let statuses: Vec<_> = summary.results.iter().map(|result| result.status).collect();
    assert_eq!(statuses, [Status::Succeeded, Status::Failed, Status::Unfinished]);
    assert_eq!(summary.class(), EndClass::Transient);

    let done = &summary.results[0];
    assert_eq!((&*done.result, &*done.checks[0].command, done.num_turns), ("Done.", "test -s done.txt", 2));
    assert_eq!((&done.files_changed[..], done.total_cost_usd), (&["done.txt".to_owned()][..], Some(0.0024)));
    assert!(fs::read_to_string(out.path().join(done.patch.as_ref().unwrap())).unwrap().contains("+done"));
}

#[tokio::test]
async fn a_batch_of_format_1_goes_on_with_its_sessions_and_its_account() {
    let base = tempfile::tempdir().unwrap();
    assert!(Command::new("cp").arg("-R").arg(fixture().join("out")).arg(base.path()).status().unwrap().success());
    fs::create_dir(base.path().join("work")).unwrap();
    let (api, path) = (Server::start(Script::always(say("Done."))), std::env::var("PATH").unwrap());
    let run = |dollars| {
        let variables = [("ANTHROPIC_API_KEY", "dummy"), ("ANTHROPIC_BASE_URL", api.url()), ("PATH", &path)];
        let mut options = Options::default();
        options.max_budget = Money::from_dollars(dollars);
        let batch = Batch::new(tasks(), base.path(), "out", Environment::from_iter(variables)).options(options);
        tokio::spawn(batch.run(pending(), |_| {}))
    };

    // The account holds the $0.7 that was set aside for a request when a run was killed.
    assert_eq!(run(0.5).await.unwrap().unwrap().class(), EndClass::Limit);
    assert_eq!(api.request_count(), 0);

    let summary = run(5.0).await.unwrap().unwrap();
    assert_eq!((summary.count(Status::Succeeded), summary.count(Status::Failed), api.request_count()), (2, 1, 1));
    assert_eq!(api.request(0).all_tool_results().len(), 1, "its earlier work is in the request");
}
