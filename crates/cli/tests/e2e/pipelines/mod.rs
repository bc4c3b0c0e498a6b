//! What pipelines rely on: checks, patches and the recipes in the manual.

mod attempts;
mod patch;
mod protect;
mod recipes;
mod until;
mod verify;
mod work;
