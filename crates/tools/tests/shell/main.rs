//! The shell, background work and subagents, on real processes.

mod background;
mod bash;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod standby;
mod subagents;
mod support;
