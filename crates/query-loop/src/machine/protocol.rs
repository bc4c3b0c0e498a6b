use agent_core::{
    Attachment, Block, CallOutcome, CheckOutcome, End, Entry, Event, Id, ModelError, Record, Reply, Request,
    ShrinkError, Timestamp, ToolUse, TurnResult, UserEntry,
    compaction::{CompactedHistory, CompactionJob},
    context::TurnOverrides,
};

use super::{EarlyEnd, TurnReport};

/// What a driver tells the machine: the start of a turn, or the outcome of the last [`Action`].
#[derive(Debug)]
pub enum Input {
    /// Begins a turn with these entries, which include its prompt. An unfinished turn is abandoned.
    Begin {
        /// The entries to record first.
        entries: Vec<NewEntry>,
        /// The model and effort for this turn.
        overrides: TurnOverrides,
    },
    /// Begins a turn that only records these entries, and does not call the model.
    Store(Vec<NewEntry>),
    /// Begins a turn that only compacts history, as `/compact` does.
    BeginCompaction {
        /// The entries to record first.
        entries: Vec<NewEntry>,
        /// What the summary should concentrate on.
        focus: Option<String>,
    },
    /// Begins a turn that ends before the loop's first request.
    EndEarly(EarlyEnd),
    /// Answers [`Action::CollectAttachments`] with the entries to record.
    Attachments(Vec<NewEntry>),
    /// Answers [`Action::Compact`].
    Compacted(Result<Option<CompactedHistory>, ShrinkError>),
    /// Answers [`Action::CallModel`].
    Replied {
        /// The reply, or why there is none.
        outcome: Result<Box<Reply>, ModelError>,
        /// The fallback model that was tried last, if any. The rest of the turn uses it.
        fell_back_to: Option<String>,
    },
    /// Answers [`Action::CallModel`] if the request was dropped for lack of time, with the text that had arrived.
    ReplyStopped(Option<Box<Reply>>),
    /// Answers [`Action::RunTools`] and [`Action::NextToolResult`] with the next outcome in call order.
    ToolFinished(Box<CallOutcome>),
    /// Answers [`Action::RunCheck`].
    Checked(CheckOutcome),
    /// Answers [`Action::RunStopHooks`].
    StopHooksRan {
        /// Why a hook sends the model back to work.
        objection: Option<String>,
        /// Why a hook allows no further request.
        stop: Option<String>,
    },
    /// Answers [`Action::StopProcesses`].
    ProcessesStopped,
    /// Answers [`Action::CleanUp`].
    CleanedUp(Box<TurnReport>),
    /// Answers [`Action::SyncJournal`].
    JournalSynced(Result<(), String>),
    /// Answers any action that [can be halted](Action::can_be_halted): the turn must end now.
    Halt(Halt),
}

impl Input {
    /// Begins a turn with a prompt of this text.
    pub fn prompt(text: impl Into<String>) -> Self {
        let entries = vec![UserEntry::prompt(vec![Block::text(text)]).into()];
        Self::Begin { entries, overrides: TurnOverrides::default() }
    }
}

/// Why a turn must end now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The caller interrupted the turn.
    Interrupted,
    /// The caller interrupted the turn, and wants open tool calls left without results.
    Suspended,
    /// The deadline has passed.
    Timeout,
    /// The journal failed with this error.
    JournalFailed(String),
}

impl Halt {
    pub(super) fn end_and_error(self, during_tools: bool) -> (End, String) {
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
pub struct NewEntry {
    /// The id to record the entry under; the machine's next if `None`.
    pub id: Option<Id>,
    /// The entry to record.
    pub entry: Entry,
}

impl From<Entry> for NewEntry {
    fn from(entry: Entry) -> Self {
        Self { id: None, entry }
    }
}

impl From<UserEntry> for NewEntry {
    fn from(entry: UserEntry) -> Self {
        Entry::User(entry).into()
    }
}

impl From<Attachment> for NewEntry {
    fn from(attachment: Attachment) -> Self {
        if attachment.text.is_empty() {
            return Entry::State(attachment.changes).into();
        }
        UserEntry::from(attachment).into()
    }
}

/// What the machine tells a driver to do, in the order of the fields.
#[derive(Debug)]
pub struct Step {
    /// The records to append to the journal.
    pub records: Vec<Record>,
    /// The events to report.
    pub events: Vec<Event>,
    /// The action to perform.
    pub action: Action,
}

/// The one thing that a driver must do before the next step.
#[derive(Debug)]
pub enum Action {
    /// Collect attachments and queued messages.
    CollectAttachments,
    /// Run [`Compactor::compact`](agent_core::Compactor::compact) on this job.
    Compact(Box<CompactionJob>),
    /// Send this request to the model.
    CallModel(Request),
    /// Start these tool calls, and wait for the first one's outcome.
    RunTools(Vec<ToolUse>),
    /// Wait for the outcome of the next tool call.
    NextToolResult,
    /// Run one check.
    RunCheck(Check),
    /// Run the stop hooks.
    RunStopHooks {
        /// The text of the model's last reply.
        last_message: String,
        /// Whether a failed check or a stop hook has already sent the model back to work in this turn.
        after_objection: bool,
    },
    /// End the processes that could still change the working tree.
    StopProcesses,
    /// End all work of the turn, and collect a [`TurnReport`].
    CleanUp {
        /// How the turn ends, unless the report fails it.
        end: End,
        /// When the turn began.
        started: Timestamp,
    },
    /// Make the journal durable.
    SyncJournal,
    /// Return this result to the caller. The next input begins a new turn.
    Finish(Box<TurnResult>),
}

impl Action {
    /// Whether [`Input::Halt`] may answer this action. A turn that is already ending must continue to its result.
    pub fn can_be_halted(&self) -> bool {
        !matches!(self, Self::CleanUp { .. } | Self::SyncJournal | Self::Finish(_))
    }
}

/// One of the driver's checks, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Check {
    /// A check that runs before the stop hooks.
    BeforeHooks(usize),
    /// A check that runs after the stop hooks, once no process can change the working tree.
    Final(usize),
}
