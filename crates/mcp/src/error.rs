/// Why a server cannot be configured or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// A server's entry cannot be understood.
    #[error("{0}")]
    Config(String),
    /// No server has this name.
    #[error("there is no MCP server named `{0}`")]
    UnknownServer(String),
    /// No connected server has the tool of this full name.
    #[error("no connected MCP server has the tool `{0}`")]
    UnknownTool(String),
    /// The server is not connected.
    #[error("the MCP server `{server}` is not available: {cause}")]
    Unavailable {
        /// The server's name.
        server: String,
        /// Why the server is not connected.
        cause: String,
    },
}

/// Why an exchange with a server failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Failure {
    pub kind: FailureKind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    NeedsAuth,
    /// The connection closed. The server's exit status, once known, is the better message.
    Closed,
    NoSuchMethod,
    Other,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string() }
    }

    pub(crate) fn other(cause: impl ToString) -> Self {
        Self::new(FailureKind::Other, cause)
    }

    pub(crate) fn closed() -> Self {
        Self::new(FailureKind::Closed, "it closed the connection")
    }
}
