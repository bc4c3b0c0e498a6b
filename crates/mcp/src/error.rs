use agent_core::Secrets;
use http::StatusCode;
use serde_json::Value;

const METHOD_NOT_FOUND: i32 = -32601;
const MAX_CAUSE_BYTES: usize = 4_000;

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
    /// The server is not connected, for a cause that may pass: no connection, no answer, or HTTP 429 or 5xx.
    #[error("the MCP server `{server}` is not available: {cause}")]
    Unreachable {
        /// The server's name.
        server: String,
        /// Why the last attempt failed.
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
    /// The server answered with a JSON-RPC error.
    Rejected,
    TimedOut,
    /// The same request may succeed later.
    Transient,
    Other,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string() }
    }

    pub(crate) fn other(cause: impl ToString) -> Self {
        Self::new(FailureKind::Other, cause)
    }

    pub(crate) fn needs_auth(cause: impl ToString) -> Self {
        Self::new(FailureKind::NeedsAuth, cause)
    }

    /// A JSON-RPC error. Its data may be all that says what to do, such as the address of a page to visit.
    pub(crate) fn rejected(code: i32, message: &str, data: Option<&Value>) -> Self {
        let kind = if code == METHOD_NOT_FOUND { FailureKind::NoSuchMethod } else { FailureKind::Rejected };
        let data = data.filter(|data| !data.is_null()).map(|data| format!(": {data}")).unwrap_or_default();
        Self::new(kind, format!("{message} (error {code}){data}"))
    }

    /// Masks before it cuts, so that no cut leaves half of a secret.
    pub(crate) fn mask_and_cut(&mut self, secrets: &Secrets) {
        secrets.mask_string(&mut self.cause);
        self.cause.truncate(self.cause.floor_char_boundary(MAX_CAUSE_BYTES));
    }

    pub(crate) fn closed() -> Self {
        Self::new(FailureKind::Closed, "it closed the connection")
    }
}

impl From<agent_transport::Error> for Failure {
    fn from(error: agent_transport::Error) -> Self {
        Self::new(if error.is_transient() { FailureKind::Transient } else { FailureKind::Other }, error)
    }
}

pub(crate) fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429) || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}
