//! Long runs stay inside their window and their budget, and go on after being killed.

mod attachments;
mod budget;
mod commands;
mod compaction;
mod job;
mod killed;
mod last_call;
mod limits;
mod media;
mod recovery;
mod session_faults;
mod session_flags;
