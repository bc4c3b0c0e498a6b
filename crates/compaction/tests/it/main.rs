//! Compaction, through the public API.

mod admit;
mod compact;
mod economy;
mod fixture;
mod planner;
mod properties;
