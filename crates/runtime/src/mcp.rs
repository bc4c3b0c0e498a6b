//! MCP servers, from flags and files.
