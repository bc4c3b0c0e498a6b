use agent_core::{
    Attachment, CallOutcome, End, Entry, Event, Id, ModelError, Record, Reply, Request, Rewrite, ShrinkError,
    ShrinkJob, StopVerdict, ToolUse, TurnOverrides, TurnResult, UserEntry,
};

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
    /// Answers [`Action::Gather`].
    Gathered(Vec<Addition>),
    /// Answers [`Action::Shrink`].
    Shrunk(Result<Option<Rewrite>, ShrinkError>),
    /// Answers [`Action::CallModel`].
    Replied {
        /// The reply, or why there is none.
        outcome: Result<Box<Reply>, ModelError>,
        /// The model that was asked last, if not the request's.
        fell_back_to: Option<String>,
    },
    /// Answers [`Action::RunTools`] and [`Action::NextToolResult`].
    ToolFinished(Box<CallOutcome>),
    /// Answers [`Action::CheckStop`].
    StopChecked(StopVerdict),
    /// Answers any action: the turn must end now.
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
    pub(crate) fn explained(self, during_tools: bool) -> (End, String) {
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
    Shrink(Box<ShrinkJob>),
    /// Call the model.
    CallModel(Request),
    /// Run these calls, and give the first outcome.
    RunTools(Vec<ToolUse>),
    /// Give the next outcome.
    NextToolResult,
    /// Ask the stop checks whether the turn may end.
    CheckStop {
        /// The model's last words.
        last_message: String,
        /// Whether a check has already objected in this turn.
        after_objection: bool,
    },
    /// The turn is over. Times and cost are left for the driver to fill in.
    Finish(Box<TurnResult>),
}
