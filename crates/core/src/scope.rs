use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use crate::{Id, PermissionMode, Secrets, event::EventSender, journal::StateRecorder};

/// Where a piece of work happens: what tools, hooks and checks may know of the conversation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scope {
    /// The session.
    pub session_id: Id,
    /// Its file, if it has one.
    pub transcript_path: Option<PathBuf>,
    /// The folder in which the conversation runs.
    pub root: PathBuf,
    /// The permission mode in force.
    pub permission_mode: PermissionMode,
    /// The subagent, if this is one's conversation.
    pub subagent: Option<SubagentIdentity>,
    /// The values to mask in any text that is cut, numbered or written to a file before the engine sees it.
    pub secrets: Secrets,
    /// Where to report.
    pub events: EventSender,
    /// Where to record a change that cannot wait for a result.
    pub recorder: StateRecorder,
    /// Fires when the turn is interrupted.
    pub cancel: CancellationToken,
}

/// Names a running subagent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubagentIdentity {
    /// Its id.
    pub id: String,
    /// The name of its definition.
    pub kind: String,
    /// The file of the main conversation, if that has one.
    pub main_transcript_path: Option<PathBuf>,
}

impl SubagentIdentity {
    /// A subagent of this kind.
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
        }
    }

    /// The variables by which a child process can tell that an agent started it.
    pub fn child_variables(&self) -> [(&'static str, String); 2] {
        [("CLAUDECODE", "1".to_owned()), ("CLAUDE_CODE_SESSION_ID", self.session_id.to_string())]
    }
}
