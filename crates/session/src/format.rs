//! What our lines hold beyond those of other programs. Files in this format must stay readable for ever.

use std::sync::Arc;

use agent_core::{
    CostReport, Id, ItemKind, Prefix, StateChange, TurnEnd, Usage, compaction::CompactedHistory, journal::Repair,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The version of the format that this crate writes, and the newest that it reads.
pub const FORMAT_VERSION: u64 = 1;

/// The `agentRecord` of a line. The record's id is repeated here because the SDKs give a fork's lines new uuids.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(crate) enum AgentRecord {
    User {
        id: Id,
        kind: ItemKind,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changes: Vec<Value>,
    },
    /// One line of a reply.
    Reply {
        id: Id,
        line: usize,
        lines: usize,
        /// Only where the message's own `usage` does not say it all.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        full_usage: Option<Usage>,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        stop_details: Value,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        limited_by_budget: bool,
        /// Why the arguments of this line's call could not be read.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        input_error: Option<String>,
    },
    Prefix {
        id: Id,
        prefix: Arc<Prefix>,
    },
    #[serde(rename = "rewrite")]
    Compaction {
        id: Id,
        #[serde(rename = "rewrite")]
        compaction: CompactedHistory,
    },
    /// Repeats a compaction's summary for other programs.
    Summary {
        id: Id,
    },
    Repair {
        id: Id,
        repair: Repair,
    },
    State {
        id: Id,
        changes: Vec<Value>,
    },
    Cost {
        id: Id,
        cost: CostReport,
    },
    TurnEnd {
        id: Id,
        end: Box<TurnEnd>,
    },
}

/// JSON cannot hold a path that is not UTF-8. Without its change, a resumed run only has to read that file again.
pub(crate) fn changes_to_json(changes: &[StateChange]) -> Vec<Value> {
    changes.iter().filter_map(|change| serde_json::to_value(change).ok()).collect()
}

/// A kind of change that a later version added does not cost the message that carries it.
pub(crate) fn changes_from_json(changes: Vec<Value>) -> Vec<StateChange> {
    changes.into_iter().filter_map(|change| serde_json::from_value(change).ok()).collect()
}
