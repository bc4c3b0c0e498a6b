//! The shell, background work and subagents, on real processes.

mod background;
mod bash;
mod subagents;
mod support;
