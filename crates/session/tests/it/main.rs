//! Tests through the public API, on real files.

mod damage;
mod foreign;
mod format;
mod outputs;
mod sample;
mod store;
