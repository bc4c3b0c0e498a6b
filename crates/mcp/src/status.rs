/// The status of one server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpStatus {
    /// The server's name, as configured.
    pub name: String,
    /// The state of the connection.
    pub state: McpState,
    /// The name and version that the server reports, while it is connected.
    pub info: Option<McpServerInfo>,
    /// Why the server cannot be used, if it has failed or needs authorization.
    pub error: Option<String>,
    /// The server's tools, while it is connected or can be started again.
    pub tools: Vec<McpToolInfo>,
}

/// A server's state. It displays as `connected`, `failed`, `needs-auth`, `pending` or `disabled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum McpState {
    /// The server can be used.
    Connected,
    /// The server did not start, or has ended.
    Failed,
    /// The server answered HTTP 401 or 403.
    NeedsAuth,
    /// The server is starting.
    Pending,
    /// The server was turned off.
    Disabled,
}

/// The `serverInfo` that a server reports.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpServerInfo {
    /// The program's name.
    pub name: String,
    /// The program's version.
    pub version: String,
}

/// One of a server's tools.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpToolInfo {
    /// The server's own name for the tool.
    pub name: String,
    /// The name that the model and permission rules know it by.
    pub full_name: String,
    /// The tool's description.
    pub description: String,
    /// Whether the server says that the tool changes nothing.
    pub read_only: bool,
}
