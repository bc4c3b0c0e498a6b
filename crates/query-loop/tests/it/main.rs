//! The loop, through its public API.

mod any_order;
mod conversation;
mod harness;
mod limits;
mod recovery;
