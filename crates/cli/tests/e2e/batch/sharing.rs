//! What tasks in one process share.

use std::{iter, time::Duration};

use agent_testkit::{Gate, Script, Server, error, say};

use crate::{batch::job::*, support::wait_until};

#[test]
fn as_many_tasks_as_jobs_run_at_a_time_over_the_same_connections() {
    let gate = Gate::new();
    let job = Job::of((0..9).map(|number| number.to_string()));
    let server = Server::start(Script::always(say("Done.").hold(&gate)));
    let running = job.batch(&server).args(["--jobs", "3"]).spawn();
    server.wait_for_request(2);
    assert_eq!(std::fs::read_dir(job.out("started")).unwrap().count(), 3);
    gate.open();
    running.wait().assert_success();
    assert!(server.connection_count() < 9, "{} connections", server.connection_count());
}

#[test]
fn when_one_task_is_told_to_wait_the_others_wait_too() {
    const WAIT: Duration = Duration::from_secs(2);
    let (both_began, told) = (Gate::new(), Gate::new());
    let slow_down = error(429, "Slow down").header("retry-after", WAIT.as_secs()).hold(&both_began);
    let script = Script::new(iter::once(slow_down).chain(iter::repeat(say("Done."))))
        .when(|request| id_of(request) == "b", [shell("true").hold(&told), say("Done.")]);
    let (job, server) = (Job::of(["a", "b"]), Server::start(script));
    let log = std::fs::File::create(job.outside("log")).unwrap();
    let running = job.batch(&server).arg("--progress").stderr(log).spawn();
    server.wait_for_request(1);
    let limited = std::time::Instant::now();
    both_began.open();
    wait_until("the retry", || job.read(job.outside("log")).contains("a: retry in"));
    told.open();
    running.wait().assert_success();

    let next_of_b = server.requests().into_iter().find(|request| id_of(request) == "b" && has_worked(request));
    assert!(next_of_b.unwrap().arrived() >= limited + WAIT);
}
