//! Allowed hosts, with servers on loopback in their place.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc::{Receiver, channel},
    thread,
};

use agent_testkit::{Server, say};
use serde_json::json;

use crate::{
    safety::{
        calls::{Cases, Outcome::*, bash},
        hosts::{Host, finish},
    },
    support::Project,
};

/// An HTTP server that answers `served`, also through a `CONNECT`. Gives its port and the first line of each request.
pub(super) fn web_server() -> (u16, Receiver<String>) {
    let (listener, (log, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
            while let Some(first) = lines.next() {
                lines.by_ref().find(String::is_empty);
                let is_tunnel = first.starts_with("CONNECT");
                let _ = log.send(first);
                let rest = if is_tunnel { "\r\n" } else { "connection: close\r\ncontent-length: 6\r\n\r\nserved" };
                if write!(stream, "HTTP/1.1 200 OK\r\n{rest}").is_err() || !is_tunnel {
                    break;
                }
            }
        }
    });
    (port, requests)
}

#[test]
fn only_the_named_service_is_reached_and_a_refusal_names_its_flag_everywhere() {
    for host in Host::all() {
        let (project, (named, _), (other, at_other)) = (Project::new(), web_server(), web_server());
        let flag = format!("--sandbox-allow 127.0.0.1:{other}");
        let cases = Cases(vec![
            (bash(format!("curl -sS localhost:{named}")), Gives("served")),
            (bash(format!("curl -sS --noproxy '' 127.0.0.1:{named}")), Gives("served")),
            (bash(format!("curl -sS --noproxy '' --proxytunnel 127.0.0.1:{named}")), Gives("served")),
            (bash(format!("curl -sS 127.0.0.1:{other}")), Fails("sandbox")),
            (bash(format!("curl -fsS --noproxy '' 127.0.0.1:{other}")), Fails(&flag)),
        ]);
        let (server, allowed) = (cases.server(), format!("localhost:{named}"));
        let run =
            host.run(&project, &server, &["--sandbox=workspace", "--output-format=json", "--sandbox-allow", &allowed]);
        cases.check(&server);
        run.assert_success().assert_stderr_has(&flag);
        assert_eq!(run.result()["refused_hosts"], json!([{"host": format!("127.0.0.1:{other}"), "flag": flag}]));
        assert!(at_other.try_recv().is_err(), "{host:?}");
    }
}

#[test]
fn settings_name_hosts_unless_a_checkout_allows_them_and_requests_go_on_through_the_jobs_proxy() {
    let (project, (proxy, at_proxy)) = (Project::new(), web_server());
    let network = |hosts| json!({"sandbox": {"network": hosts}}).to_string();
    project.write(".claude/settings.json", network(json!({"allowedDomains": ["127.0.0.4:1"]})));
    let settings = network(json!({"allowedDomains": ["127.0.0.2:1", "127.0.0.3:1"], "deniedDomains": ["127.0.0.3"]}));
    let get = |arguments: &str| bash(format!("curl -fsS --noproxy '' {arguments}"));
    let cases = Cases(vec![
        (get("127.0.0.2:1/plain"), Gives("served")),
        (get("--proxytunnel 127.0.0.2:1/inside"), Gives("served")),
        (get("127.0.0.3:1"), Fails("deniedDomains")),
        (get("127.0.0.4:1"), Fails("--sandbox-allow 127.0.0.4:1")),
    ]);
    let server = cases.server();
    let mut command = Host::Own.command(&project, &server);
    command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, format!("http://127.0.0.1:{proxy}"))));
    command.env("NO_PROXY", "127.0.0.1").args(["--sandbox", "workspace", "--settings", &settings]);
    finish(&mut command, &server).assert_success();
    cases.check(&server);
    let seen: Vec<_> = at_proxy.try_iter().collect();
    assert_eq!(seen, ["GET http://127.0.0.2:1/plain HTTP/1.1", "CONNECT 127.0.0.2:1 HTTP/1.1", "GET /inside HTTP/1.1"]);
}

#[test]
fn only_a_failure_gets_a_hint_and_the_prompt_invites_no_notes() {
    let project = Project::new();
    let cases = Cases(vec![(bash("echo Permission denied"), Gives(""))]);
    let server = cases.server();
    Host::Own.run(&project, &server, &["--sandbox", "workspace"]).assert_success();
    assert!(!server.request(1).contains("may have blocked") && !server.request(0).contains("MEMORY.md"));

    let server = Server::start([say("Done."), say("Done."), say("Done.")]);
    Host::Own.run(&project, &server, &["--sandbox", "workspace", "--until", "touch ../new"]).assert_code(1);
    assert!(server.request(1).contains("The sandbox may have blocked this"));
}
