#![doc = include_str!("../README.md")]

mod change;
mod error;
mod exclusion;
mod finding;
mod fingerprint;
mod format;
mod git;
mod hunk;
mod part;
mod previous;
mod review;
mod target;
mod text;
mod working_tree;

pub use change::{Change, Omission};
pub use error::Error;
pub use finding::{Finding, Severity};
pub use format::Format;
pub use part::Part;
pub use previous::Previous;
pub use review::Review;
pub use target::Target;

/// How a model is to review, for its system prompt.
pub const INSTRUCTIONS: &str = include_str!("instructions.md");

/// The JSON Schema of the answer to each [`Part`].
pub const ANSWER_SCHEMA: &str = include_str!("answer.schema.json");

/// The focus of a review that looks for vulnerabilities alone.
pub const SECURITY_FOCUS: &str = "Report vulnerabilities only: injection, missing authentication or authorisation, \
    exposed secrets or personal data, path traversal, forged requests, unsafe deserialisation, memory errors and misused \
    cryptography. For each, name the input that an attacker controls and follow it to the place where it does harm.";
