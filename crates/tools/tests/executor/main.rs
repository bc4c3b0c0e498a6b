//! The executor, through its public API.

mod fakes;
mod permission;
mod schedule;
mod typed;
