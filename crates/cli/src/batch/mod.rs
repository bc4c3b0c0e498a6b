//! `agent batch` and its subcommands.

mod progress;
pub(crate) mod reports;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use agent_batch::{Batch, Error, Progress, Status, Summary, Tasks};
use agent_runtime::{Environment, SetupError};
use progress::BatchProgress;
use tokio::{io::AsyncWriteExt, sync::mpsc};

use crate::{
    args::{self, BatchArgs, BatchCommand},
    exit,
    shutdown::{Cause, Shutdown},
    stderr,
};

/// How long stopped tasks have to save their patches. Kubernetes waits 30 s before it kills.
const GRACE: Duration = Duration::from_secs(25);
/// The same after a signal under GitHub Actions, whose runner kills a cancelled step after 10 s.
const GITHUB_GRACE: Duration = Duration::from_secs(9);
/// How many bad lines, or ids of one kind, are named.
const MAX_NAMED: usize = 50;

pub(crate) async fn dispatch(mut args: BatchArgs) -> Result<u8, SetupError> {
    let (file, outcome) = match args.command.take() {
        Some(BatchCommand::Merge { tasks, folders, out, repeat }) => {
            (tasks.clone(), merge(&tasks, folders, out, repeat))
        }
        Some(BatchCommand::Compare { folders, format }) => return reports::compare(&folders, format),
        None => {
            let file = args.tasks.take().expect("the parser requires it");
            (file.clone(), run(&file, args).await)
        }
    };
    outcome.or_else(|error| report_error(&file, error))
}

async fn run(file: &Path, args: BatchArgs) -> Result<u8, Error> {
    let tasks = Tasks::read(file)?.repeat(args.repeat)?;
    let (environment, mut options) = (Environment::of_process(), args.engine.into_options()?);
    options.own_files = args::redirections().collect();
    let (shutdown, out) = (Shutdown::listen(&options)?, args::output_folder(args.out, file));
    let progress = BatchProgress::new(args.progress, &environment);
    let batch = Batch::new(tasks, ".", &out, environment).options(options);
    let batch = batch.jobs(args.jobs).shard(args.shard).retry_failed(args.retry_failed);

    // Unbounded, so that a slow reader cannot block running tasks. It holds at most one line for each task.
    let (lines, unprinted) = mpsc::unbounded_channel();
    let signalled = async {
        // The batch enforces the time limit itself, and names it in the results.
        if shutdown.requested().await == Cause::Timeout {
            std::future::pending().await
        }
    };
    let running = batch.run(signalled, move |event| {
        progress.show(event);
        if let Progress::Skipped(result) | Progress::Ended(result) = event {
            let _ = lines.send(agent_headless::defuse_json(&result.to_line()).into_owned());
        }
    });
    let (summary, printed) = tokio::select! {
        both = async { tokio::join!(running, print(unprinted)) } => both,
        cause = grace_expired(&shutdown) => return Ok(cause.exit_code()),
    };
    let code = print_summary(&summary?, &out);
    if let Err(error) = printed {
        stderr::print(&format!("stdout cannot be written: {error}"));
    }
    let signal = shutdown.cause().filter(|cause| *cause != Cause::Timeout && code != exit::SUCCESS);
    Ok(signal.map_or(code, Cause::exit_code))
}

async fn grace_expired(shutdown: &Shutdown) -> Cause {
    let is_cancelled_step =
        shutdown.requested().await != Cause::Timeout && Environment::of_process().is_on("GITHUB_ACTIONS");
    shutdown.grace_expired_after(if is_cancelled_step { GITHUB_GRACE } else { GRACE }).await
}

async fn print(mut lines: mpsc::UnboundedReceiver<String>) -> std::io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(line) = lines.recv().await {
        stdout.write_all(line.as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}

fn merge(file: &Path, mut folders: Vec<PathBuf>, out: Option<PathBuf>, repeat: NonZeroUsize) -> Result<u8, Error> {
    let out = args::output_folder(out, file);
    if folders.is_empty() {
        folders.push(out.clone());
    }
    Ok(print_summary(&agent_batch::merge(&Tasks::read(file)?.repeat(repeat)?, &folders, &out)?, &out))
}

/// Names the tasks that did not succeed, by their reason, and gives the exit code.
fn print_summary(summary: &Summary, out: &Path) -> u8 {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for result in summary.results.iter().filter(|result| result.status != Status::Succeeded) {
        let why = result.error.as_ref().filter(|_| result.status == Status::Missing);
        groups.entry((result.status, why.unwrap_or(&result.terminal_reason))).or_default().push(&*result.id);
    }
    for ((status, why), ids) in groups {
        let (named, rest) = ids.split_at(ids.len().min(MAX_NAMED));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        stderr::print(&format!("{} ({}): {}{more}", status.name(), why.trim_end_matches('.'), named.join(" ")));
    }
    stderr::print(&format!("{summary}; the results are in {}", out.display()));
    exit::of_class(summary.class())
}

fn report_error(file: &Path, error: Error) -> Result<u8, SetupError> {
    match error {
        Error::Setup(error) => Err(error),
        Error::BadLines(lines) => {
            lines.iter().take(MAX_NAMED).for_each(|line| stderr::print(&format!("{}: {line}", file.display())));
            let count = if lines.len() == 1 { "1 bad line".to_owned() } else { format!("{} bad lines", lines.len()) };
            Err(SetupError::new(file.display(), format!("{count}, so no task was run")))
        }
        error => {
            stderr::print(&error.to_string());
            Ok(if matches!(error, Error::Busy(_)) { exit::TRY_AGAIN } else { exit::FAILURE })
        }
    }
}
