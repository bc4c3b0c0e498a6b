//! What pipelines rely on: checks, patches and the recipes in the manual.

#[path = "../support/mod.rs"]
mod support;

mod patch;
mod protect;
mod recipes;
mod until;
mod work;
