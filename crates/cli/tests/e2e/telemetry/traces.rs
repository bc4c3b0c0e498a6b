use agent_testkit::{Fault, Server, call, error, hang, say};
use serde_json::json;

use crate::{
    support::{Project, Signal},
    telemetry::{Collector, MODEL, assert_close, reporting},
};

/// The tree, with the beginning that all of a turn's spans share left out.
fn outline(collector: &Collector) -> Vec<String> {
    let shorten = |path: &String| path.replace("agent run > invoke_agent main", "turn").replace(MODEL, "opus");
    let mut paths: Vec<_> = collector.tree().iter().map(shorten).collect();
    paths.sort();
    paths
}

#[test]
fn every_piece_of_work_has_a_span_under_the_callers() {
    let (project, collector) = (Project::new(), Collector::start());
    let hook = json!([{"hooks": [{"type": "command", "command": "true"}]}]);
    let settings = json!({"hooks": {"SessionStart": hook, "Stop": hook, "SessionEnd": hook}});
    let server = Server::start([
        call("Agent", json!({"description": "Look", "prompt": "Read it", "subagent_type": "general-purpose"})),
        call("Read", json!({"file_path": project.path("missing.txt")})),
        say("It is missing."),
        call("Bash", json!({"command": "touch made"})),
        say("Done."),
    ]);
    let run = reporting(&project, &server, &collector)
        .args(["-p", "Look", "--settings", &settings.to_string()])
        .env("TRACEPARENT", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
        .env("OTEL_RESOURCE_ATTRIBUTES", "team=build%20tools,service.name=loses")
        .env("OTEL_SERVICE_NAME", "nightly")
        .run();
    run.assert_success();

    let subagent = "turn > execute_tool Agent > invoke_agent general-purpose";
    assert_eq!(
        outline(&collector),
        [
            "agent run",
            "agent run > hook SessionEnd:other",
            "agent run > hook SessionStart:startup",
            "turn",
            "turn > chat opus",
            "turn > chat opus",
            "turn > chat opus",
            "turn > execute_tool Agent",
            subagent,
            &format!("{subagent} > chat opus"),
            &format!("{subagent} > chat opus"),
            &format!("{subagent} > execute_tool Read (tool_error)"),
            "turn > execute_tool Bash (denied)",
            "turn > hook Stop",
        ]
    );
    let root = collector.span("agent run");
    assert_eq!(root.raw["parentSpanId"], "b7ad6b7169203331");
    assert_eq!(root.attributes["gen_ai.conversation.id"], run.session_id());
    assert_eq!((&root.resource["service.name"], &root.resource["team"]), (&json!("nightly"), &json!("build tools")));
    assert!(collector.spans().iter().all(|span| span.raw["traceId"] == "0af7651916cd43dd8448eb211c80319c"));

    let (model, used) = (("gen_ai.request.model", MODEL), server.usage());
    for (kind, count) in [
        ("input", used.input),
        ("output", used.output),
        ("cache_read", used.cache_read),
        ("cache_write", used.cache_write()),
    ] {
        assert_eq!(collector.total("agent.token.usage", &[model, ("agent.token.type", kind)]), count as f64, "{kind}");
    }
    assert_close(collector.total("agent.cost.usage", &[model]), server.bill().dollars());
    for timed in ["gen_ai.client.operation", "agent.turn", "agent.tool", "agent.hook"] {
        assert!(collector.total(&format!("{timed}.duration"), &[]) > 0.0, "{timed}");
    }
    assert!(!collector.text().contains("claude_code"));
}

#[test]
fn retries_and_fallbacks_are_counted_and_broken_attempts_paid_for() {
    let (project, collector) = (Project::new(), Collector::start());
    let server = Server::start([
        error(429, "Slow down").header("retry-after", 0),
        say("Half of").fail_mid_block(Fault::Reset),
        error(404, format!("model: {MODEL}")),
        say("Done."),
    ]);
    let run = reporting(&project, &server, &collector).args(["-p", "Go", "--fallback-model", "claude-haiku-5-5"]).run();
    run.assert_code(0);
    assert_eq!(outline(&collector)[2..], ["turn > chat claude-haiku-5-5", "turn > chat opus (unknown_model)"]);
    assert_eq!(collector.span(&format!("chat {MODEL}")).raw["events"].as_array().unwrap().len(), 2);
    assert_eq!(collector.total("agent.model.retries", &[("error.type", "rate_limited")]), 1.0);
    assert_eq!(collector.total("agent.model.retries", &[]), 2.0);
    assert_eq!(collector.total("agent.model.fallbacks", &[("gen_ai.request.model", MODEL)]), 1.0);
    assert_close(collector.total("agent.cost.usage", &[]), run.result()["total_cost_usd"].as_f64().unwrap());
}

#[test]
fn a_resumed_run_reports_its_compaction_and_only_its_own_cost() {
    let (project, collector) = (Project::new(), Collector::start());
    let server = Server::start([say("Many words. ".repeat(2_000)), say("A summary.")]);
    project.agent(&server).args(["-p", "Talk", "--model", MODEL]).run().assert_success();
    let earlier = server.bill();
    reporting(&project, &server, &collector).args(["-p", "/compact", "--continue"]).run().assert_success();
    assert_eq!(outline(&collector)[2..], ["turn > compaction", "turn > compaction > chat opus"]);
    assert_eq!(collector.span("compaction").attributes["agent.compaction.trigger"], "manual");
    assert_close(collector.total("agent.cost.usage", &[]), (server.bill() - earlier).dollars());
}

#[test]
fn an_interrupted_run_is_sent_whole() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let (project, collector, server) = (Project::new(), Collector::start(), Server::start([hang()]));
        let mut running = reporting(&project, &server, &collector).prompt("Go").spawn();
        server.wait_for_request(0);
        running.signal(signal);
        running.wait().assert_code(code);
        assert_eq!(
            outline(&collector),
            ["agent run (aborted_streaming)", "turn (aborted_streaming)", "turn > chat opus (aborted_streaming)"]
        );
        assert_eq!(collector.span("agent run").raw["status"]["code"], 2, "an error");
        assert!(collector.total("agent.turn.duration", &[("error.type", "aborted_streaming")]) > 0.0);
    }
}
