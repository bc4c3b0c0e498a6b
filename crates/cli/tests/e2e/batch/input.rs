//! Bad tasks, flags and output folders are refused before anything is spent.

use agent_testkit::Server;
use serde_json::json;

use crate::batch::job::*;

#[test]
fn every_bad_line_is_named_by_its_number() {
    let (job, server) = (Job::new([]), Server::start([]));
    let lines =
        [r#"{"id": "a", "prompt": "Go"}"#, "", r#"{"id": "b", "promt": "Go"}"#, r#"{"id": "a", "prompt": "Go"}"#];
    job.write(job.tasks_file(), lines.join("\r\n"));
    let run = job.batch(&server).run();
    run.assert_code(2).assert_stderr_has("tasks.jsonl: line 3: unknown field `promt`");
    run.assert_stderr_has("line 4: `id`: line 1 already has \"a\"").assert_stderr_has("2 bad lines");
    assert!(server.request_count() == 0 && run.stdout.is_empty() && !job.out("").exists());
}

#[test]
fn a_folder_or_revision_that_is_not_there_is_a_bad_line_too() {
    let (job, server) = (Job::new([]), Server::start([]));
    job.set_tasks([
        task("good", json!({})),
        task("a", json!({"dir": "nowhere"})),
        task("b", json!({"worktree": "--no-such"})),
        task("c", json!({"dir": job.home()})),
    ]);
    let run = job.batch(&server).run();
    run.assert_code(2).assert_stderr_has("line 2: `dir`: \"nowhere\": No such file");
    run.assert_stderr_has("line 3: `worktree`: \".\": the repository has no commit \"--no-such\"");
    run.assert_stderr_has("line 4: `worktree`").assert_stderr_has("not a git repository");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn tasks_may_come_from_a_pipe_in_utf_16() {
    let (job, server) = (Job::new([]), Server::start(worker()));
    let line = format!("\u{feff}{}\r\n", task("a", json!({"prompt": "Grüße <<a>>"})));
    let bytes: Vec<_> = line.encode_utf16().flat_map(u16::to_le_bytes).collect();
    job.agent(&server).args(["batch", "/dev/stdin"]).stdin(bytes).run().assert_success();
    assert!(server.request(0).contains("Grüße") && job.exists("stdin.out/results.jsonl"));
}

#[test]
fn flags_that_no_task_could_run_with_are_exit_2() {
    let cases: [(&[&str], &str); 7] = [
        (&["--shard", "0/4"], "I counts from 1"),
        (&["--jobs", "0"], "--jobs"),
        (&["--patch", "all.patch"], "each task has its own patch"),
        (&["--continue"], "each task has its own session"),
        (&["--settings", "/dev/stdin"], "cannot be a pipe"),
        (&["--disallowedTools", "Bash(oops"], "bad permission rule"),
        (&["--model", "unpriced", "--max-budget-usd", "1"], "unpriced"),
    ];
    for (flags, complaint) in cases {
        let (job, server) = (Job::of(["a", "b"]), Server::start([]));
        job.batch(&server).args(flags).stdin("{}").run().assert_code(2).assert_stderr_has(complaint);
        assert_eq!(server.request_count(), 0);
    }
}

#[test]
fn a_bad_flag_is_found_with_the_first_task_and_spoils_no_later_run() {
    let (job, server) = (Job::of(["a", "b", "c"]), Server::start(worker()));
    job.batch(&server).args(["--jobs", "1", "--disallowedTools", "Bash(oops"]).run().assert_code(2);
    assert_eq!(job.outcomes(), ["a", "b", "c"].map(|id| format!("{id} failed setup_failed")));
    assert!(!job.out("worktrees/b").exists());
    job.batch(&server).run().assert_success();
}

#[test]
fn a_folder_that_holds_something_else_is_left_alone() {
    let (job, server) = (Job::of(["a"]), Server::start([]));
    let own = job.write(job.out("worktrees/a/mine"), "mine");
    job.batch(&server).run().assert_code(2).assert_stderr_has("it holds `worktrees` but no batch.json");
    assert_eq!(job.read(own), "mine");
}

#[test]
fn results_that_are_damaged_or_from_a_newer_version_are_refused_and_kept() {
    let (job, server) = (Job::of(["a"]), Server::start(worker()));
    job.batch(&server).run().assert_success();
    let good = job.read(job.out("results.jsonl"));
    let cases = [
        (format!("{good}{{\"format\": 2}}\n"), "results.jsonl: line 2: a newer version wrote format 2"),
        (format!("oops\n{good}"), "results.jsonl: line 1: damaged"),
    ];
    for (stored, complaint) in cases {
        let file = job.write(job.out("results.jsonl"), &stored);
        job.batch(&server).run().assert_code(2).assert_stderr_has(complaint);
        assert_eq!((job.read(file), server.request_count()), (stored, 2));
    }
}

#[test]
fn an_output_folder_keeps_its_number_of_shards() {
    let (job, server) = (Job::of(["a"]), Server::start(worker()));
    job.batch(&server).args(["--shard", "1/2"]).run().assert_success();
    for flags in [&["--shard", "1/3"][..], &[]] {
        job.batch(&server).args(flags).run().assert_code(2).assert_stderr_has("ran with --shard I/2");
    }
}
