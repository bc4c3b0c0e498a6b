//! A thousand conversations at once through the library, in a process of their own.

use std::{
    env, fs,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use agent_runtime::{Builder, Environment, Options};
use agent_testkit::{Gate, Script, Server, call, say};
use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{exec, measure::status_mb, program, scratch::Scratch, table::Findings};

/// Makes this program the one that holds the conversations.
pub(crate) const ROLE_VARIABLE: &str = "BENCH_CROWD";
const CONVERSATIONS: usize = 1_000;
const TURNS: usize = 20;

pub(crate) fn measure() -> Result<Findings> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let scratch = Scratch::new(&[("notes.txt", &"A line of notes.\n".repeat(TURNS))])?;
    // No conversation may end before all have reached their last turn, so the peak holds them all.
    let (all_there, mut waiting) = (Gate::new(), 0);
    let server = Server::builder().forget_bodies().start(Script::from_fn(move |request| {
        let turn = request.all_tool_results().len() + 1;
        if turn < TURNS {
            return call("Read", json!({"file_path": "notes.txt", "offset": turn, "limit": 1}));
        }
        waiting += 1;
        if waiting == CONVERSATIONS {
            all_there.open();
        }
        say("Done.").hold(&all_there)
    }));
    let printed = exec::read(scratch.client(env::current_exe()?, server.url()).env(ROLE_VARIABLE, "1"))?;
    ensure!(server.request_count() == CONVERSATIONS * TURNS, "{} requests came", server.request_count());
    Ok(serde_json::from_str(&printed)?)
}

/// Holds the conversations on one thread, and prints the findings as JSON.
pub(crate) fn converse() -> Result<()> {
    let watch = Arc::new(Mutex::new(BlockWatch::default()));
    let (on_park, on_unpark) = (watch.clone(), watch.clone());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .on_thread_unpark(move || on_unpark.lock().expect("no holder panics").wake())
        .on_thread_park(move || on_park.lock().expect("no holder panics").rest())
        .build()?;
    let mut options = Options::default();
    options.model = Some(program::MODEL.to_owned());
    let builder = Builder::new(".", Environment::of_process()).options(options);

    let (before, started) = (status_mb("self", "VmRSS:")?, Instant::now());
    watch.lock().expect("no holder panics").wake();
    runtime.block_on(async {
        let mut conversations = JoinSet::new();
        for builder in std::iter::repeat_n(builder, CONVERSATIONS) {
            conversations.spawn(async { anyhow::Ok(builder.build().await?.ask(program::TASK).await) });
        }
        for result in conversations.join_all().await {
            let result = result?;
            ensure!(result.is_success(), "a conversation failed: {:?}", result.error);
        }
        Ok(())
    })?;
    let mut watch = watch.lock().expect("no holder panics");
    watch.rest();
    let each = (status_mb("self", "VmHWM:")? - before) / CONVERSATIONS as f64;
    let (seconds, blocked) = (started.elapsed().as_secs_f64(), watch.blocked.as_secs_f64());
    let findings = [
        ("1,000 conversations of 20 turns at once: memory, history included", format!("{each:.2} MB each")),
        ("The same: time for which their one thread was blocked", format!("{blocked:.2} s of {seconds:.1} s")),
    ];
    println!("{}", json!(findings));
    Ok(())
}

/// Adds up the time in which the runtime's thread had work, yet was neither running nor waiting for a core.
#[derive(Default)]
struct BlockWatch {
    woke: Option<(Instant, Duration)>,
    blocked: Duration,
}

impl BlockWatch {
    fn wake(&mut self) {
        self.woke = Some((Instant::now(), runnable_time()));
    }

    fn rest(&mut self) {
        if let Some((at, runnable)) = self.woke.take() {
            self.blocked += at.elapsed().saturating_sub(runnable_time() - runnable);
        }
    }
}

fn runnable_time() -> Duration {
    let read = || -> Result<Duration> {
        // The file's own figure for time on a core lags by up to a tick.
        let running = Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime))?;
        let figures = fs::read_to_string("/proc/thread-self/schedstat")?;
        Ok(running + Duration::from_nanos(figures.split(' ').nth(1).context("no time on the run queue")?.parse()?))
    };
    read().expect("the kernel reports scheduling")
}
