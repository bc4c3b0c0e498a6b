use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use crate::{Id, PermissionMode, Secrets, TraceContext, event::EventSender, journal::StateRecorder};

/// What tools, hooks and checks know of the conversation in which they run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scope {
    /// The session's id.
    pub session_id: Id,
    /// The session's file, if it has one.
    pub transcript_path: Option<PathBuf>,
    /// The folder in which the conversation runs.
    pub root: PathBuf,
    /// The current permission mode.
    pub permission_mode: PermissionMode,
    /// The subagent whose conversation this is; `None` in the main conversation.
    pub subagent: Option<SubagentIdentity>,
    /// The values to mask in any text that is cut, numbered or written to a file before the engine sees it.
    pub secrets: Secrets,
    /// Sends events to the engine's consumer.
    pub events: EventSender,
    /// Records a change to the work state before a tool call has its result.
    pub recorder: StateRecorder,
    /// Is cancelled when the turn is interrupted.
    pub cancel: CancellationToken,
    /// The span under which the work lies, if the run is traced.
    pub trace: Option<TraceContext>,
}

/// Identifies a running subagent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubagentIdentity {
    /// The subagent's id.
    pub id: String,
    /// The name of the subagent's definition.
    pub kind: String,
    /// The file of the main conversation, if that has one.
    pub main_transcript_path: Option<PathBuf>,
}

impl SubagentIdentity {
    /// A scope for work outside any engine. It has a new session id, and discards events.
    pub fn new(id: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { id: id.into(), kind: kind.into(), main_transcript_path: None }
    }
}

impl Scope {
    /// A scope for work outside any engine: a new session, and nobody to hear its events.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            session_id: Id::random(),
            transcript_path: None,
            root: root.into(),
            permission_mode: PermissionMode::default(),
            subagent: None,
            secrets: Secrets::default(),
            events: EventSender::discarding(),
            recorder: StateRecorder::default(),
            cancel: CancellationToken::new(),
            trace: None,
        }
    }

    /// Moves the trace into the span of the tool call or hook of this id.
    pub fn enter_span(&mut self, id: Id) {
        self.trace = self.trace.as_ref().map(|trace| trace.within(id));
    }

    /// The variables by which a child process can tell that an agent started it, and join its trace.
    pub fn child_variables(&self) -> Vec<(&'static str, String)> {
        let mut variables =
            vec![("CLAUDECODE", "1".to_owned()), ("CLAUDE_CODE_SESSION_ID", self.session_id.to_string())];
        variables.extend(self.trace.as_ref().map(|trace| ("TRACEPARENT", trace.traceparent())));
        variables
    }
}
