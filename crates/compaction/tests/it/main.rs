//! Compaction, through the public API.

mod admit;
mod economy;
mod fixture;
mod planner;
mod properties;
mod shrink;
