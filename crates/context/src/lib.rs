#![doc = include_str!("../README.md")]

mod context;
mod error;
mod files;
mod front_matter;
mod git;
mod instructions;
mod jobs;
mod layout;
mod library;
mod markdown;
mod memory;
mod mentions;
mod recall;
mod skills;
mod visited;
mod yaml;

pub use context::{Context, EXPLORE_PROMPT, PLAN_PROMPT, SUBAGENT_PROMPT, SYSTEM_PROMPT};
pub use error::Error;
pub use git::{common_folder, current_branch};
pub use jobs::{consolidate_memories, extract_memories, suggest_prompt};
pub use layout::{Layout, SkillOverride, repository_top};
pub use library::{InstalledPlugin, Library, Marketplaces, Plugin};
pub use mentions::FileMentions;
pub use recall::Recall;
pub use skills::{SkillHooks, Skills};
