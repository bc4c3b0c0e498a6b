//! The file tools, on real files.

mod bounds;
mod changed;
mod edit;
mod media;
mod notebook;
mod read;
mod search;
mod support;
mod write;
