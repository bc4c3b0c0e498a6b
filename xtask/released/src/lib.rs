//! The examples and the READMEs' code of release 0.1.0, which must still compile against today's crates.
//!
//! Any check or build of the workspace compiles them. They never run, since they assert on things that may change, such
//! as the table of models. Edit one only for a deliberate break, and give its upgrade step in `CHANGELOG.md`.

#![allow(warnings, clippy::all, reason = "released code is not changed to suit a lint")]

mod examples {
    mod call_tools;
    mod foreign_history;
    mod own_tool_and_policy;
    mod retry_and_fallback;
    mod test_your_agent;
}

mod readmes {
    mod api_client;
    mod batch;
    mod compaction;
    mod context;
    mod core;
    mod cost_tracker;
    mod headless;
    mod hooks;
    mod mcp;
    mod patch;
    mod permissions;
    mod process;
    mod query_loop;
    mod replay;
    mod report;
    mod runtime;
    mod session;
    mod telemetry;
    mod testkit;
    mod tools;
    mod transport;
}
