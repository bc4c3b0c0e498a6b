//! Sessions from before the work was stored. They hold the id of their starting tree, whose objects lie in
//! `snapshots.git` beside them. The fixture was written by that release, which ran `echo 2 | tee -a tracked untracked new`.

use agent_testkit::say;

use super::{COMMIT, Job, script};
use crate::support::Run;

const SESSION: &str = include_str!("fixtures/baseline.jsonl");
const ID: &str = "11111111-2222-4333-8444-555555555555";

fn job() -> Job {
    let job = Job::new(&format!("echo tracked > tracked; {COMMIT}; echo untracked > untracked"));
    job.project.write(job.project.outside(format!("sessions/{ID}.jsonl")), SESSION);
    job.sh(&format!(
        "export GIT_DIR=../outside/sessions/{ID}/tool-results/snapshots.git; mkdir -p $GIT_DIR; git init -q --bare
        git --work-tree=. add -A; grep -q $(git write-tree) ../outside/sessions/{ID}.jsonl"
    ));
    job
}

fn resume(job: &Job, commands: &[&str]) -> Run {
    let server = script(commands, say("Done."));
    let agent = job.project.agent(&server).prompt("Go on").json().allow_all().arg("--resume").arg(job.session());
    let run = agent.arg("--patch").arg(job.patch_file()).run();
    assert!(server.request(0).contains("tee -a tracked"));
    run
}

#[test]
fn its_work_is_found_in_the_tree_and_stored_from_then_on() {
    let job = job();
    job.sh("echo 2 | tee -a tracked untracked new");
    job.project.write(job.patch_file(), "diff --git a/new b/new\n");
    assert_eq!(resume(&job, &["echo 3 >> new"]).assert_success().stderr, "");
    job.assert_exact();
    let (left, patch) = (job.files(), job.patch());
    job.check_out_afresh();
    resume(&job, &[]).assert_success();
    assert_eq!((job.files(), job.patch()), (left, patch));
}

#[test]
fn in_a_fresh_checkout_the_loss_is_told_and_the_earlier_patch_is_kept() {
    const EARLIER: &str = "diff --git a/new b/new\n";
    let job = job();
    job.check_out_afresh();
    job.project.write("unrelated", "1");
    job.project.write(job.patch_file(), EARLIER);
    resume(&job, &[]).assert_success().assert_stderr_has("did not store its changes").assert_stderr_has("is kept as");
    assert_eq!(job.project.read(job.project.outside("change.patch.earlier")), EARLIER);
}
