//! `agent batch` and `agent batch merge`.

mod budget;
mod compare;
mod fingerprint;
mod fleet;
mod input;
mod job;
mod merge;
mod outcomes;
mod places;
mod resume;
mod sharing;
