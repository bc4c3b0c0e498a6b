#![doc = include_str!("../README.md")]

pub mod compaction;
pub mod context;
pub mod cost;
pub mod event;
pub mod hook;
pub mod journal;
pub mod json;
pub mod message;
pub mod model;
pub mod permission;
pub mod secrets;
pub mod subagent;
pub mod text;
pub mod tool;
pub mod turn;

pub mod attempts;
mod blocking;
mod file_lock;
mod id;
mod part_error;
mod scope;
mod trace;

pub use async_trait::async_trait;
pub use jiff::Timestamp;
pub use tokio_util::sync::CancellationToken;

pub use blocking::off_thread;
pub use file_lock::FileLock;
pub use id::{Id, InvalidId};
pub use part_error::PartError;
pub use scope::{Scope, SubagentIdentity};
pub use trace::TraceContext;

// The names that most programs need. The rest are in their modules.
pub use compaction::{Compactor, ShrinkError};
pub use context::{Attachment, AttachmentSource, CommandInfo, ContextSource, PromptExpander, RoundContext};
pub use cost::{Charge, CostMeter, CostReport, Money, Tokens, Usage};
pub use event::{CompactionReport, Event, EventKind, RequestInfo};
pub use hook::{HookEvent, HookedStop, Hooks};
pub use journal::{Entry, History, Item, ItemKind, Journal, OutputStore, Record, StateChange, UserEntry, WorkState};
pub use message::{Block, Message, Role, ToolResult, ToolUse, text_of};
pub use model::{
    Catalog, Effort, FallbackNotice, Model, ModelError, ModelErrorKind, ModelEvent, ModelFacts, Observer, Prefix,
    Reply, Request, RequestPurpose, StopReason, ThinkingChoice, ToolSpec, Unobserved,
};
pub use permission::{
    Access, Approver, Behavior, CommandAnalysis, Decision, PermissionMode, PermissionPolicy, Question,
};
pub use secrets::Secrets;
pub use subagent::SubagentTask;
pub use tool::{CallOutcome, OutputKind, Tool, ToolContext, ToolExecutor, ToolOutput, ToolSource};
pub use turn::{CheckOutcome, End, EndClass, StopCheck, TurnEnd, TurnResult};
