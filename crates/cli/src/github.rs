//! A run's summary and outputs under GitHub Actions.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use agent_core::{Id, Secrets, TurnResult, off_thread};
use agent_report::Report;
use agent_runtime::{Agent, Environment};
use serde_json::Value;

const SUMMARY: &str = "GITHUB_STEP_SUMMARY";
const OUTPUT: &str = "GITHUB_OUTPUT";
/// GitHub drops a step's whole summary if it is larger.
const MAX_SUMMARY_BYTES: u64 = 1 << 20;
/// A later step gets an output as a variable, of which Linux takes 128 KiB.
const MAX_OUTPUT_BYTES: usize = 120 << 10;

/// Whether the step has a summary, which shows the run's change.
pub(crate) fn wants_summary(environment: &Environment) -> bool {
    environment.get(SUMMARY).is_some()
}

/// Sets the step's outputs from the result, and adds the session's report to its summary, where the variables name
/// those files. Returns a message for each thing that could not be written.
pub(crate) async fn publish(agent: &Agent, result: &TurnResult) -> Vec<String> {
    let target = |name| agent.variable(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let (secrets, mut problems) = (agent.controls().secrets().clone(), Vec::new());
    if let Some(target) = target(OUTPUT) {
        let text = outputs(result, agent.session_file().as_deref(), &secrets, &mut problems);
        problems.extend(append(OUTPUT, target, move |_| Ok(text)).await);
    }
    if let Some(target) = target(SUMMARY) {
        // Without a saved session, the result alone still gives the outcome.
        let mut report = agent.report().await;
        report.add_result(result);
        problems.extend(append(SUMMARY, target, move |used| summary(&report, used, &secrets)).await);
    }
    problems
}

fn summary(report: &Report, used: u64, secrets: &Secrets) -> io::Result<String> {
    let room = MAX_SUMMARY_BYTES.saturating_sub(used) as usize;
    // A mask may be longer than its secret.
    let tries =
        [room, room / 2].into_iter().map(|room| format!("\n\n{}", report.markdown_within(room.saturating_sub(2))));
    let fitting = tries.map(|text| secrets.mask(&text).into_owned()).find(|text| text.len() <= room);
    fitting
        .filter(|text| !text.trim().is_empty())
        .ok_or_else(|| io::Error::other("it has reached GitHub's limit of 1 MiB"))
}

fn outputs(result: &TurnResult, file: Option<&Path>, secrets: &Secrets, problems: &mut Vec<String>) -> String {
    let files: Value = result.files_changed.iter().map(|path| path.to_string_lossy()).collect();
    let structured = result.structured_output.as_ref().map(Value::to_string);
    let mut fit = |name: &'static str, value: &str, can_be_cut: bool| {
        let mut value = secrets.mask(value).replace('\0', "\u{fffd}");
        if value.len() > MAX_OUTPUT_BYTES {
            value.truncate(if can_be_cut { value.floor_char_boundary(MAX_OUTPUT_BYTES) } else { 0 });
            let fate = if can_be_cut { "cut" } else { "left empty" };
            problems.push(format!("the step's output `{name}` is over {} KiB, and was {fate}", MAX_OUTPUT_BYTES >> 10));
        }
        (name, value)
    };
    let outputs = [
        ("session_id", result.session_id.to_string()),
        ("session_file", file.map(|file| file.display().to_string()).unwrap_or_default()),
        ("is_error", (!result.is_success()).to_string()),
        ("terminal_reason", result.end.name().to_owned()),
        ("cost", result.cost.total().map(|cost| cost.dollars().to_string()).unwrap_or_default()),
        ("turns", result.rounds.to_string()),
        fit("result", structured.as_ref().unwrap_or(&result.text), structured.is_none()),
        fit("error", result.error.as_deref().unwrap_or_default(), true),
        fit("structured_output", structured.as_deref().unwrap_or_default(), false),
        fit("files_changed", &files.to_string(), false),
    ];
    // The delimiter is random and chosen after the values, so none of them can contain it.
    let delimiter = format!("end_{}", Id::random());
    outputs.iter().map(|(name, value)| format!("\n{name}<<{delimiter}\n{value}\n{delimiter}\n")).collect()
}

/// Appends what `text` makes of the file's current size. Returns a message if that fails.
async fn append(
    variable: &str,
    path: PathBuf,
    text: impl FnOnce(u64) -> io::Result<String> + Send + 'static,
) -> Option<String> {
    let subject = format!("{variable} ({})", path.display());
    let writing = off_thread(move || {
        if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
            return Err(io::Error::other("it is a pipe, which could block the run forever"));
        }
        let mut file = OpenOptions::new().append(true).create(true).open(path)?;
        file.write_all(text(file.metadata()?.len())?.as_bytes())
    });
    let error = writing.await.err()?;
    Some(format!("{subject} could not be written: {error}"))
}
