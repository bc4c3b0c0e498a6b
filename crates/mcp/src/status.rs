use std::fmt;

/// Where one server stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpStatus {
    /// Its name, as configured.
    pub name: String,
    /// Its state.
    pub state: McpState,
    /// What it says of itself, while it is connected.
    pub info: Option<McpServerInfo>,
    /// Why it cannot be used, if it has failed or needs authorization.
    pub error: Option<String>,
    /// Its tools, while it is connected.
    pub tools: Vec<McpToolInfo>,
}

/// A server's state. It displays as `connected`, `failed`, `needs-auth`, `pending` or `disabled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum McpState {
    /// It can be used.
    Connected,
    /// It did not start, or has ended.
    Failed,
    /// It wants credentials, or other ones.
    NeedsAuth,
    /// It is starting.
    Pending,
    /// It was turned off.
    Disabled,
}

impl fmt::Display for McpState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Connected => "connected",
            Self::Failed => "failed",
            Self::NeedsAuth => "needs-auth",
            Self::Pending => "pending",
            Self::Disabled => "disabled",
        })
    }
}

/// What a server says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpServerInfo {
    /// The program's name.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// One of a server's tools.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpToolInfo {
    /// The server's own name for it.
    pub name: String,
    /// The name that the model and permission rules know it by.
    pub full_name: String,
    /// What it does.
    pub description: String,
    /// Whether the server says that it changes nothing.
    pub read_only: bool,
}
