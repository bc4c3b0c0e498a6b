//! Stand-ins for the traits of `agent-core`.

mod journal;
mod model;
mod policy;
mod tool;

pub use journal::MemoryJournal;
pub use model::ScriptedModel;
pub use policy::FixedPolicy;
pub use tool::FnTool;
