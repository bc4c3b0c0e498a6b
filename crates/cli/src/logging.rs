//! `--debug`.

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    sync::{Arc, Mutex, OnceLock},
};

use agent_core::{CompactionReport, Event, EventKind, ModelEvent, RequestInfo, Secrets};
use agent_runtime::{SetupError, holds_secret};
use tracing::{Level, debug};
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{args::IoArgs, stderr};

/// The secrets to keep out of the log. All are known only once the settings have been read.
pub(crate) type LogSecrets = Arc<OnceLock<Secrets>>;

pub(crate) fn start(args: &IoArgs) -> Result<LogSecrets, SetupError> {
    let secrets = LogSecrets::default();
    let file = match (&args.debug_file, &args.debug) {
        (Some(path), _) => {
            let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path);
            Some(file.map_err(|error| SetupError::caused_by(format!("--debug-file {}", path.display()), error))?)
        }
        (None, Some(_)) => None,
        (None, None) => return Ok(secrets),
    };
    // A filter of bare words, as scripts written for `claude` pass, names none of our targets and so selects them all.
    let filter = match args.debug.as_deref().filter(|filter| filter.contains('=') || filter.parse::<Level>().is_ok()) {
        Some(filter) => filter.parse().map_err(|error| SetupError::caused_by("--debug", error))?,
        None => Targets::new().with_target("agent", Level::DEBUG),
    };
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let at_start = Secrets::new(variables.filter(|(name, _)| holds_secret(name)));
    let writer = Mutex::new(MaskingWriter { file, at_start, secrets: secrets.clone() });
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(writer).with_filter(filter))
        .init();
    Ok(secrets)
}

/// Masks and sanitizes each log record. The formatter gives a whole record in one write.
struct MaskingWriter {
    /// `None` for stderr.
    file: Option<File>,
    /// Stands in for `secrets` during the set-up.
    at_start: Secrets,
    secrets: LogSecrets,
}

impl Write for MaskingWriter {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let mut text = String::from_utf8_lossy(record).into_owned();
        self.secrets.get().unwrap_or(&self.at_start).mask_string(&mut text);
        let line = stderr::sanitize(&text) + "\n";
        match &mut self.file {
            // A log that cannot be written must not end the run.
            Some(file) => _ = file.write_all(line.as_bytes()),
            None => stderr::write(line),
        }
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Logs what happened, without the content of prompts, replies or results.
pub(crate) fn log_event(event: &Event) {
    let subagent = event.parent_call.as_deref();
    match &event.kind {
        EventKind::TurnStarted(info) => {
            debug!(subagent, session = %info.session_id, model = info.model, "turn started")
        }
        EventKind::RequestStarted(RequestInfo { model, reason, .. }) => debug!(subagent, model, ?reason, "request"),
        EventKind::Model(ModelEvent::Partial(_)) => {}
        EventKind::Model(event) => debug!(subagent, ?event, "model"),
        EventKind::Reply(reply) => debug!(subagent, stop = ?reply.stop_reason, request = reply.request_id, "reply"),
        EventKind::ToolFinished(outcome) => {
            let (failed, denied) = (outcome.output.is_error, outcome.denial.is_some());
            debug!(subagent, tool = outcome.call.name, id = outcome.call.id, failed, denied, took = ?outcome.duration, "call");
        }
        EventKind::HookFinished(run, report) => debug!(subagent, run.name, report.exit_code, report.failure, "hook"),
        EventKind::CompactionEnded(CompactionReport { trigger, pre_tokens, post_tokens, .. }) => {
            debug!(subagent, ?trigger, pre_tokens, post_tokens, "compaction");
        }
        EventKind::Finished(result) => debug!(subagent, end = result.end.name(), result.rounds, "turn ended"),
        _ => {}
    }
}
