//! What makes a run safe to leave alone: the sandbox, secrets, clean-up, poor hosts, inert logs and limits.

mod arguments;
mod calls;
#[cfg(target_os = "linux")]
mod children;
#[cfg(target_os = "linux")]
mod engine_files;
mod hook_paths;
#[cfg(target_os = "linux")]
mod hosts;
mod inert;
mod limits;
mod masks;
#[cfg(target_os = "linux")]
mod poor_hosts;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
