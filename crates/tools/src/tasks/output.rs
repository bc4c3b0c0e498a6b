use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
    sync::OnceLock,
    time::Duration,
};

use agent_core::{
    Access, OutputKind, PartError, StateChange, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait, off_thread,
    tool::{CallEffects, Concurrency, names},
};
use rustix::fs::{Mode, OFlags};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Tasks;
use crate::{
    shell::last_states,
    typed::{TypedTool, impl_tool},
};

const DEFAULT_WAIT: Duration = Duration::from_secs(120);
const MAX_WAIT: Duration = Duration::from_secs(600);
/// How much of the end of the new output is returned.
const MAX_BYTES: u64 = 24_000;

/// Waits for a background command or subagent that the same conversation started, and gives its new output.
#[derive(Debug)]
pub struct TaskOutput {
    spec: OnceLock<ToolSpec>,
    tasks: Tasks,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Input {
    task_id: String,
    /// Default true
    block: Option<bool>,
    /// In ms. Default 120000
    timeout: Option<u64>,
}

impl TaskOutput {
    /// Creates the tool for the tasks in this registry.
    pub fn new(tasks: Tasks) -> Self {
        Self { spec: OnceLock::new(), tasks }
    }
}

impl_tool!(TaskOutput);

#[async_trait]
impl TypedTool for TaskOutput {
    type Input = Input;

    fn describe(&self, schema: Value) -> ToolSpec {
        ToolSpec::new(names::TASK_OUTPUT, "Waits for a background task to end, and returns its new output.", schema)
    }

    // It runs alone, so that the calls after it find the task's work done.
    fn effects(&self, _: Input, _: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Conversation, Concurrency::Exclusive))
    }

    async fn call(&self, input: Input, _: &ToolUse, context: &ToolContext) -> Result<ToolOutput, PartError> {
        let (id, wait) = (input.task_id, input.timeout.map_or(DEFAULT_WAIT, Duration::from_millis).min(MAX_WAIT));
        let wait = if input.block == Some(false) { Duration::ZERO } else { wait };
        let task = self.tasks.wait_for_own(&id, &context.scope, wait).await.map_err(|known| match &known[..] {
            [] => format!("There is no task {id}, nor any other."),
            known => format!("There is no task {id}. These are known: {}.", known.join(", ")),
        })?;
        let mut text = task.ending.clone().unwrap_or_else(|| format!("Task {id} is still running."));
        if let Some((path, shown)) = task.log {
            match off_thread(move || read_from(&path, shown)).await {
                Ok((new, _)) if new.trim().is_empty() => text += "\n(no new output)",
                Ok((new, end)) => {
                    self.tasks.mark_shown(&id, end);
                    text += &format!("\n{}", last_states(&new).trim_end());
                }
                Err(error) => text += &format!("\nIts output cannot be read: {error}."),
            }
            return Ok(finished(text, OutputKind::Command, task.ending.map(|_| id)));
        }
        Ok(finished(text, OutputKind::Plain, task.ending.map(|_| id)))
    }
}

fn finished(text: String, kind: OutputKind, ended: Option<String>) -> ToolOutput {
    let mut output = ToolOutput::text(text);
    output.kind = kind;
    output.changes.extend(ended.map(StateChange::TaskEnded));
    output
}

/// The end of what a log holds after `start`, and the offset at which that ends.
fn read_from(path: &Path, start: u64) -> io::Result<(String, u64)> {
    // A command could have put a link or a pipe in the log's place.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let from = start.max(file.metadata()?.len().saturating_sub(MAX_BYTES));
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(from))?;
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let gap = if from > start {
        format!("[{} bytes left out; see {}]\n", from - start, path.display())
    } else {
        String::new()
    };
    Ok((gap + &String::from_utf8_lossy(&bytes), from + bytes.len() as u64))
}
