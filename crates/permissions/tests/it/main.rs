//! Tests of the permission policy through its public API, on real folders.

mod bash;
mod commands;
mod files;
mod modes;
mod readers;
mod refusals;
mod rules;
mod sandbox;
mod updates;
mod world;
