//! A server whose tools change while a turn runs.

use agent_testkit::{Server, call, say, think};
use serde_json::json;

use crate::{
    mcp::fixture::{agent, entry, result, with},
    support::Project,
};

#[test]
fn a_tool_that_a_call_brings_is_offered_in_the_next_round() {
    let project = Project::new();
    let more = json!({"MORE_TOOLS": r#"{"name":"unlock","inputSchema":{"type":"object"}},"#});
    let servers = json!({"s": with(entry("s", "plain"), "env", more)});
    let api = Server::start([
        think("More tools first.").call("mcp__s__unlock", json!({})),
        call("mcp__s__unlocked", json!({})),
        say("Done."),
        say("Again."),
    ]);
    agent(&project, &api, servers.clone()).prompt("Go").allow_all().run().assert_success();

    assert!(!api.request(0).tool_names().contains(&"mcp__s__unlocked"));
    assert!(api.request(1).tool_names().contains(&"mcp__s__unlocked"));
    assert_eq!(result(&api, 2), "pong from s");
    assert!(api.request(2).extends(&api.request(1)));
    agent(&project, &api, servers).prompt("Go on").arg("--continue").run().assert_success();
}
