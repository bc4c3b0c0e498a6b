//! Whether the cost stays level when the work is far larger than usual.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    thread,
    time::{Duration, Instant},
};

use agent_testkit::Answer;
use anyhow::{Context, Result};
use fastrand::Rng;

use crate::{
    bills,
    measure::{Job, median_ms},
    program::Program,
    scratch::Scratch,
    speed,
    table::Findings,
};

pub(crate) fn growth(agent: &Program) -> Result<Findings> {
    let (few, many) = (speed::shell_calls(agent, 200)?, speed::shell_calls(agent, 2_000)?);
    let (few_ms, many_ms) = (few.cpu.as_secs_f64() * 1e3 / 200.0, many.cpu.as_secs_f64() * 1e3 / 2_000.0);
    let grown = |few: f64, many: f64, unit| format!("{few:.1} {unit} and {many:.1} {unit}: {:.2} times", many / few);
    Ok(vec![
        ("CPU a turn, over 200 and over 2,000 turns".to_owned(), grown(few_ms, many_ms, "ms")),
        ("Peak memory, over 200 and over 2,000 turns".to_owned(), grown(few.peak_mb, many.peak_mb, "MB")),
    ])
}

/// Has the agent write a session of about 100 MB, and resumes that.
pub(crate) fn resume(agent: &Program) -> Result<Findings> {
    let scratch = Scratch::new(&[("log.txt", &bills::output(28_000, &mut Rng::with_seed(1)))])?;
    let sessions = scratch.home.join("sessions");
    let run = |job: Job| {
        job.run(agent.command(&scratch, &job.server)?.args(["--session", "large", "--session-dir"]).arg(&sessions))
    };
    run(Job::new((0..1_750).map(|step| agent.shell(Answer::new(), &format!("echo {step}; cat log.txt"))).collect()))?;
    let mut files = fs::read_dir(&sessions)?.filter_map(|entry| Some(entry.ok()?.path()));
    let file = files.find(|path| path.extension().is_some_and(|it| it == "jsonl")).context("no session was saved")?;

    let reading = Instant::now();
    let megabytes = fs::read(&file)?.len() as f64 / 1e6;
    let reading = reading.elapsed().as_secs_f64() * 1e3;
    let resumes = (0..3).map(|_| run(Job::new(Vec::new()))).collect::<Result<Vec<_>>>()?;
    let (time, peak) = (median_ms(resumes.iter().map(|measured| measured.first_request())), resumes[0].peak_mb);
    let result = format!("{time:.0} ms and {peak:.0} MB; reading the file takes {reading:.0} ms");
    Ok(vec![(format!("Resuming a session of {megabytes:.0} MB, to the first request"), result)])
}

/// Starts where `git` never answers, which also shows that the connection does not wait for the context.
pub(crate) fn slow_git(agent: &Program) -> Result<Findings> {
    let (scratch, job) = (Scratch::new(&[])?, Job::new(Vec::new()));
    let git = scratch.home.join("git");
    fs::write(&git, "#!/bin/sh\nexec sleep 60\n")?;
    fs::set_permissions(&git, fs::Permissions::from_mode(0o755))?;
    let mut command = agent.command(&scratch, &job.server)?;
    command.env("PATH", format!("{}:{}", scratch.home.display(), env::var("PATH")?));
    let (measured, connected) = thread::scope(|scope| {
        let running = scope.spawn(|| job.run(&mut command));
        while job.server.connection_count() == 0 && !running.is_finished() {
            thread::sleep(Duration::from_millis(1));
        }
        let connected = Instant::now();
        running.join().expect("the run does not panic").map(|measured| (measured, connected))
    })?;
    let (connected, asked) = ((connected - measured.started).as_millis(), measured.first_request().as_millis());
    let result = format!("Connected after {connected} ms, first request after {asked} ms");
    Ok(vec![("Start where `git` never answers".to_owned(), result)])
}
