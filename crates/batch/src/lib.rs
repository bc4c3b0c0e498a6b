#![doc = include_str!("../README.md")]

mod attempt;
mod backlog;
mod batch;
mod disk;
mod error;
mod fingerprint;
mod folder;
mod junit;
mod merge;
mod options;
mod plan;
mod report;
mod result;
mod run;
mod shard;
mod spending;
mod summary;
mod task;
mod task_file;
mod tasks;
mod verify;
mod worktree;

pub use batch::{Batch, Progress};
pub use error::{BadLine, Error};
pub use merge::merge;
pub use report::report;
pub use result::{Check, Status, TaskAttempt, TaskResult};
pub use shard::{InvalidShard, Shard};
pub use summary::Summary;
pub use tasks::Tasks;
pub use verify::{Verdict, Verification, VerifyOutcome};
