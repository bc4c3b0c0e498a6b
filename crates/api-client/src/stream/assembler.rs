use std::collections::BTreeMap;

use agent_core::{Block, ModelError, ModelEvent, Reply, StopReason, model::StreamProgress};
use serde_json::Value;

use super::{block::OpenBlock, usage::ReportedUsage};
use crate::{
    errors,
    json::{non_empty, take},
};

const MAX_BLOCKS: usize = 100_000;

enum Slot {
    Open,
    Closed(Box<Block>),
    Withdrawn,
}

/// Builds a reply from the Messages API's events. Blocks may overlap, and are reported in the order of their starts.
pub(super) struct Assembler {
    model: String,
    partial_events: bool,
    /// The message's id, once it has started.
    id: Option<String>,
    slots: Vec<Slot>,
    /// Each open block and its slot, by the stream's index, which may be used again.
    open: BTreeMap<u64, (usize, OpenBlock)>,
    reported: usize,
    usage: ReportedUsage,
    received: StreamProgress,
    stop_reason: Option<StopReason>,
    stop_details: Value,
}

impl Assembler {
    pub(super) fn new(model: String, partial_events: bool) -> Self {
        let mut received = StreamProgress::default();
        received.lacks_output = true;
        Self {
            received,
            model,
            partial_events,
            id: None,
            slots: Vec::new(),
            open: BTreeMap::new(),
            reported: 0,
            usage: ReportedUsage::default(),
            stop_reason: None,
            stop_details: Value::Null,
        }
    }

    pub(super) fn has_started(&self) -> bool {
        self.id.is_some()
    }

    /// Handles one event, and returns the reply if it was the last.
    pub(super) fn push(
        &mut self,
        event: Value,
        rejoined: bool,
        events: &mut Vec<ModelEvent>,
    ) -> Result<Option<Reply>, ModelError> {
        if self.partial_events && event["type"].is_string() && event["type"] != "ping" {
            events.push(ModelEvent::Partial(event.clone()));
        }
        let before = self.received.clone();
        let outcome = self.apply(event, rejoined, events);
        if self.received != before {
            events.push(ModelEvent::Received(self.received.clone()));
        }
        outcome
    }

    fn apply(
        &mut self,
        mut event: Value,
        rejoined: bool,
        events: &mut Vec<ModelEvent>,
    ) -> Result<Option<Reply>, ModelError> {
        let index = event["index"].as_u64().unwrap_or(0);
        match take(&mut event, "type").as_str().unwrap_or_default() {
            "message_start" => self.start(take(&mut event, "message"), events)?,
            "content_block_start" => self.open(index, take(&mut event, "content_block"))?,
            "content_block_delta" => {
                self.received.content_bytes += content_bytes(&event["delta"]);
                let (_, block) = self.open.get_mut(&index).ok_or_else(|| out_of_order("a delta of no open block"))?;
                block.apply(take(&mut event, "delta"), rejoined);
            }
            "content_block_stop" => self.close(index, event["incomplete"] == true, events)?,
            "message_delta" => {
                self.update_stop_reason(&mut take(&mut event, "delta"));
                self.received.lacks_output &= !event["usage"]["output_tokens"].is_u64();
                self.update_usage(take(&mut event, "usage"), events);
            }
            "message_stop" => return self.finish(events).map(Some),
            _ => {}
        }
        Ok(None)
    }

    fn start(&mut self, mut message: Value, events: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        if self.has_started() {
            return Err(out_of_order("a second start of the message"));
        }
        self.id = Some(message["id"].as_str().unwrap_or_default().to_owned());
        self.update_stop_reason(&mut message);
        self.received.model = non_empty(&message["model"]).map(Into::into);
        self.update_usage(take(&mut message, "usage"), events);
        if let Value::Array(ready) = take(&mut message, "content") {
            for block in ready {
                self.open(0, block)?;
                self.close(0, false, events)?;
            }
        }
        Ok(())
    }

    fn update_usage(&mut self, usage: Value, events: &mut Vec<ModelEvent>) {
        self.usage.update(usage);
        self.usage.mark_missing_counts(&mut self.received);
        events.push(ModelEvent::Usage(self.usage.usage()));
    }

    fn update_stop_reason(&mut self, fields: &mut Value) {
        if let Ok(reason) = serde_json::from_value(take(fields, "stop_reason")) {
            self.stop_reason = Some(reason);
            self.stop_details = take(fields, "stop_details");
        }
    }

    fn open(&mut self, index: u64, fields: Value) -> Result<(), ModelError> {
        if !self.has_started() || self.open.contains_key(&index) {
            return Err(out_of_order("the start of a block"));
        }
        if self.slots.len() == MAX_BLOCKS {
            let mut error = errors::broken(format!("the reply has more than {MAX_BLOCKS} blocks"));
            error.should_retry = Some(false);
            return Err(error);
        }
        self.received.content_bytes += content_bytes(&fields);
        if let Some(model) = fallback_model(&fields) {
            self.received.model = Some(model.into());
        }
        self.open.insert(index, (self.slots.len(), OpenBlock::new(fields)?));
        self.slots.push(Slot::Open);
        Ok(())
    }

    fn close(&mut self, index: u64, incomplete: bool, events: &mut Vec<ModelEvent>) -> Result<(), ModelError> {
        // Some gateways stop a block twice, which loses nothing.
        let Some((slot, block)) = self.open.remove(&index) else { return Ok(()) };
        self.slots[slot] = if incomplete { Slot::Withdrawn } else { Slot::Closed(Box::new(block.close()?)) };
        for slot in self.slots[self.reported..].iter().take_while(|slot| !matches!(slot, Slot::Open)) {
            if let Slot::Closed(block) = slot {
                events.push(ModelEvent::Block(Block::clone(block)));
            }
            self.reported += 1;
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<ModelEvent>) -> Result<Reply, ModelError> {
        // A gateway that loses its upstream may still send the last event, but it has no stop reason to give.
        let (Some(id), Some(stop_reason)) = (self.id.clone(), self.stop_reason.take()) else {
            return Err(errors::broken("the stream ended without a stop reason"));
        };
        while let Some(index) = self.open.keys().next().copied() {
            self.close(index, false, events)?;
        }
        let closed = self.slots.drain(..).filter_map(|slot| match slot {
            Slot::Closed(block) => Some(*block),
            Slot::Open | Slot::Withdrawn => None,
        });
        let mut blocks: Vec<Block> = closed.collect();
        let model = apply_server_fallback(&mut blocks).unwrap_or_else(|| self.model.clone());
        let mut reply = Reply::new(model, blocks);
        reply.id = id;
        reply.stop_reason = stop_reason;
        reply.stop_details = self.stop_details.take();
        reply.usage = self.usage.usage();
        Ok(reply)
    }
}

/// Drops the thinking and calls of a model that the server gave up on, and names the one that took over.
fn apply_server_fallback(blocks: &mut Vec<Block>) -> Option<String> {
    let (at, model) = blocks.iter().enumerate().rev().find_map(|(at, block)| match block {
        Block::Other(fields) if fields["type"] == "fallback" => Some((at, fallback_model(fields).map(str::to_owned))),
        _ => None,
    })?;
    let from_there = blocks.split_off(at);
    blocks.retain(|block| !block.is_thinking() && !matches!(block, Block::ToolUse(_)));
    blocks.extend(from_there);
    model
}

fn fallback_model(block: &Value) -> Option<&str> {
    non_empty(&block["to"]["model"]).or(non_empty(&block["to"])).filter(|_| block["type"] == "fallback")
}

/// The size of what the model wrote in a block or a delta.
fn content_bytes(fields: &Value) -> usize {
    let texts = ["text", "thinking", "partial_json", "data", "content"].map(|name| fields[name].as_str());
    texts.into_iter().flatten().map(str::len).sum()
}

fn out_of_order(what: &str) -> ModelError {
    errors::broken(format!("the stream is out of order at {what}"))
}
