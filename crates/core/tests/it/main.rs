//! The shared values, through their public API.

mod secrets;
mod serialization;
mod values;
