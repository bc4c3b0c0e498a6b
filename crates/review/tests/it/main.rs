//! The crate through its public API, on real repositories.

mod changes;
mod findings;
mod hunks;
mod inert_text;
mod repeats;
mod support;
