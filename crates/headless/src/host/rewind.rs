//! `rewind_files` requests. They wait for the running turn to end, since its tools may be writing the same files.

use std::collections::VecDeque;

use agent_core::Event;
use agent_runtime::Agent;
use parking_lot::Mutex;
use serde_json::Value;

use crate::protocol::control::{ResponseBody, RewindReport};

const MAX_WAITING: usize = 64;

pub(super) struct RewindRequest {
    pub id: Value,
    pub prompt: String,
    pub dry_run: bool,
}

#[derive(Default)]
pub(super) struct RewindQueue(Mutex<VecDeque<RewindRequest>>);

impl RewindQueue {
    pub(super) fn push(&self, request: RewindRequest) -> Result<(), String> {
        let mut queue = self.0.lock();
        if queue.len() == MAX_WAITING {
            return Err(format!("{MAX_WAITING} rewinds already wait for the turn to end."));
        }
        queue.push_back(request);
        Ok(())
    }

    pub(super) fn pop(&self) -> Option<RewindRequest> {
        self.0.lock().pop_front()
    }
}

impl RewindRequest {
    pub(super) async fn answer(&self, agent: &mut Agent, on_event: impl FnMut(Event)) -> Result<ResponseBody, String> {
        let rewound = match self.prompt.parse() {
            Ok(prompt) => agent.rewind_files(prompt, self.dry_run, on_event).await.map_err(String::from),
            Err(_) => Err(format!("{:.200} is not a message's UUID", self.prompt)),
        };
        let report = match rewound {
            Ok(rewind) => RewindReport {
                can_rewind: true,
                error: None,
                files_changed: rewind.files.iter().map(|file| file.display().to_string()).collect(),
                insertions: rewind.insertions,
                deletions: rewind.deletions,
            },
            Err(error) if self.dry_run => RewindReport { error: Some(error), ..RewindReport::default() },
            // The Python SDK drops the body of an answer, so only an error reaches its caller.
            Err(error) => return Err(error),
        };
        Ok(ResponseBody::Rewind(report))
    }
}
