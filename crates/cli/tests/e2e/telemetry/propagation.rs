//! The trace that commands, hooks, checks and MCP servers are given.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    mcp::fixture::{config, entry},
    support::Project,
    telemetry::{Collector, Record, reporting},
};

fn traceparent(span: &Record) -> String {
    format!("00-{}-{}-01", span.raw["traceId"].as_str().unwrap(), span.raw["spanId"].as_str().unwrap())
}

#[test]
fn each_piece_of_work_is_told_its_own_span() {
    let (project, collector) = (Project::new(), Collector::start());
    // The second command finds a shell that was started during the first.
    let bash = || call("Bash", json!({"command": "printenv TRACEPARENT >>commands"}));
    let server = Server::start([bash(), bash(), call("mcp__s__ping", json!({})), say("Done.")]);
    let settings =
        json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "printenv TRACEPARENT >hook"}]}]}});
    reporting(&project, &server, &collector)
        .args(["--settings", &settings.to_string(), "--until", "printenv TRACEPARENT >check"])
        .args(["--mcp-config", &config(json!({"s": entry("s", "plain")}))])
        .allow_all()
        .prompt("Go")
        .run()
        .assert_success();

    let commands: Vec<_> = collector.spans_named("execute_tool Bash").iter().map(traceparent).collect();
    assert_eq!(project.read("commands").lines().collect::<Vec<_>>(), commands);
    assert_ne!(commands[0], commands[1]);
    assert_eq!(project.read("hook").trim(), traceparent(&collector.span("hook Stop")));
    assert_eq!(project.read("check").trim(), traceparent(&collector.span("agent run")));
    assert!(project.read("s.log").contains(&traceparent(&collector.span("execute_tool mcp__s__ping"))));

    let chat = collector.spans_named("chat").remove(0).attributes;
    assert_eq!([&chat["server.address"], &chat["server.port"]], [&json!("127.0.0.1"), &json!(server.address().port())]);
    assert_eq!(chat["gen_ai.request.max_tokens"], server.request(0).max_tokens());
    assert!(chat["gen_ai.response.time_to_first_chunk"].is_number());
}

#[test]
fn without_telemetry_the_callers_trace_is_passed_on_as_it_is() {
    let (project, given) = (Project::new(), "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00");
    let server = Server::start([call("Bash", json!({"command": "printenv TRACEPARENT >seen"})), say("Done.")]);
    project.agent(&server).env("TRACEPARENT", given).allow_all().prompt("Go").run().assert_success();
    assert_eq!(project.read("seen").trim(), given);
}
