//! The session and the disk follow the size of the change.

use agent_testkit::{Server, call, say};
use serde_json::json;

use super::{COMMIT, Job, assert_same, bash, files, script};
use crate::support::Signal;

/// The bytes of the session's records of work, and how many those are.
fn stored(job: &Job) -> (usize, usize) {
    let session = job.project.read(job.session());
    let lines: Vec<_> = session.lines().filter(|line| line.contains(r#"{"work":"#)).collect();
    assert!(lines.iter().all(|line| line.len() < 1 << 20));
    (lines.iter().map(|line| line.len()).sum(), lines.len())
}

#[test]
fn a_session_grows_with_the_work_and_not_with_the_rounds() {
    let job = Job::new(&format!("seq 100000 > tracked; {COMMIT}"));
    let edits: Vec<_> = (1..=10).map(|n| format!("sed -i.bak s/^{n}000$/x/ tracked new; rm *.bak")).collect();
    let mut commands = vec!["seq 200000 > new"];
    commands.extend(edits.iter().map(String::as_str));
    commands.extend(["mv new moved", "git stash -uq", "git stash pop -q", "cp moved copy"]);
    job.run(&commands).assert_success();
    let new_in_json = job.project.read("moved").len() + 2 * 200_000;
    assert!(stored(&job).0 < new_in_json + 40_000, "{:?}", stored(&job));

    let left = job.files();
    job.check_out_afresh();
    job.run(&[]).assert_success();
    assert_same(&job.files(), &left, "");
}

#[test]
fn rounds_that_only_read_start_no_git_and_store_nothing() {
    let calls_and_records = |reads: usize| {
        let job = Job::new("echo 1 > a");
        let log = job.project.outside("calls");
        let path = std::env::var("PATH").unwrap();
        let wrapper = format!("test -z \"$GIT_DIR\" || echo >> {}; PATH='{path}' exec git \"$@\"", log.display());
        job.project.write_script(job.project.outside("bin/git"), &wrapper);
        let read = |limit| call("Read", json!({"file_path": job.project.path("a"), "limit": limit}));
        let server = Server::start((1..=reads).map(read).chain([say("Done.")]).collect::<Vec<_>>());
        job.agent(&server)
            .env("PATH", format!("{}:{path}", job.project.outside("bin").display()))
            .run()
            .assert_success();
        (job.project.read(log).len(), stored(&job).1)
    };
    assert_eq!(calls_and_records(5), calls_and_records(0));
}

#[test]
fn no_copy_of_untracked_data_is_left_even_by_a_kill() {
    let job = Job::new("head -c 2000000 /dev/urandom > data");
    job.run(&["echo 1 > a"]).assert_success();
    job.kill_after(&["echo 2 > a"]);
    for folder in [job.project.home(), job.project.outside("sessions"), job.project.path("../tmp")] {
        let files = files(&folder);
        assert!(files.values().map(|(_, content)| content.len()).sum::<usize>() < 200_000, "{:?}", files.keys());
        assert!(files.keys().all(|name| !name.to_string_lossy().contains("agent-patch")));
    }
}

#[test]
fn a_file_over_the_limit_is_in_the_patch_and_is_named_where_it_is_missing() {
    let job = Job::new("true");
    let run = job.run(&["head -c 34000000 /dev/zero > large; echo 1 > small"]);
    run.assert_success().assert_stderr_has("will lack them: large.");
    assert!(job.patch().contains("b/large"));
    job.check_out_afresh();
    job.run(&[]).assert_success().assert_stderr_has("large (the session cannot give its content");
    assert!(job.project.exists("small"));
}

#[test]
fn a_stopped_run_gives_its_result_when_the_patch_takes_too_long() {
    let job = Job::new("git config filter.slow.smudge 'sleep 600'; echo '*.dat filter=slow' > .gitattributes");
    job.project.write(job.patch_file(), "stale");
    let server = Server::start([bash("echo precious > a.dat; echo $$ > ../outside/pid; sleep 600")]);
    let mut running = job.agent(&server).spawn();
    job.project.wait_for_pid("../outside/pid");
    running.signal(Signal::TERM);
    let run = running.wait();
    run.assert_code(143).assert_stderr_has("The patch cannot be made").result();
    assert!(!job.patch_file().exists());

    job.check_out_afresh();
    job.sh("git config --remove-section filter.slow");
    job.agent(&script(&[], say("Done."))).run().assert_success();
    assert!(job.patch().contains("+precious"));
}
