//! The shell, background work and subagents, on real processes.

mod background;
mod bash;
#[cfg(target_os = "linux")]
mod next_shell;
#[cfg(target_os = "linux")]
mod sandbox;
mod subagents;
mod support;
