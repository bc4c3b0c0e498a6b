use agent_core::{
    Attachment, CallOutcome, CheckOutcome, End, Entry, Event, Id, ModelError, Record, Reply, Request, ShrinkError,
    Timestamp, ToolUse, TurnResult, UserEntry,
    compaction::{CompactedHistory, CompactionJob},
    context::TurnOverrides,
};

use super::{Early, TurnFacts};

/// What a driver tells the machine.
#[derive(Debug)]
pub(crate) enum Input {
    /// A turn begins with these entries, a prompt among them. Any turn before it is abandoned.
    Begin {
        /// The entries.
        additions: Vec<Addition>,
        /// The model and effort for this turn.
        overrides: TurnOverrides,
    },
    /// A turn only records these entries.
    Store(Vec<Addition>),
    /// A turn records these entries and summarises history.
    Compact {
        /// The entries.
        additions: Vec<Addition>,
        /// What the summary should dwell on.
        focus: Option<String>,
    },
    /// A turn is over before it has reached the model.
    Early(Early),
    /// Answers [`Action::Gather`].
    Gathered(Vec<Addition>),
    /// Answers [`Action::Shrink`].
    Shrunk(Result<Option<CompactedHistory>, ShrinkError>),
    /// Answers [`Action::CallModel`].
    Replied {
        /// The reply, or why there is none.
        outcome: Result<Box<Reply>, ModelError>,
        /// The model that was asked last, if not the request's.
        fell_back_to: Option<String>,
    },
    /// Answers [`Action::RunTools`] and [`Action::NextToolResult`].
    ToolFinished(Box<CallOutcome>),
    /// Answers [`Action::RunCheck`].
    Checked(CheckOutcome),
    /// Answers [`Action::RunStopHooks`].
    StopHooksRan {
        /// Why the model should go on.
        objection: Option<String>,
        /// Why it must not be asked again.
        stop: Option<String>,
    },
    /// Answers [`Action::StopProcesses`].
    ProcessesStopped,
    /// Answers [`Action::Conclude`].
    Concluded(Box<TurnFacts>),
    /// Answers [`Action::Sync`], with the journal's error.
    Synced(Result<(), String>),
    /// Answers any action that [can be halted](Action::can_be_halted): the turn must end now.
    Halt(Halt),
}

/// Why a turn must end now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// The caller said so.
    Interrupted,
    /// The caller said so, and wants open calls left open.
    Suspended,
    /// The deadline has passed.
    Timeout,
    /// The journal failed with this error.
    JournalFailed(String),
}

impl Halt {
    pub(super) fn explained(self, during_tools: bool) -> (End, String) {
        match self {
            Self::Interrupted | Self::Suspended => {
                (if during_tools { End::AbortedTools } else { End::AbortedStreaming }, "Interrupted.".to_owned())
            }
            Self::Timeout => (End::Timeout, "Reached the time limit.".to_owned()),
            Self::JournalFailed(error) => (End::JournalFailed, format!("The session could not be saved: {error}")),
        }
    }
}

/// An entry for the machine to record.
#[derive(Clone, Debug)]
pub(crate) struct Addition {
    /// Its id; the machine's next if `None`.
    pub id: Option<Id>,
    /// The entry.
    pub entry: Entry,
}

impl From<Entry> for Addition {
    fn from(entry: Entry) -> Self {
        Self { id: None, entry }
    }
}

impl From<UserEntry> for Addition {
    fn from(entry: UserEntry) -> Self {
        Entry::User(entry).into()
    }
}

impl From<Attachment> for Addition {
    fn from(attachment: Attachment) -> Self {
        if attachment.text.is_empty() {
            return Entry::State(attachment.changes).into();
        }
        UserEntry::from(attachment).into()
    }
}

/// What the machine tells a driver to do, in this order.
#[derive(Debug)]
pub(crate) struct Step {
    /// Store these.
    pub records: Vec<Record>,
    /// Report these.
    pub events: Vec<Event>,
    /// Do this.
    pub action: Action,
}

/// The one thing that the machine waits for.
#[derive(Debug)]
pub(crate) enum Action {
    /// Collect attachments and queued messages.
    Gather,
    /// Have the compactor shrink history.
    Shrink(Box<CompactionJob>),
    /// Call the model.
    CallModel(Request),
    /// Run these calls, and give the first outcome.
    RunTools(Vec<ToolUse>),
    /// Give the next outcome.
    NextToolResult,
    /// Ask one check whether the turn may end.
    RunCheck(Check),
    /// Ask the stop hooks whether the turn may end.
    RunStopHooks {
        /// The model's last words.
        last_message: String,
        /// Whether a check or hook has already objected in this turn.
        after_objection: bool,
    },
    /// End the processes that could still change the working tree.
    StopProcesses,
    /// End all work of the turn, and collect what its result needs.
    Conclude {
        /// How the turn ends, unless the facts fail it.
        end: End,
        /// When the turn began.
        started: Timestamp,
    },
    /// Make the journal durable.
    Sync,
    /// Give the caller this result.
    Finish(Box<TurnResult>),
}

impl Action {
    /// Whether an interrupt or a journal's error may take its place. A turn that is already ending goes on to its result.
    pub(crate) fn can_be_halted(&self) -> bool {
        !matches!(self, Self::Conclude { .. } | Self::Sync | Self::Finish(_))
    }
}

/// A check, by its place in its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Check {
    /// Runs before the stop hooks.
    BeforeHooks(usize),
    /// Runs after the stop hooks, on a tree that nothing else changes.
    Final(usize),
}
