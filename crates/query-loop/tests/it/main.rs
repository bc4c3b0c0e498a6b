//! The loop, through its public API.

mod conversation;
mod harness;
mod last_call;
mod limits;
mod machine;
mod nothing_lost;
mod prompt_cache;
mod recovery;
