//! What pipelines rely on: checks, patches and batches.

#[path = "../support/mod.rs"]
mod support;

mod patch;
mod until;
