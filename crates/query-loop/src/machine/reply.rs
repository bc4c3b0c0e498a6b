//! Decides what follows a reply.

use std::collections::HashSet;

use agent_core::{Block, End, Entry, EventKind, Message, Reply, Role, StopReason, event::RoundReason};

use super::{Action, Machine, non_answer::NonAnswer};

const MAX_NON_ANSWERS: u32 = 2;
const MAX_PAUSES: u32 = 50;
const SERVER_TIMEOUT_NOTE: &str = "The server ended your reply before it was finished. Go on from where it stops.";

impl Machine {
    pub(super) fn on_reply(&mut self, reply: Reply) -> Action {
        let result = &mut self.result;
        result.rounds += 1;
        result.tokens += reply.usage.tokens;
        result.stop_reason = Some(reply.stop_reason.clone());
        match reply.stop_reason {
            StopReason::Refusal => self.on_refusal(&reply),
            StopReason::MaxTokens => self.on_output_cut(reply),
            StopReason::ModelContextWindowExceeded => {
                self.on_too_long(None, None, "The reply reached the end of the context window.".to_owned())
            }
            StopReason::SchemaEnforcementFailed => self.on_non_answer(&NonAnswer::Empty),
            StopReason::PauseTurn | StopReason::Compaction => self.on_complete_reply(reply, Self::on_pause),
            StopReason::ServerTimeout => self.on_complete_reply(reply, |machine| {
                machine.note(SERVER_TIMEOUT_NOTE);
                machine.on_pause()
            }),
            StopReason::EndTurn | StopReason::StopSequence | StopReason::ToolUse | StopReason::Other(_) => {
                let stop_reason = reply.stop_reason.clone();
                self.on_complete_reply(reply, |machine| machine.on_final_reply(&stop_reason))
            }
        }
    }

    /// Records the reply and runs its tool calls. `without_calls` decides what follows if it has none.
    fn on_complete_reply(&mut self, reply: Reply, without_calls: impl FnOnce(&mut Self) -> Action) -> Action {
        let blocks = reply.message.content().to_vec();
        let Some(stored) = self.store_reply(reply, blocks) else { return self.on_non_answer(&NonAnswer::Empty) };
        let calls: Vec<_> = stored.tool_uses().cloned().collect();
        if calls.is_empty() { without_calls(self) } else { self.run_tools(calls) }
    }

    fn on_final_reply(&mut self, stop_reason: &StopReason) -> Action {
        let tools = self.history.prefix().map_or(&[][..], |prefix| prefix.tools());
        match NonAnswer::of(&self.result.text, stop_reason, tools) {
            Some(fault) => self.on_non_answer(&fault),
            None => self.on_model_stopped(),
        }
    }

    /// Records these blocks of the reply in a form that can be sent back, unless nothing is left of them.
    pub(super) fn store_reply(&mut self, mut reply: Reply, mut blocks: Vec<Block>) -> Option<Message> {
        blocks.retain(|block| !block.is_blank() && !matches!(block, Block::ToolResult(_)));
        blocks.truncate(blocks.iter().rposition(|block| !block.is_thinking())? + 1);
        self.sanitize_calls(&mut blocks);
        let message = Message::new(Role::Assistant, blocks);
        let text = message.text();
        if !text.is_empty() {
            self.result.text = std::mem::take(&mut self.turn.recovery.text_before_cut) + &text;
        }
        reply.message = message.clone();
        self.record_and_emit(Entry::Reply(reply.clone()), EventKind::Reply(reply));
        Some(message)
    }

    /// Fixes tool calls with reused or malformed ids or arguments, which the API would reject in every later request.
    fn sanitize_calls(&mut self, blocks: &mut [Block]) {
        let mut seen = HashSet::new();
        for block in blocks {
            let Block::ToolUse(call) = block else { continue };
            let well_formed =
                !call.id.is_empty() && call.id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
            if !well_formed || self.history.has_call(&call.id) || !seen.insert(call.id.clone()) {
                call.id = format!("call_{}", self.next_id());
            }
            if !call.input.is_object() {
                call.input = serde_json::json!({});
                call.input_error.get_or_insert_with(|| "the arguments are not a JSON object".to_owned());
            }
        }
    }

    fn on_refusal(&mut self, reply: &Reply) -> Action {
        let details = ["category", "explanation"].map(|field| reply.stop_details[field].as_str());
        let details = details.into_iter().flatten().collect::<Vec<_>>().join(": ");
        let details = if details.is_empty() { details } else { format!(" ({details})") };
        self.fail(End::Refusal, format!("{} declined the request{details}.", reply.model))
    }

    fn on_non_answer(&mut self, fault: &NonAnswer) -> Action {
        self.turn.recovery.non_answers += 1;
        if self.turn.recovery.non_answers > MAX_NON_ANSWERS {
            return self.fail(End::EmptyReplies, fault.error(self.turn.recovery.non_answers));
        }
        self.note(fault.note());
        self.next_round(Some(RoundReason::EmptyReply))
    }

    fn on_pause(&mut self) -> Action {
        self.turn.recovery.pauses += 1;
        if self.turn.recovery.pauses > MAX_PAUSES {
            return self.fail(End::RunawayLoop, format!("The server paused the turn more than {MAX_PAUSES} times."));
        }
        self.next_round(Some(RoundReason::PauseTurn))
    }
}
