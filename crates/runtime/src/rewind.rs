//! Puts files back as they were at an earlier prompt.

use agent_core::{Entry, Event, Id, PartError, Record, StateChange, turn::Rewind};
use agent_session::Sink;

use crate::Agent;

/// Counts the change tracker's records up to the model's first reply to a prompt. No tool runs before that reply.
struct WorkBefore {
    prompt: Id,
    is_found: bool,
    is_answered: bool,
    count: usize,
}

impl Sink for WorkBefore {
    fn accept(&mut self, record: Record) {
        let changes = match &record.entry {
            Entry::User(entry) => {
                self.is_found |= record.id == self.prompt;
                &entry.changes
            }
            Entry::State(changes) => changes,
            Entry::Reply(_) => return self.is_answered |= self.is_found,
            _ => return,
        };
        if !self.is_answered {
            self.count += changes.iter().filter(|change| matches!(change, StateChange::Work(_))).count();
        }
    }
}

impl Agent {
    /// Undoes the conversation's changes to files since this prompt, all of them or none. With `dry_run` it only tells
    /// what it would do. The conversation stays as it is. It needs a saved session, and the variable
    /// `CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING`. `on_event` gets any notices.
    pub async fn rewind_files(
        &mut self,
        prompt: Id,
        dry_run: bool,
        on_event: impl FnMut(Event),
    ) -> Result<Rewind, PartError> {
        let unknown = || PartError::new(format!("the session has no user message {prompt}"));
        let file = self.session_file().ok_or("files cannot be rewound, since the session is not saved")?;
        self.history().prefix().ok_or_else(unknown)?;
        let counter = WorkBefore { prompt, is_found: false, is_answered: false, count: 0 };
        let work = agent_session::read(file, None, counter).await.map_err(|error| error.to_string())?.records;
        if !work.is_found {
            return Err(unknown());
        }
        self.engine.rewind_files(work.count, dry_run, on_event).await
    }
}
