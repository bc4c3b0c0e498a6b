//! Queued messages that join the running turn.

use agent_core::{Scope, context::parse_slash_command};

use super::{Driver, Work};
use crate::{Handle, Prompt, machine::Addition};

/// Prompts that have left the queue and are not on record yet. They go back if the turn ends during their hooks.
struct Taken {
    handle: Handle,
    prompts: Vec<Prompt>,
}

impl Drop for Taken {
    fn drop(&mut self) {
        let mut steering = self.handle.steering();
        self.prompts.drain(..).rev().for_each(|prompt| steering.queue.push_front(prompt));
    }
}

impl Driver {
    /// The caller must wait for nothing more before it hands these to the machine.
    pub(super) async fn admit_queued(&mut self, scope: &Scope, work: &mut Work) -> Vec<Addition> {
        let (mut taken, mut additions) = (Taken { handle: self.handle.clone(), prompts: Vec::new() }, Vec::new());
        while let Some(prompt) = self.next_joining_prompt() {
            taken.prompts.push(prompt.clone());
            match self.admit_prompt(prompt, scope).await {
                Ok(admitted) => additions.extend(admitted.additions),
                Err(why) => {
                    taken.prompts.pop();
                    self.events.notice(format!("A queued message was dropped. {why}")).await;
                }
            }
        }
        taken.prompts.clear();
        work.note_changes(&additions);
        additions
    }

    /// A command needs a turn of its own, and what is queued behind it must not overtake it.
    fn next_joining_prompt(&self) -> Option<Prompt> {
        let is_command = |prompt: &Prompt| {
            let mut texts = prompt.content.iter().filter_map(|block| block.as_text());
            !prompt.verbatim && texts.any(|text| parse_slash_command(text).is_some())
        };
        self.handle.steering().queue.pop_front_if(|prompt| !is_command(prompt))
    }
}
