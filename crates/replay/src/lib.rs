#![doc = include_str!("../README.md")]

mod compare;
mod error;
mod file;
mod format;
mod player;
mod recorder;
mod surroundings;

pub use compare::Comparison;
pub use error::{Divergence, Error};
pub use file::MAX_BYTES;
pub use format::FORMAT_VERSION;
pub use player::Player;
pub use recorder::Recorder;
pub use surroundings::Surroundings;
