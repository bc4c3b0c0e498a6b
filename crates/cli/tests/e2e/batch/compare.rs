//! Attempts and repeats in a batch, and the reports on its folder.

use agent_testkit::{Received, Script, Server, say};
use serde_json::{Value, json};

use crate::batch::job::*;

/// Haiku solves only the task `easy`, and any other model solves all.
fn models() -> Server {
    Server::start(Script::from_fn(|request: &Received| {
        match request.model().contains("haiku") && id_of(request) != "easy" {
            _ if has_worked(request) => say("<b>Done.</b>"),
            true => shell("echo wrong > wrong"),
            false => shell("echo right > right"),
        }
    }))
}

fn checked(id: &str, mut fields: Value) -> Value {
    fields["until"] = "test -f right".into();
    task(id, fields)
}

#[test]
fn a_task_takes_its_attempts_and_a_merge_keeps_their_patches() {
    let tasks = [checked("own", json!({"attempts": ["haiku", "opus"]})), checked("flag", json!({}))];
    let (job, server) = (Job::new(tasks), models());
    job.batch(&server).args(["--attempts", "haiku,sonnet", "--shard", "1/1"]).run().assert_success();
    job.merge(&server).run().assert_success();
    for (result, model) in job.results().iter().zip(["opus", "sonnet"]) {
        assert!(text(&result["model"]).contains(model) && result["tokens"]["output"].as_u64() > Some(0), "{result}");
        assert_eq!(job.added_by(&text(&result["id"])), ["right"]);
        assert!(job.read(job.out(&text(&result["attempts"][0]["patch"]))).contains("+wrong"));
    }
    let unjudged = Job::new([task("a", json!({"attempts": 2}))]);
    unjudged.batch(&server).run().assert_code(2).assert_stderr_has("line 1: attempts need `until`");
}

#[test]
fn repeats_are_added_to_a_folder_and_compared_by_task() {
    let (job, server) = (Job::new(["easy", "hard"].map(|id| checked(id, json!({})))), models());
    job.batch(&server).args(["--model", "haiku"]).run().assert_code(1);
    let run = job.batch(&server).args(["--model", "haiku", "--repeat", "2"]).run();
    run.assert_code(1).assert_stderr_has("2 skipped");
    assert_eq!(
        job.results().iter().map(|result| text(&result["id"])).collect::<Vec<_>>(),
        ["easy", "hard", "easy@2", "hard@2"]
    );
    std::fs::rename(job.out(""), job.path("cheap")).unwrap();
    job.batch(&server).args(["--model", "sonnet", "--shard", "1/1"]).run().assert_success();

    let compare =
        |format| job.agent(&server).args(["batch", "compare", "--format", format, "cheap"]).arg(job.out("")).run();
    let batches = compare("json").assert_success().lines()[0]["batches"].clone();
    assert_eq!((&batches[0]["runs"], &batches[0]["solve_rate"]["value"]), (&json!(4), &json!(0.5)));
    assert_eq!(batches[1]["difference"]["solve_rate"]["value"], 0.5);
    assert!(compare("text").stdout.contains("+50.0 points (−100.0 to +100.0): within noise"));

    let page = job.agent(&server).args(["report", "cheap", "--format", "html"]).run().assert_success().stdout.clone();
    assert!(page.contains("2 of 4 succeeded") && page.contains("stop_unmet") && page.contains("&lt;b&gt;Done."));
    assert!(page.contains(r#"href="./cheap/patches/hard%402.patch""#) && job.exists("cheap/patches/hard@2.patch"));
    job.agent(&server).args(["batch", "compare", "cheap", ".git"]).run().assert_code(2).assert_stderr_has("no results");
}

#[test]
fn a_task_in_place_cannot_be_repeated() {
    let (job, server) = (Job::new([task("a", json!({"worktree": false}))]), models());
    job.batch(&server).args(["--repeat", "2"]).run().assert_code(2).assert_stderr_has("line 1: --repeat needs");
}
