use std::{
    error::Error,
    fmt::{self, Display},
    sync::Arc,
};

type Cause = dyn Error + Send + Sync;

/// Why an agent could not be set up. Nothing has been spent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetupError {
    /// The flag, variable or file at fault.
    pub subject: String,
    /// What is wrong with the subject.
    pub problem: String,
    /// The category of the error.
    pub kind: SetupErrorKind,
    source: Option<Arc<Cause>>,
}

/// The kinds of [`SetupError`] that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetupErrorKind {
    /// The session that was named cannot be found.
    SessionNotFound,
    /// The sandbox cannot be set up.
    Sandbox,
    /// A provider's credential or address is missing or invalid.
    Provider,
    /// A setting forbids a model, provider, mode or flag that the run asks for.
    Forbidden,
    /// The options need a Cargo feature that is turned off.
    MissingFeature,
    /// A required MCP server cannot be reached, for a cause that may pass. The same run is worth another try.
    Transient,
    /// Anything else. A later version may give some of these errors a kind of their own.
    Other,
}

impl SetupError {
    /// An error about this flag, variable or file.
    pub fn new(subject: impl Display, problem: impl Display) -> Self {
        Self { subject: subject.to_string(), problem: problem.to_string(), kind: SetupErrorKind::Other, source: None }
    }

    /// An error about this flag, variable or file that keeps `cause` as its [source](Error::source).
    pub fn caused_by(subject: impl Display, cause: impl Into<Box<Cause>>) -> Self {
        let cause = cause.into();
        let error = Self::new(subject, &cause);
        let kind = cause.downcast_ref::<Self>().map_or(error.kind, |inner| inner.kind);
        Self { kind, source: Some(cause.into()), ..error }
    }

    pub(crate) fn with_kind(self, kind: SetupErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn forbidden(subject: impl Display, problem: impl Display) -> Self {
        Self::new(subject, problem).with_kind(SetupErrorKind::Forbidden)
    }

    #[cfg(not(all(feature = "bedrock", feature = "mcp", feature = "schema", feature = "vertex")))]
    pub(crate) fn missing_feature(feature: &str) -> Self {
        Self::new("this build lacks a feature", format!("turn on `{feature}` of agent-runtime"))
            .with_kind(SetupErrorKind::MissingFeature)
    }
}

impl Display for SetupError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.subject, self.problem)
    }
}

impl Error for SetupError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Fails with this subject and problem if `is_wrong` holds.
pub(crate) fn reject_if(is_wrong: bool, subject: &str, problem: impl Display) -> Result<(), SetupError> {
    if is_wrong { Err(SetupError::new(subject, problem)) } else { Ok(()) }
}

/// Turns any error into a [`SetupError`] that names the flag, variable or file at fault.
pub(crate) trait ResultExt<T> {
    fn context(self, subject: impl Display) -> Result<T, SetupError>;
}

impl<T, E: Into<Box<Cause>>> ResultExt<T> for Result<T, E> {
    fn context(self, subject: impl Display) -> Result<T, SetupError> {
        self.map_err(|error| SetupError::caused_by(subject, error))
    }
}
