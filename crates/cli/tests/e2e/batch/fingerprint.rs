//! What makes a finished task start over, and what becomes of its earlier work.

use std::fs;

use agent_testkit::Server;
use serde_json::json;

use super::job::{Job, asked_ids, task, worker};

/// The tasks that a run with these flags asks the model about.
fn asked_with(job: &Job, flags: &[&str]) -> Vec<String> {
    let server = Server::start(worker());
    job.batch(&server).args(flags).run().assert_success();
    asked_ids(&server)
}

#[test]
fn flags_that_decide_the_outcome_start_a_task_over_and_limits_do_not() {
    let job = Job::of(["a"]);
    asked_with(&job, &[]);
    assert!(asked_with(&job, &["--max-turns", "9", "--max-budget-usd", "50", "--jobs", "2"]).is_empty());
    let changes = [["--model", "haiku"], ["--system-prompt", "Be terse."], ["--until", "true"], ["--tools", "Bash"]];
    for flags in changes {
        assert_eq!(asked_with(&job, &flags), ["a"], "{flags:?}");
        assert!(asked_with(&job, &flags).is_empty(), "{flags:?}");
        assert_eq!(job.added_by("a"), ["a"]);
    }
    let names = fs::read_dir(job.out("superseded")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(names.filter(|path| path.extension().is_some_and(|it| it == "patch")).count(), changes.len());
    assert_eq!(job.results_in("superseded").len(), changes.len());
}

#[test]
fn a_file_counts_by_its_content_and_a_tasks_own_model_hides_the_flag() {
    let job = Job::new([task("a", json!({})), task("own", json!({"model": "haiku"}))]);
    let [first, moved] = ["first.md", "moved.md"].map(|name| job.outside(name).display().to_string());
    [&first, &moved].into_iter().for_each(|path| fs::write(path, "Be terse.").unwrap());
    asked_with(&job, &["--system-prompt-file", &first]);
    assert!(asked_with(&job, &["--system-prompt-file", &moved]).is_empty());
    assert_eq!(asked_with(&job, &["--system-prompt-file", &moved, "--model", "opus"]), ["a"]);
    fs::write(&moved, "Be thorough.").unwrap();
    assert_eq!(asked_with(&job, &["--system-prompt-file", &moved, "--model", "opus"]), ["a", "own"]);
}

#[test]
fn the_summary_counts_what_was_skipped() {
    let job = Job::of(["a", "b"]);
    asked_with(&job, &[]);
    job.batch(&Server::start(worker())).run().assert_stderr_has("2 of 2 succeeded (2 skipped as finished earlier)");
}

/// Another value would start every stored task over after an upgrade.
#[test]
fn a_fingerprint_is_the_same_in_every_release() {
    let job = Job::of(["a"]);
    let flags = ["--effort", "low", "--provider", "anthropic", "--setting-sources", "user", "--sandbox", "workspace"];
    asked_with(&job, &flags);
    assert_eq!(job.results()[0]["fingerprint"], "809ab00a72481842-261deb4c9745e3ac-c10d3ccdfe2e3365");
}

#[test]
fn git_clean_and_git_stash_leave_the_output_folder_alone() {
    let (job, server) = (Job::of(["a"]), Server::start(worker()));
    let run = || job.agent(&server).arg("batch").arg(job.tasks_file()).args(["--out", "tasks.out"]).allow_all().run();
    run().assert_success();
    assert_eq!(job.git(&["status", "--porcelain"]), "");
    job.git(&["clean", "-fd"]);
    run().assert_success().assert_stderr_has("1 skipped");
}
