//! The session file alone brings the work back.

use std::fs;

use agent_testkit::{Script, Server, call, hang, say};
use serde_json::json;

use super::{COMMIT, Job, PRUNE, assert_same, bash, script};
use crate::support::{Run, Signal};

const WORK: &str =
    r"sed -i.bak s/^2$/two/ a; rm a.bak b; mkdir new; printf '\0\377' > new/bin; chmod +x c; ln -s a link";

fn job() -> Job {
    Job::new(&format!("seq 20 | tee a b c; {COMMIT}; seq 3 > untracked"))
}

/// Resumes, and gives what the model was told.
fn resume(job: &Job) -> (Run, String) {
    let server = Server::start([say("Done.")]);
    let run = job.agent(&server).run();
    run.assert_success();
    (run, server.last_request().json()["messages"].to_string())
}

#[test]
fn a_tree_that_is_as_it_was_left_is_not_touched() {
    let job = job();
    job.run(&[WORK, "echo 4 >> untracked", PRUNE]).assert_success();
    let (before, patch) = (job.files(), job.patch());
    let (run, _) = resume(&job);
    assert_eq!((run.stderr.as_str(), job.files(), job.patch()), ("", before, patch));
}

#[test]
fn a_fresh_checkout_gets_the_work_back_after_a_kill() {
    let job = job();
    job.project.write(job.patch_file(), "stale");
    job.kill_after(&[WORK, "echo 4 >> untracked"]);
    assert!(!job.patch_file().exists());
    let left = job.files();
    job.check_out_afresh();
    let (run, told) = resume(&job);
    let news = "Restored: b, a, c, link, new/bin, untracked.";
    assert!(run.stderr.contains(news) && told.contains(news), "{run}");
    assert_same(&job.files(), &left, "");
    job.assert_exact();
}

#[test]
fn a_session_file_is_resumed_by_its_path_without_any_flag() {
    let job = job();
    job.run(&[WORK]).assert_success();
    let left = job.files();
    for place in ["../artifact.jsonl", "artifact.jsonl"] {
        job.check_out_afresh();
        fs::copy(job.session(), job.project.path(place)).unwrap();
        let server = Server::start([say("Done.")]);
        let run = job.project.agent(&server).prompt("Go").json().args(["--resume", place]).run();
        assert_eq!(run.assert_success().result()["files_changed"].as_array().unwrap().len(), 5);
        fs::remove_file(job.project.path(place)).unwrap();
        assert_same(&job.files(), &left, "");
    }
}

#[test]
fn what_a_killed_round_left_in_the_tree_stays_in_the_patch() {
    let job = job();
    job.kill_during(
        &["echo 21 >> a; echo 1 > first"],
        "echo more | tee -a a b first second untracked; rm c; git commit -qam x",
    );
    resume(&job).0.assert_stderr_has("counts as its work");
    job.assert_exact();
}

#[test]
fn a_file_that_the_session_made_and_removed_is_not_taken_for_the_killed_rounds() {
    let job = job();
    job.run(&["echo 1 > draft; echo 4 >> untracked"]).assert_success();
    job.kill_after(&["rm draft; seq 3 > untracked"]);
    assert_eq!((resume(&job).0.stderr, job.patch()), Default::default());
}

#[test]
fn a_subagents_rounds_outlive_a_kill() {
    let job = job();
    let is_subagent = |request: &agent_testkit::Received| request.first_user_text().contains("SUBJOB");
    let main = Script::new([call("Agent", json!({"description": "job", "prompt": "SUBJOB"}))]);
    let server = Server::start(main.when(is_subagent, [bash("echo precious > new"), hang()]));
    let mut running = job.agent(&server).spawn();
    server.wait_for_request(2);
    crate::support::wait_until("the work is stored", || job.project.read(job.session()).contains(r#"["precious\n"]"#));
    running.signal(Signal::KILL);
    running.wait();
    job.check_out_afresh();
    resume(&job);
    assert_eq!(job.project.read("new"), "precious\n");
}

#[test]
fn other_work_is_never_overwritten_and_what_is_missing_is_named() {
    let job = job();
    job.run(&["sed -i.bak s/^2$/ours/ a b; rm *.bak c; echo ours | tee new taken; mkdir d; echo ours > d/f"])
        .assert_success();
    let earlier = job.patch();
    job.check_out_afresh();
    job.project.write(job.patch_file(), &earlier);
    job.sh(&format!(
        "echo theirs | tee -a a c taken other; sed -i.bak s/^2$/theirs/ b; rm b.bak; ln -s ../outside d; {COMMIT}
        mv ../outside/start ../outside/first; cp -pPR . ../outside/start"
    ));
    let theirs = job.files();
    let (run, told) = resume(&job);

    let now = job.files();
    assert_eq!(now.keys().filter(|name| now.get(*name) != theirs.get(*name)).collect::<Vec<_>>(), ["a", "new"]);
    assert!(job.project.read("a").starts_with("1\nours\n") && job.project.read("a").ends_with("20\ntheirs\n"));
    assert!(!job.project.outside("f").exists());
    for news in
        ["Restored: new.", "other changes in: a.", "b (it was changed", "c (it was", "taken (it was", "d/f (it cannot"]
    {
        assert!(run.stderr.contains(news) && told.contains(news), "{news}\n{run}");
    }
    let details = job.session().with_extension("").join("tool-results/missing-work.diff");
    assert!(told.contains("missing-work.diff") && job.project.read(details).contains("-2\n+ours\n"));
    assert_eq!(job.project.read(job.project.outside("change.patch.earlier")), earlier);
    job.assert_exact();

    // The session still has what it could not put back.
    job.sh("cd ../outside; rm -rf start; mv first start");
    job.check_out_afresh();
    resume(&job);
    assert_eq!(job.patch(), earlier);
}

#[test]
fn what_others_changed_between_two_runs_is_not_the_sessions() {
    let job = job();
    job.run(&["echo ours | tee -a a b new"]).assert_success();
    job.sh("echo theirs | tee -a a b c new other");
    let run = job.run(&["echo again | tee -a a new"]);
    assert_eq!(run.assert_success().stderr, "");
    job.patched();
    assert!(!job.patch().contains("theirs"));
    assert_eq!(job.project.read(job.project.outside("twin/new")), "ours\nagain\n");
    assert!(job.project.read(job.project.outside("twin/a")).ends_with("20\nours\nagain\n"));
}

#[test]
fn a_secret_is_stored_by_its_name_and_comes_back() {
    const SECRET: &str = "tok-5d1c0ffee9a7b3e2";
    let job = job();
    let run =
        |commands: &[&str], secret: &str| job.agent(&script(commands, say("Done."))).env("DEPLOY_TOKEN", secret).run();
    let work = [r#"echo "key=$DEPLOY_TOKEN" | tee config gone; printf '\0%s' $DEPLOY_TOKEN > bin"#, "echo none > gone"];
    run(&work, SECRET).assert_success();
    let (left, session) = (job.files(), job.project.read(job.session()));
    // The second is the middle of the binary file in base64.
    assert!(!session.contains(&SECRET[4..14]) && !session.contains("LTVkMWMwZmZl"));
    job.assert_exact();

    job.check_out_afresh();
    run(&[], SECRET).assert_success();
    assert_same(&job.files(), &left, "");
    job.check_out_afresh();
    run(&[], "tok-0000000000000000").assert_success().assert_stderr_has("config (the session cannot give its content");
    assert!(!job.project.exists("config") && job.project.read("gone") == "none\n");
}

#[test]
fn a_session_file_cannot_write_outside_the_tree() {
    let job = job();
    job.run(&["echo 1 > PLACE"]).assert_success();
    let session = job.project.read(job.session());
    for place in ["../escaped", ".git/hooks/pre-commit"] {
        job.check_out_afresh();
        job.project.write(job.session(), session.replace("PLACE", place));
        resume(&job).0.assert_stderr_has("damaged");
        assert!(!job.project.exists(place));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_only_sandbox_gets_nothing_put_back() {
    let job = job();
    job.run(&["echo 1 > new"]).assert_success();
    job.check_out_afresh();
    let run = job.agent(&script(&[], say("Done."))).args(["--sandbox", "read-only"]).run();
    run.assert_success().assert_stderr_has("new (it may not be written here)");
    assert!(!job.project.exists("new"));
}
