//! The traits of tools and their executor, and what a tool call returns.

mod changes;
mod deferred;
pub mod names;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use crate::{
    Access, Block, PartError, Scope, StateChange, ToolSpec, ToolUse, WorkState, context::TurnOverrides,
    journal::FileStamp, permission::Denial, text_of,
};

use changes::ChangeLog;
pub use names::{current_tool_name, former_tool_name};

/// A tool that a model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// The tool's name, description and input schema.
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

    /// Whether an executor may offer only the tool's name, until the model asks for its definition.
    fn is_deferrable(&self) -> bool {
        false
    }

    /// Guidance that the tool shares with others, such as their server's. The model gets it once for all of them.
    fn instructions(&self) -> Option<&str> {
        None
    }

    /// Validates the arguments and reports what the call would do, without doing it. An error goes to the model. By
    /// default a call needs a rule that names the tool, and runs alone.
    fn inspect(&self, _input: &Value, _context: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects { access: Access::Unknown, concurrency: Concurrency::Exclusive })
    }

    /// Runs a call that has been allowed. Dropping the future must end whatever it started.
    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput;
}

/// Supplies tools that can change during a conversation, such as an MCP server's.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// The tools on offer now, in an order that depends on nothing but their names.
    async fn tools(&self) -> Vec<Arc<dyn Tool>>;

    /// Whether the tools may have changed since [`tools`](Self::tools) was last called. It is called every round.
    fn is_stale(&self) -> bool {
        false
    }
}

/// What a tool call would do, as [`Tool::inspect`] reports it.
#[derive(Clone, Debug, PartialEq, derive_more::Constructor)]
#[non_exhaustive]
pub struct CallEffects {
    /// What the call reads, writes or runs.
    pub access: Access,
    /// Whether the call may run concurrently with others.
    pub concurrency: Concurrency,
}

impl CallEffects {
    /// Whether the call itself could change a file. A subagent's calls are counted separately.
    pub fn may_write(&self) -> bool {
        match self.access {
            Access::Read(_) | Access::Fetch(_) | Access::Named(_) | Access::Conversation => false,
            Access::Write(_) | Access::Command(_) | Access::Unknown => self.concurrency != Concurrency::ReadOnly,
        }
    }
}

/// Whether a tool call may run concurrently with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    /// The call changes nothing, so it runs concurrently and may start while the reply still streams.
    ReadOnly,
    /// The call runs concurrently, but only once the reply is recorded.
    Shared,
    /// The call runs alone, after all earlier calls and before all later ones.
    Exclusive,
}

/// What a tool call knows: its scope, and the work state as the calls before it left it.
#[derive(Clone, Debug)]
pub struct ToolContext {
    /// The conversation's scope.
    pub scope: Scope,
    state: Arc<WorkState>,
    // Earlier calls' changes, kept apart from `state` so that no call has to copy it.
    changes: ChangeLog,
}

impl ToolContext {
    /// The context of a batch's first call.
    pub fn new(scope: Scope, state: Arc<WorkState>) -> Self {
        Self { scope, state, changes: ChangeLog::default() }
    }

    /// Applies a call's changes, for the calls after it.
    pub fn apply(&mut self, changes: &[StateChange]) {
        self.changes.extend(changes);
    }

    /// The folder against which relative paths are resolved.
    pub fn cwd(&self) -> &Path {
        self.changes.cwd().or(self.state.cwd.as_deref()).unwrap_or(&self.scope.root)
    }

    /// The stamp that this file had when the model last read or wrote it, if it has.
    pub fn last_seen(&self, file: &Path) -> Option<FileStamp> {
        self.changes.last_seen(file).unwrap_or_else(|| self.state.files_read.get(file).copied())
    }
}

/// What a tool call returned.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The blocks that the model is shown.
    pub content: Vec<Block>,
    /// Whether the call failed.
    pub is_error: bool,
    /// The kind of text, which decides how it is cut to size.
    pub kind: OutputKind,
    /// The file that holds the whole output, if the tool cut it.
    pub saved_at: Option<PathBuf>,
    /// The result as data, for programs; null if there is none.
    pub details: Value,
    /// The call's changes to the work state. They are dropped if the result is discarded.
    pub changes: Vec<StateChange>,
    /// The settings that the call overrides for the rest of the turn.
    pub overrides: Option<TurnOverrides>,
    /// The call's effect on the turn, such as ending it.
    pub effect: Option<TurnEffect>,
}

/// The kind of text in a tool's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputKind {
    /// Text that is cut to size, and otherwise left as it is.
    #[default]
    Plain,
    /// A command's output, which is tidied and cut to size.
    Command,
    /// A file's content, which is never tidied and has a higher limit.
    File,
}

/// A tool call's effect on its turn.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEffect {
    /// The call gave the turn's structured output.
    Answer(Value),
    /// The call gave structured output that was rejected.
    WrongAnswer,
    /// The model cannot do the task, for this reason.
    GiveUp(String),
    /// A hook ends the turn, for this reason.
    HookStop(String),
    /// The approver of a permission prompt interrupts the turn.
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

    /// The text of the text blocks, joined by line breaks.
    pub fn to_text(&self) -> String {
        text_of(&self.content)
    }
}

/// How one tool call ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CallOutcome {
    /// The tool call as the model made it, or the [one that it stands for](ToolUse::unwrapped).
    pub call: ToolUse,
    /// What the call returned.
    pub output: ToolOutput,
    /// Why the call did not run, if it was denied.
    pub denial: Option<Denial>,
    /// Text from hooks for the model, which follows the batch's results.
    pub notes: Vec<String>,
    /// How long the tool ran.
    pub duration: Duration,
    /// Whether the tool ran and could have changed a file.
    pub may_have_written: bool,
}

impl CallOutcome {
    /// The outcome of a call that returned this output.
    pub fn new(call: ToolUse, output: ToolOutput) -> Self {
        Self { call, output, denial: None, notes: Vec::new(), duration: Duration::ZERO, may_have_written: false }
    }
}

/// Validates tool calls, checks their permission and runs them.
#[async_trait]
pub trait ToolExecutor: Send + Sync {
    /// The tools on offer. It is called before each turn, and tool calls are run against the list that it last
    /// returned.
    async fn specs(&self) -> Vec<ToolSpec>;

    /// The names of the further tools that the last [`specs`](Self::specs) left for the model to load on demand.
    fn deferred_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether the tools may have changed, so that [`specs`](Self::specs) is called again before the next round.
    fn is_stale(&self) -> bool {
        false
    }

    /// The policy that judges the calls. An engine changes its mode, and adds a command's rules to it for a turn.
    fn policy(&self) -> Option<Arc<dyn crate::PermissionPolicy>> {
        None
    }

    /// Starts a batch for the tool calls of one reply.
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

/// The tool calls of one reply. Dropping it ends those that run. Before `commit` that leaves no trace, not even an
/// event.
#[async_trait]
pub trait ToolBatch: Send {
    /// Adds the next call while the reply still streams. It starts now only if it is read-only and needs no hook or
    /// prompt.
    fn preview(&mut self, call: &ToolUse);

    /// Sets the calls once their reply is recorded. A previewed call is reused if its position, name and input match.
    fn commit(&mut self, calls: Vec<ToolUse>);

    /// The next outcome in call order; exactly one for each call, also after the scope is cancelled.
    /// A call that must run alone starts only here, so the caller can first record the outcomes before it.
    async fn next(&mut self) -> Option<CallOutcome>;
}
