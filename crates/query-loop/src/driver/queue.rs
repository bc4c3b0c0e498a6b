//! Queued messages that join the running turn.

use agent_core::{Scope, context::parse_slash_command};

use super::{ActiveTurn, Driver};
use crate::{Handle, Prompt, machine::NewEntry};

/// Prompts that have left the queue but are not recorded yet. They go back if the turn ends during their hooks.
struct RequeueOnDrop {
    handle: Handle,
    prompts: Vec<Prompt>,
}

impl Drop for RequeueOnDrop {
    fn drop(&mut self) {
        let mut steering = self.handle.steering();
        self.prompts.drain(..).rev().for_each(|prompt| steering.queue.push_front(prompt));
    }
}

impl Driver {
    /// Takes the queued prompts. The caller must pass the entries to the machine without an `await`, or they could be
    /// lost.
    pub(super) async fn prepare_queued(&mut self, scope: &Scope, turn: &mut ActiveTurn) -> Vec<NewEntry> {
        let (mut taken, mut entries) = (RequeueOnDrop { handle: self.handle.clone(), prompts: Vec::new() }, Vec::new());
        while let Some(prompt) = self.next_queued_prompt() {
            taken.prompts.push(prompt.clone());
            match self.prepare_prompt(prompt, scope).await {
                Ok(prepared) => entries.extend(prepared.entries),
                Err(why) => {
                    taken.prompts.pop();
                    self.events.notice(format!("A queued message was dropped. {why}")).await;
                }
            }
        }
        taken.prompts.clear();
        turn.note_changes(&entries);
        entries
    }

    /// Stops at a slash command, which needs a turn of its own and must not be overtaken by later prompts.
    fn next_queued_prompt(&self) -> Option<Prompt> {
        let is_command = |prompt: &Prompt| {
            let mut texts = prompt.content.iter().filter_map(|block| block.as_text());
            !prompt.verbatim && texts.any(|text| parse_slash_command(text).is_some())
        };
        self.handle.steering().queue.pop_front_if(|prompt| !is_command(prompt))
    }
}
