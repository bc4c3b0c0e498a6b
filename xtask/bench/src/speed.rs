//! What a program adds to the time of a job.

use std::time::{Duration, Instant};

use agent_testkit::Answer;
use anyhow::Result;

use crate::{
    measure::{Job, Measurement, median_ms},
    program::Program,
    scratch::Scratch,
    table::{Figure, Unit},
};

const FEWEST_STARTS: usize = 9;
/// Nine starts of a quick program would all fall in one busy moment of the machine.
const SHORTEST_SAMPLING: Duration = Duration::from_secs(10);

/// A job without tools, in a new home each time as in CI. The first run only fills the page cache.
pub(crate) fn start(program: &Program) -> Result<Vec<Figure>> {
    let first = shell_calls(program, 0)?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < FEWEST_STARTS || began.elapsed() < SHORTEST_SAMPLING {
        times.push(shell_calls(program, 0)?.first_request());
    }
    Ok(vec![
        Figure::new("Start to first request", Unit::Milliseconds, median_ms(times)),
        Figure::new("Tokens sent before the task", Unit::Count, first.requests[0].usage().prompt() as f64),
    ])
}

pub(crate) fn turns(program: &Program) -> Result<Vec<Figure>> {
    let measured = shell_calls(program, 200)?;
    // A peer's cell holds its figure without a sandbox, which is the one to beat.
    let sandboxed =
        program.is_agent().then(|| shell_calls_with(program, 200, &["--sandbox", "workspace"])).transpose()?;
    let sandboxed = median_ms(sandboxed.as_ref().unwrap_or(&measured).gaps());
    Ok(vec![
        Figure::new("Time added to a shell call", Unit::Milliseconds, median_ms(measured.gaps())),
        Figure::new("The same, with only agent in a sandbox", Unit::Milliseconds, sandboxed),
        Figure::new("CPU over 200 calls", Unit::Seconds, measured.cpu.as_secs_f64()),
        Figure::new("Peak memory over 200 calls", Unit::Megabytes, measured.peak_mb),
    ])
}

pub(crate) fn shell_calls(program: &Program, count: usize) -> Result<Measurement> {
    shell_calls_with(program, count, &[])
}

fn shell_calls_with(program: &Program, count: usize, flags: &[&str]) -> Result<Measurement> {
    let scratch = Scratch::new(&[("README.md", "# Importer\n")])?;
    let job = Job::new((0..count).map(|step| program.shell(Answer::new(), &format!("echo {step}"))).collect());
    job.run(program.command(&scratch, &job.server)?.args(flags))
}
