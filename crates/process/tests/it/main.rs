//! The launcher and the sandbox, on real processes.

mod cleanup;
mod run;
#[cfg(target_os = "linux")]
mod sandbox;
mod support;
