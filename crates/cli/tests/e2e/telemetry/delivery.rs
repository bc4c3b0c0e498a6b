use agent_testkit::{Script, Server, say};
use serde_json::json;

use crate::{
    support::{Project, Run},
    telemetry::{Collector, reporting, reporting_all},
};

/// A run that succeeds with these variables on top of the usual ones.
#[track_caller]
fn succeed(collector: &Collector, variables: &[(&str, &str)]) -> Run {
    let (project, server) = (Project::without_git(), Server::start([say("Done.")]));
    let agent = reporting_all(&project, &server, collector).prompt("Go");
    let run = variables.iter().fold(agent, |agent, (name, value)| agent.env(name, value)).run();
    assert_eq!(run.assert_success().result()["result"], "Done.");
    run
}

#[test]
fn nothing_is_sent_or_said_when_it_is_off() {
    let collector = Collector::start();
    assert_eq!(succeed(&collector, &[("OTEL_SDK_DISABLED", "true")]).stderr, "");
    assert!(collector.requests().is_empty());
}

#[test]
fn grpc_is_refused_and_the_run_goes_on() {
    let collector = Collector::start();
    succeed(&collector, &[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).assert_stderr_has("asks for gRPC");
    assert!(collector.requests().is_empty());
}

#[test]
fn a_failing_collector_does_not_fail_the_run() {
    let collector = Collector::answering(|_| Some(503));
    succeed(&collector, &[]).assert_stderr_has("OpenTelemetry traces were lost");
    assert!(!collector.requests().is_empty());
}

#[test]
fn a_silent_collector_does_not_keep_the_run_from_ending() {
    let collector = Collector::answering(|_| None);
    succeed(&collector, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")]).assert_stderr_has("had not taken them");
    assert!(!collector.requests().is_empty());
}

#[test]
fn exports_go_through_the_proxy() {
    let (project, server) = (Project::without_git(), Server::start([say("Done.")]));
    let (proxy, collector) = (Collector::start(), Collector::start());
    let agent = reporting(&project, &server, &collector).env("HTTP_PROXY", &proxy.url);
    agent.env("NO_PROXY", server.address().to_string()).prompt("Go").run().assert_success();
    assert!(proxy.requests().iter().any(|request| request.target == format!("{}/v1/traces", collector.url)));
    assert!(collector.requests().is_empty());
}

#[test]
fn a_collector_is_trusted_only_under_the_named_ca() {
    let (collector, secure) = (Collector::start(), Server::builder().tls().start([]));
    let endpoint = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", secure.url());
    succeed(&collector, &[endpoint]);
    assert!(secure.other_requests().is_empty());
    succeed(&collector, &[endpoint, ("NODE_EXTRA_CA_CERTS", secure.ca_file().to_str().unwrap())]);
    assert_eq!(secure.other_requests().len(), 1);
}

#[test]
fn settings_turn_it_on_but_an_untrusted_checkout_cannot() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    let (ours, theirs) = (Collector::start(), Collector::start());
    let settings = |url: &str| json!({"env": {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": url}}).to_string();
    project.write(".claude/settings.json", settings(&theirs.url));
    project.write_home(".claude/settings.json", settings(&ours.url));
    reporting(&project, &server, &ours).env_remove("OTEL_EXPORTER_OTLP_ENDPOINT").prompt("Go").run().assert_success();
    assert_eq!((ours.spans().len(), theirs.requests().len()), (3, 0));
}

#[test]
fn a_collector_may_have_a_ca_of_its_own() {
    let accept = agent_testkit::Script::always(agent_testkit::raw(200, "application/x-protobuf", ""));
    let collector = Server::builder().tls().side_route("/v1/traces", accept).start([]);
    let run = |variables: &[(&str, &str)]| {
        let (project, server) = (Project::new(), Server::start([say("Done.")]));
        let agent =
            project.agent(&server).env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/v1/traces", collector.url()));
        variables.iter().fold(agent, |agent, (name, value)| agent.env(name, value)).prompt("Go").run()
    };
    run(&[]).assert_success().assert_stderr_has("is not trusted");
    let ca = ("OTEL_EXPORTER_OTLP_CERTIFICATE", collector.ca_file().to_str().unwrap());
    run(&[ca, ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", ca.1), ("OTEL_EXPORTER_OTLP_CLIENT_KEY", ca.1)])
        .assert_stderr_has("cannot use the client certificate");
    assert_eq!(collector.side_log().request_count(), 0);
    run(&[ca]).assert_success();
    assert_eq!(collector.side_log().request_count(), 1);
}
