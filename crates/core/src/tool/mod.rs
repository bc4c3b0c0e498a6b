//! The traits of tools and their executor, and what a tool call returns.

pub mod names;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    Access, Block, PartError, Scope, StateChange, ToolSpec, ToolUse, WorkState, context::TurnOverrides,
    journal::FileStamp, permission::Denial, text_of,
};

pub use names::{current_tool_name, former_tool_name};

/// Something that a model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, description and schema.
    fn spec(&self) -> &ToolSpec;

    /// With `Some`, the executor refuses a call with an argument that neither the schema nor this list names.
    /// A nested argument is listed with dots, as `todos.activeForm`. By default every argument is passed on.
    fn unlisted_arguments(&self) -> Option<&[&str]> {
        None
    }

    /// The argument that holds a path, if one does. The executor makes it absolute before anything else sees the call.
    /// If the schema does not require it, it defaults to the working folder.
    fn path_argument(&self) -> Option<&str> {
        None
    }

    /// Checks the arguments and says what a call with them would touch, without touching it.
    /// The error goes to the model. By default a call needs a rule that names the tool, and runs alone.
    fn inspect(&self, _input: &Value, _context: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects { access: Access::Unknown, concurrency: Concurrency::Exclusive })
    }

    /// Runs a call that has been allowed. Dropping the future must end whatever it started.
    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput;
}

/// Tools that come and go, such as an MCP server's.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// The tools on offer now, in an order that depends on nothing but their names.
    async fn tools(&self) -> Vec<Arc<dyn Tool>>;

    /// Whether they may have changed since they were last asked for. Asked every round.
    fn is_stale(&self) -> bool {
        false
    }
}

/// What a call would do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CallEffects {
    /// What it touches.
    pub access: Access,
    /// What it may run beside.
    pub concurrency: Concurrency,
}

impl CallEffects {
    /// A call that touches this.
    pub fn new(access: Access, concurrency: Concurrency) -> Self {
        Self { access, concurrency }
    }

    /// Whether the call itself could change a file. A subagent's calls answer for themselves.
    pub fn may_write(&self) -> bool {
        match self.access {
            Access::Read(_) | Access::Fetch(_) | Access::Named(_) | Access::Conversation => false,
            Access::Write(_) | Access::Command(_) | Access::Unknown => self.concurrency != Concurrency::ReadOnly,
        }
    }
}

/// What a call may run beside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    /// It changes nothing, so it runs beside others and may start while the reply still streams.
    ReadOnly,
    /// It runs beside others, but only once the reply is on record.
    Shared,
    /// It runs alone, after all calls before it and before all after it.
    Exclusive,
}

/// What a call may know: its scope, and the work state as the calls before it left it.
#[derive(Clone, Debug)]
pub struct ToolContext {
    /// The conversation.
    pub scope: Scope,
    state: Arc<WorkState>,
    // Laid over the shared state, so that no call has to copy it.
    changes: Vec<StateChange>,
}

impl ToolContext {
    /// The context of a batch's first call.
    pub fn new(scope: Scope, state: Arc<WorkState>) -> Self {
        Self { scope, state, changes: Vec::new() }
    }

    /// Takes in what a call changed, for the calls after it.
    pub fn apply(&mut self, changes: &[StateChange]) {
        self.changes.extend_from_slice(changes);
    }

    /// The folder against which relative paths are resolved.
    pub fn cwd(&self) -> &Path {
        let moved = self.changes.iter().rev().find_map(|change| match change {
            StateChange::Cwd(folder) => Some(folder),
            _ => None,
        });
        moved.or(self.state.cwd.as_ref()).unwrap_or(&self.scope.root)
    }

    /// This file as the model last saw it, if it has.
    pub fn last_seen(&self, file: &Path) -> Option<FileStamp> {
        let changed = self.changes.iter().rev().find_map(|change| match change {
            StateChange::FileRead(path, stamp) if path == file => Some(Some(*stamp)),
            StateChange::FileForgotten(path) if path == file => Some(None),
            _ => None,
        });
        changed.unwrap_or_else(|| self.state.files_read.get(file).copied())
    }
}

/// What a call gave.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model is shown.
    pub content: Vec<Block>,
    /// Whether the call failed.
    pub is_error: bool,
    /// What sort of text it is, which decides how it is capped.
    pub kind: OutputKind,
    /// Where the whole is, if the tool cut it and saved it.
    pub saved_at: Option<PathBuf>,
    /// The result as data, for programs; null if there is none.
    pub details: Value,
    /// What it changed. Nothing of this holds if the result is discarded.
    pub changes: Vec<StateChange>,
    /// What it sets for the rest of the turn.
    pub overrides: Option<TurnOverrides>,
    /// What it does to the turn.
    pub verdict: Option<TurnEffect>,
}

/// What sort of text a result holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputKind {
    /// Capped, and otherwise left as it is.
    #[default]
    Plain,
    /// A command's output: tidied and capped.
    Command,
    /// A file's content: never tidied, and capped at a higher limit.
    File,
}

/// A call's say on the turn that it is part of.
#[derive(Clone, Debug, PartialEq)]
pub enum TurnEffect {
    /// This is the structured value that the turn was to produce.
    Answer(Value),
    /// This was an attempt at that value, and wrong.
    WrongAnswer,
    /// The model cannot do the task, for this reason.
    GiveUp(String),
    /// A hook ends the turn, for this reason.
    HookStop(String),
    /// Whoever was asked for permission interrupts the turn.
    Interrupt,
}

impl ToolOutput {
    /// A success with these blocks.
    pub fn blocks(content: Vec<Block>) -> Self {
        Self { content, ..Self::default() }
    }

    /// A success with this text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::blocks(vec![Block::text(text)])
    }

    /// A failure. The text should say what to try next.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// The text blocks' words.
    pub fn to_text(&self) -> String {
        text_of(&self.content)
    }
}

/// How one call ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CallOutcome {
    /// The call, as the model made it.
    pub call: ToolUse,
    /// What it gave.
    pub output: ToolOutput,
    /// Why it did not run, if it was denied.
    pub denial: Option<Denial>,
    /// What hooks want the model to know, after the batch's results.
    pub notes: Vec<String>,
    /// How long the tool ran.
    pub duration: Duration,
    /// Whether the tool ran and could have changed a file.
    pub may_have_written: bool,
}

impl CallOutcome {
    /// A call that gave this output.
    pub fn new(call: ToolUse, output: ToolOutput) -> Self {
        Self { call, output, denial: None, notes: Vec::new(), duration: Duration::ZERO, may_have_written: false }
    }
}

/// Validates, judges and runs calls.
#[async_trait]
pub trait ToolExecutor: Send + Sync {
    /// The tools on offer. Asked before each turn; calls are answered from the list last given.
    async fn specs(&self) -> Vec<ToolSpec>;

    /// Whether they may have changed since, so that they are asked for again before the next round.
    fn is_stale(&self) -> bool {
        false
    }

    /// Starts on the calls of one reply.
    fn begin(&self, context: ToolContext) -> Box<dyn ToolBatch>;

    /// Runs a whole batch, for callers that do not stream.
    async fn run_all(&self, calls: Vec<ToolUse>, context: ToolContext) -> Vec<CallOutcome> {
        let mut batch = self.begin(context);
        let mut outcomes = Vec::with_capacity(calls.len());
        batch.commit(calls);
        while let Some(outcome) = batch.next().await {
            outcomes.push(outcome);
        }
        outcomes
    }
}

/// The calls of one reply. Dropping it ends those that run; before `commit`, that leaves no trace, not even an event.
#[async_trait]
pub trait ToolBatch: Send {
    /// Shows the next call while the reply still streams. It starts now only if it changes nothing and needs nobody.
    fn preview(&mut self, call: &ToolUse);

    /// The reply is on record, and these are its calls. A preview counts if it has the same place, name and input.
    fn commit(&mut self, calls: Vec<ToolUse>);

    /// The next outcome in call order; exactly one for each call, also after the scope is cancelled.
    /// A call that must run alone starts only here, so the caller can first record the outcomes before it.
    async fn next(&mut self) -> Option<CallOutcome>;
}
