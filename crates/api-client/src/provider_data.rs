//! Data that a provider sends with a reply and needs back, such as encrypted reasoning or a call's signature.
//!
//! It is stored on the reply's blocks, so it is journaled and compacted with them. Data that is bound to the history
//! before it belongs on a thinking block, since those are dropped whenever history is rewritten.

use std::hash::Hasher;

use agent_core::Block;
use fnv::FnvHasher;
use serde_json::{Value, json};

/// One model behind one API at one address. Data goes back only to the origin that it came from.
#[derive(Clone)]
pub(crate) struct Origin(String);

impl Origin {
    /// Sessions and logs get a hash, since the address may be private.
    pub(crate) fn new(parts: &[&str]) -> Self {
        Self(format!("{:016x}", stable_hash(parts)))
    }

    pub(crate) fn attach(&self, block: &mut Block, data: Value) {
        block.set_provider_data(Some(json!({"origin": self.0, "data": data})));
    }

    /// The data that this origin attached to the block.
    pub(crate) fn data<'a>(&self, block: &'a Block) -> Option<&'a Value> {
        block.provider_data().filter(|stored| stored["origin"] == self.0).map(|stored| &stored["data"])
    }
}

/// A hash that is the same in every release.
pub(crate) fn stable_hash(parts: &[&str]) -> u64 {
    let mut hasher = FnvHasher::default();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write(&[0]);
    }
    hasher.finish()
}
