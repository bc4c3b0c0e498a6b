//! The tools that reach the web.

#[cfg(feature = "web")]
mod fetch;
mod search;

#[cfg(feature = "web")]
pub use fetch::WebFetch;
pub use search::WebSearch;
