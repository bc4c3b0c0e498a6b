//! What a second run does.

use std::{fs, io::Write};

use agent_testkit::{Gate, Script, Server, error, hang, say};
use serde_json::json;

use crate::{
    batch::job::*,
    support::{Running, Signal},
};

/// Starts tasks `a`, `b` and `c` one at a time, and waits until `b` has done its work and awaits its last reply.
fn start_until_b<'a>(job: &Job, server: &'a Server) -> Running<'a> {
    let running = job.batch(server).args(["--jobs", "1"]).spawn();
    server.wait_for_request(3);
    running
}

fn assert_resumes_b(job: &Job) {
    let server = Server::start(worker());
    let run = job.batch(&server).run();
    assert_eq!(run.assert_success().lines().len(), 3);
    assert_eq!(job.outcomes(), ["a succeeded completed", "b succeeded completed", "c succeeded completed"]);
    assert_eq!((asked_ids(&server), server.request_count()), (vec!["b".to_owned(), "c".to_owned()], 3));
    assert_eq!(job.added_by("b"), ["b"]);
}

#[test]
fn a_signal_saves_the_running_task_and_the_next_run_goes_on_from_there() {
    let (job, server) = (Job::of(["a", "b", "c"]), Server::start(worker_until("b", hang())));
    let mut running = start_until_b(&job, &server);
    running.signal(Signal::TERM);
    running.wait().assert_code(143);
    assert_eq!(job.outcomes(), ["a succeeded completed", "b unfinished interrupted", "c unfinished interrupted"]);
    assert_resumes_b(&job);
}

#[test]
fn a_kill_and_a_torn_line_lose_nothing() {
    let (job, server) = (Job::of(["a", "b", "c"]), Server::start(worker_until("b", hang())));
    let mut running = start_until_b(&job, &server);
    running.signal(Signal::KILL);
    running.wait();
    let mut results = fs::File::options().append(true).open(job.out("results.jsonl")).unwrap();
    results.write_all(br#"{"format":1,"id":"b","status":"succ"#).unwrap();
    assert_resumes_b(&job);
}

#[test]
fn a_working_tree_that_is_gone_comes_back_from_its_commit_and_its_patch() {
    let (job, server) = (Job::of(["a", "b", "c"]), Server::start(worker_until("b", hang())));
    let mut running = start_until_b(&job, &server);
    running.signal(Signal::INT);
    running.wait().assert_code(130);
    fs::remove_dir_all(job.out("worktrees")).unwrap();
    let first_commit = job.git(&["rev-parse", "HEAD"]);
    job.write("newer", "newer\n");
    job.commit("Move on");
    assert_resumes_b(&job);
    assert_eq!(job.results()[1]["base_commit"], first_commit.trim());
}

#[test]
fn what_a_retry_can_mend_is_exit_75_even_beside_a_failure() {
    let job = Job::new([task("a", json!({})), task("b", json!({"max_turns": 1}))]);
    let down = Server::start(worker_until("a", error(529, "Overloaded")));
    job.batch(&down).env("CLAUDE_CODE_MAX_RETRIES", "0").run().assert_code(75);
    assert_eq!(job.outcomes(), ["a unfinished api_unavailable", "b failed max_turns"]);

    let up = Server::start(worker());
    job.batch(&up).run().assert_code(1);
    assert_eq!((asked_ids(&up), job.outcomes()[0].as_str()), (vec!["a".to_owned()], "a succeeded completed"));

    job.batch(&up).arg("--retry-failed").run().assert_success();
    assert_eq!((up.request_count(), job.added_by("b")), (2, vec!["b".to_owned()]));
}

#[test]
fn a_task_that_was_cut_off_holds_up_those_that_share_its_folder() {
    let job = Job::new(["a", "b"].map(|id| task(id, json!({"worktree": false}))));
    let down = Server::start(worker_until("a", error(500, "Down")));
    job.batch(&down).env("CLAUDE_CODE_MAX_RETRIES", "0").run().assert_code(75);
    assert_eq!(asked_ids(&down), ["a"]);
    job.batch(&Server::start(worker())).run().assert_success();
    assert_eq!([job.added_by("a"), job.added_by("b")], [["a"], ["b"]]);
}

#[test]
fn an_outage_or_a_bad_key_stops_the_batch_early_and_fails_no_task() {
    for (status, code, asked, reason) in [(503, 75, 5, "api_unavailable"), (401, 1, 1, "api_rejected")] {
        let job = Job::of((0..7).map(|number| number.to_string()));
        let server = Server::start(Script::always(error(status, "No")));
        job.batch(&server).args(["--jobs", "1"]).env("CLAUDE_CODE_MAX_RETRIES", "0").run().assert_code(code);
        assert_eq!(asked_ids(&server).len(), asked);
        assert_eq!(job.outcomes(), (0..7).map(|id| format!("{id} unfinished {reason}")).collect::<Vec<_>>());
        job.batch(&Server::start(worker())).run().assert_success();
    }
}

#[test]
fn the_batchs_time_limit_leaves_tasks_to_resume() {
    let (job, server) = (Job::of(["a", "b"]), Server::start(Script::always(hang())));
    job.batch(&server).args(["--jobs", "1", "--timeout", "1s"]).run().assert_code(3);
    assert_eq!(job.outcomes(), ["a unfinished batch_timeout", "b unfinished batch_timeout"]);
    job.batch(&Server::start(worker())).run().assert_success();
}

#[test]
fn a_changed_task_starts_over_and_a_removed_one_keeps_its_result() {
    let job = Job::of(["same", "changed", "removed"]);
    job.batch(&Server::start(worker())).run().assert_success();
    job.set_tasks([task("changed", json!({"prompt": "Do <<other>>."})), task("same", json!({"max_turns": 9}))]);
    let server = Server::start(worker());
    job.batch(&server).run().assert_success().assert_stderr_has("2 of 2 succeeded");
    assert_eq!([asked_ids(&server), job.added_by("changed")], [["other"], ["other"]]);
    assert_eq!(
        job.results().iter().map(|result| text(&result["id"])).collect::<Vec<_>>(),
        ["changed", "same", "removed"]
    );
}

#[test]
fn a_folder_in_use_is_exit_75() {
    let gate = Gate::new();
    let (job, server) = (Job::of(["a"]), Server::start(say("Done.").hold(&gate)));
    let first = job.batch(&server).spawn();
    gate.wait_until_reached();
    job.batch(&server).run().assert_code(75).assert_stderr_has("another run is using this folder");
    gate.open();
    first.wait().assert_success();
}

#[test]
fn a_task_whose_session_is_gone_starts_over_and_its_old_patch_is_kept() {
    let job = Job::of(["a"]);
    job.batch(&Server::start(worker_until("a", error(400, "No.")))).run().assert_code(1);
    fs::remove_dir_all(job.out("sessions")).unwrap();
    job.batch(&Server::start(worker())).arg("--retry-failed").run().assert_success();
    job.git(&["apply", job.out("patches/a.patch").to_str().unwrap()]);
    assert_eq!(job.read("a.txt"), "a\n");
    assert!(fs::read_dir(job.out("superseded")).unwrap().next().is_some());
}

#[test]
fn work_on_a_file_that_the_setup_made_is_retried() {
    let (job, server) =
        (Job::new([task("a", json!({"setup": "echo 0 > a.txt", "max_turns": 1}))]), Server::start(worker()));
    job.batch(&server).run().assert_code(1);
    job.batch(&server).arg("--retry-failed").run().assert_success();
    assert_eq!(job.added_by("a"), ["a"]);
}

#[test]
fn a_failed_task_without_a_patch_keeps_its_tree() {
    let job = Job::new([task("a", json!({"max_turns": 1}))]);
    job.write(".gitattributes", "*.bat eol=crlf\n");
    job.commit("Convert line ends");
    job.batch(&Server::start(Script::always(shell("echo a > new.bat")))).run().assert_code(1);
    assert_eq!(
        (job.outcomes(), &job.results()[0]["worktree"]),
        (vec!["a failed max_turns".to_owned()], &json!("worktrees/a"))
    );
    assert_eq!(job.read(job.out("worktrees/a/new.bat")), "a\n");
}

#[test]
fn a_killed_task_whose_session_is_gone_starts_over_in_a_new_tree() {
    let (job, server) = (Job::of(["a", "b", "c"]), Server::start(worker_until("b", hang())));
    let mut running = start_until_b(&job, &server);
    running.signal(Signal::KILL);
    running.wait();
    fs::remove_dir_all(job.out("sessions")).unwrap();
    job.batch(&Server::start(worker())).run().assert_success();
    job.git(&["apply", job.out("patches/b.patch").to_str().unwrap()]);
    assert_eq!(job.read("b.txt"), "b\n");
}
