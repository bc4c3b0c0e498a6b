use std::net::TcpListener;

use agent_testkit::{Script, Server, say};
use serde_json::json;

use crate::{
    main_job::bash,
    support::{Project, wait_until},
};

#[test]
fn the_connection_is_made_before_the_context_is_ready_and_serves_the_whole_run() {
    let project = Project::new();
    let server = Server::builder().tls().start([bash("true"), say("Done")]);
    let hold = json!({"type": "command", "command": "until [ -e go ]; do sleep 0.05; done"});
    let settings = json!({"hooks": {"SessionStart": [{"hooks": [hold]}]}}).to_string();
    let agent = project.agent(&server).prompt("Go").allow_all().args(["--settings", &settings]);
    let running = agent.arg("--ca-file").arg(server.ca_file()).spawn();

    wait_until("a connection", || server.connection_count() == 1);
    assert_eq!(server.request_count(), 0);
    project.write("go", "");
    running.wait().assert_success();
    assert!(server.connection_count() == 1 && server.request(1).is_http2());
}

#[test]
fn a_private_ca_is_trusted_only_when_named() {
    let (project, server) = (Project::new(), Server::builder().tls().start(Script::always(say("Done"))));
    let agent = || project.agent(&server).prompt("Go").stream_json();
    let run = agent().run();
    assert!(run.assert_code(1).assert_stderr_has("certificate").system("api_retry").is_empty());
    for variable in ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"] {
        agent().env(variable, server.ca_file()).run().assert_success();
    }
}

#[test]
fn proxy_variables_work_in_either_letter_case() {
    let (project, api) = (Project::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let silent = format!("http://{}", api.local_addr().unwrap());
    for (proxy, bypass) in [("HTTP_PROXY", "NO_PROXY"), ("http_proxy", "no_proxy"), ("ALL_PROXY", "NO_PROXY")] {
        // The scripted server takes whole URLs, so it can play a proxy that answers by itself.
        let server = Server::start(Script::always(say("Done")));
        let agent = |url: &str| project.agent(&server).prompt("Go").env(proxy, url.replace("//", "//me:pw@"));
        agent(server.url()).env("ANTHROPIC_BASE_URL", &silent).run().assert_success();
        agent(&silent).env(bypass, "example.com,127.0.0.1").run().assert_success();
        assert_eq!(server.request(0).header("proxy-authorization"), Some("Basic bWU6cHc="));
        assert_eq!(server.request(1).header("proxy-authorization"), None);
    }
}
