//! Tasks, shards and stored results, through the public API.

mod shards;
mod stored;
mod tasks;
