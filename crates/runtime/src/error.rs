use std::fmt::Display;

/// Why an agent could not be set up. Nothing has been spent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{subject}: {problem}")]
#[non_exhaustive]
pub struct SetupError {
    /// The flag, variable or file at fault.
    pub subject: String,
    /// What is wrong with it.
    pub problem: String,
    /// What kind of error it is.
    pub kind: SetupErrorKind,
}

/// The kinds of [`SetupError`] that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetupErrorKind {
    /// The session that was named cannot be found.
    SessionNotFound,
    /// The sandbox cannot be set up.
    Sandbox,
    /// Anything else. A later version may give some of these a kind of their own.
    Other,
}

impl SetupError {
    /// An error about this flag, variable or file.
    pub fn new(subject: impl Display, problem: impl Display) -> Self {
        Self { subject: subject.to_string(), problem: problem.to_string(), kind: SetupErrorKind::Other }
    }

    pub(crate) fn of_kind(self, kind: SetupErrorKind) -> Self {
        Self { kind, ..self }
    }

    #[cfg(not(all(feature = "bedrock", feature = "mcp", feature = "schema", feature = "vertex")))]
    pub(crate) fn missing_feature(feature: &str) -> Self {
        Self::new("this build lacks a feature", format!("turn on `{feature}` of agent-runtime"))
    }
}

/// Names the culprit of an error.
pub(crate) trait About<T> {
    fn about(self, subject: impl Display) -> Result<T, SetupError>;
}

impl<T, E: Display> About<T> for Result<T, E> {
    fn about(self, subject: impl Display) -> Result<T, SetupError> {
        self.map_err(|error| SetupError::new(subject, error))
    }
}
