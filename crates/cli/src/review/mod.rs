//! `agent review`.

mod options;
mod parts;
mod slash_command;

use std::{fs::File, io::Read, path::Path};

use agent_core::{Event, off_thread};
use agent_process::Launcher;
use agent_review::{Change, Format, Previous, Target};
use agent_runtime::{Controls, Environment, SetupError, holds_secret};
use parts::Reviewer;
pub(crate) use slash_command::SlashCommand;
use tokio::io::AsyncWriteExt;

use crate::{
    args::ReviewArgs,
    exit,
    progress::{self, Progress},
    shutdown::Shutdown,
    stderr,
};

const MAX_PREVIOUS_BYTES: u64 = 64 << 20;

pub(crate) async fn run(args: ReviewArgs) -> Result<u8, SetupError> {
    let target = args.target();
    let options = args.engine.into_options()?;
    let shutdown = Shutdown::listen(&options)?;
    let reviewer = Reviewer::new(options, args.focus, &shutdown)?;
    let mut progress = Progress::new(args.progress, progress::in_ci(&Environment::of_process()));

    let running = async {
        let previous = match args.previous {
            Some(file) => off_thread(move || read_previous(&file)).await?,
            None => Previous::default(),
        };
        let mut change = read_change(&target).await?;
        let show = async |event: &Event, _: &Controls| progress.show(event);
        let (mut review, result) = reviewer.review(&mut change, show).await?;
        review.drop_known(&previous);

        // The text lists these itself, and a GitLab report has no place for the files that were left out.
        let not_reviewed = review.not_reviewed().iter().filter(|_| args.format != Format::Text);
        not_reviewed.for_each(|file| stderr::print(&format!("not reviewed: {} ({})", file.path, file.reason)));
        let left_out = review.left_out().iter().filter(|_| args.format == Format::Gitlab);
        left_out.for_each(|file| stderr::print(&format!("left out: {} ({})", file.path, file.reason)));
        if let Err(error) = print(&review.render(args.format)).await {
            stderr::print(&format!("stdout cannot be written: {error}"));
            return Ok(exit::FAILURE);
        }
        Ok(match (review.worst(), args.fail_on) {
            (Some(worst), Some(limit)) if worst >= limit && shutdown.cause().is_none() => {
                stderr::print(&format!("a finding of {worst} severity reaches --fail-on {limit}"));
                exit::FAILURE
            }
            _ => reviewer.exit_code(&result),
        })
    };
    tokio::select! {
        code = running => code,
        cause = shutdown.grace_expired() => Ok(cause.exit_code()),
    }
}

async fn read_change(target: &Target) -> Result<Change, SetupError> {
    let launcher = Launcher::new(std::env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(holds_secret)));
    Change::read(&launcher, ".", target).await.map_err(|error| SetupError::caused_by("cannot read the change", error))
}

fn read_previous(path: &Path) -> Result<Previous, SetupError> {
    let (subject, mut text) = (format!("--previous {}", path.display()), String::new());
    let reading = File::open(path).and_then(|file| file.take(MAX_PREVIOUS_BYTES + 1).read_to_string(&mut text));
    if reading.map_err(|error| SetupError::caused_by(&subject, error))? as u64 > MAX_PREVIOUS_BYTES {
        return Err(SetupError::new(subject, format!("it is over {} MiB", MAX_PREVIOUS_BYTES >> 20)));
    }
    text.parse().map_err(|error: agent_review::Error| SetupError::caused_by(subject, error))
}

async fn print(text: &str) -> std::io::Result<()> {
    let text = if progress::runner_reads_stdout() { agent_headless::defuse(text) } else { text.into() };
    let mut stdout = tokio::io::stdout();
    stdout.write_all(text.as_bytes()).await?;
    stdout.flush().await
}
