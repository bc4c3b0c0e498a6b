//! One scripted job, and what the program measured on it.

use std::{
    fs,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use agent_testkit::{Answer, Received, Script, Server, say};
use anyhow::{Context, Result, bail, ensure};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use tempfile::NamedTempFile;

use crate::exec;

const TIME_LIMIT: Duration = Duration::from_secs(20 * 60);
const SUMMARY_OPENING: &str = "Scripted account of the work:";

/// A server that plays the steps of a job, and itself answers what a program asks on the side.
pub(crate) struct Job {
    pub(crate) server: Server,
    steps: usize,
    /// Where the requests for steps stand in the server's log.
    asked: Arc<Mutex<Vec<usize>>>,
}

pub(crate) struct Measurement {
    pub(crate) started: Instant,
    /// Of the program and the children that it waited for.
    pub(crate) cpu: Duration,
    /// The main process's resident memory at its highest.
    pub(crate) peak_mb: f64,
    /// The request for each step, and the one after the last.
    pub(crate) requests: Vec<Received>,
}

impl Job {
    pub(crate) fn new(steps: Vec<Answer>) -> Self {
        Self::watched(steps, |_, _| {})
    }

    /// `watch` sees each request for a step, with the number of steps before it.
    pub(crate) fn watched(steps: Vec<Answer>, mut watch: impl FnMut(usize, &Received) + Send + 'static) -> Self {
        let (asked, count) = (Arc::<Mutex<Vec<usize>>>::default(), steps.len());
        let (log, mut steps) = (asked.clone(), steps.into_iter());
        let script = Script::from_fn(move |request| {
            let mut log = log.lock().expect("no holder panics");
            watch(log.len(), request);
            log.push(request.index());
            steps.next().unwrap_or_else(|| say("Done."))
        });
        let summary = format!("<summary>{SUMMARY_OPENING}{}</summary>", " One more part was looked at.".repeat(200));
        let script = script
            .when(asks_for_summary, Script::always(say(summary)))
            .when(|request| request.tool_names().is_empty(), Script::always(say("Noted.")));
        Self { server: Server::builder().forget_bodies().start(script), steps: count, asked }
    }

    /// Fails unless the program asks for every step and succeeds.
    pub(crate) fn run(&self, command: &mut Command) -> Result<Measurement> {
        let stderr = NamedTempFile::new()?;
        command.stdout(Stdio::null()).stderr(stderr.reopen()?);
        let (cpu_before, started) = (cpu_of_children()?, Instant::now());
        let mut child = exec::spawn(command)?;
        let mut peak_mb = 0.0;
        let ended = exec::poll(TIME_LIMIT, || {
            // The peak that `wait` reports would include this process's own, which a child inherits.
            peak_mb = status_mb(&child.id().to_string(), "VmHWM:").unwrap_or(peak_mb);
            Ok(child.try_wait()?)
        })?;
        let Some(status) = ended else {
            child.kill()?;
            child.wait()?;
            bail!("the job was still running after {TIME_LIMIT:?}");
        };
        let (log, asked) = (self.server.requests(), self.asked.lock().expect("no holder panics"));
        ensure!(
            status.success() && asked.len() == self.steps + 1,
            "{status} after {} of {} requests. Rejected: {:?}\n{}",
            asked.len(),
            self.steps + 1,
            self.server.rejections().first(),
            fs::read_to_string(stderr)?,
        );
        let requests = asked.iter().map(|index| log[*index].clone()).collect();
        Ok(Measurement { started, cpu: cpu_of_children()? - cpu_before, peak_mb, requests })
    }
}

impl Measurement {
    pub(crate) fn first_request(&self) -> Duration {
        self.requests[0].arrived() - self.started
    }

    /// The time from the end of each reply to the arrival of the next request.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = Duration> {
        self.requests.windows(2).filter_map(|pair| Some(pair[1].arrived() - pair[0].ended()?))
    }
}

fn asks_for_summary(request: &Received) -> bool {
    let messages = request.messages();
    let last = messages.last().and_then(|message| message.content().last());
    let words = last.map(|block| agent_core::text_of(std::slice::from_ref(block))).unwrap_or_default();
    let has_history = messages.len() > 2 || request.tool_names().is_empty();
    // The request that follows a summary speaks of one too, but holds ours among its few messages.
    let follows_one = messages.len() < 8 && request.contains(SUMMARY_OPENING);
    has_history && !follows_one && words.to_lowercase().contains("summar")
}

fn cpu_of_children() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().try_into()?))
}

/// A size from `/proc/PROCESS/status`.
pub(crate) fn status_mb(process: &str, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(kilobytes.with_context(|| format!("no {field}"))?.parse::<f64>()? / 1024.0)
}

pub(crate) fn median_ms(times: impl IntoIterator<Item = Duration>) -> f64 {
    let mut times = Vec::from_iter(times);
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}
