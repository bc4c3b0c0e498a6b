//! `--setup` prepares the workspace before anything is spent or tracked.

use agent_testkit::Server;
use serde_json::json;

use super::network::web_server;
use crate::{
    safety::{
        calls::{Cases, Outcome::*, bash},
        hosts::Host,
    },
    support::{API_KEY, Project},
};

#[test]
fn it_has_the_network_and_no_key_and_its_work_is_no_part_of_the_change() {
    for (host, mode) in [(Host::Own, "read-only"), (*Host::all().get(1).unwrap_or(&Host::Own), "workspace")] {
        let (project, (port, requests)) = (Project::new(), web_server());
        project.write("README.md", "");
        project.commit("Start");
        let setup = format!("curl -sS 127.0.0.1:{port} | tee installed > ~/.cached; env > variables; ! touch ../new");
        let cases = Cases(vec![
            (bash("cat installed ~/.cached"), Gives("servedserved")),
            (bash(format!("curl -sS 127.0.0.1:{port}")), Fails("sandbox")),
        ]);
        let server = cases.server();
        let flags = ["--output-format=json", "--until=test -f installed", "--pass-env=ANTHROPIC_API_KEY"];
        let run = host.run(&project, &server, &[&flags[..], &["--sandbox", mode, "--setup", &setup]].concat());
        assert_eq!(run.assert_success().result()["files_changed"], json!([]));
        cases.check(&server);
        assert!(!project.read("variables").contains(API_KEY) && requests.try_iter().count() == 1);
    }
}

#[test]
fn a_failure_ends_the_run_before_any_request() {
    let (project, server, (port, requests)) = (Project::new(), Server::start([]), web_server());
    let run = Host::Own.run(&project, &server, &["--setup", "echo no such package; exit 4", "--setup", "touch later"]);
    run.assert_code(2).assert_stderr_has("exited with code 4. no such package");

    let setup = format!("curl -sS 127.0.0.1:{port}");
    let run =
        Host::Own.run(&project, &server, &["--sandbox=workspace", "--setup-allow=example.com", "--setup", &setup]);
    run.assert_code(2).assert_stderr_has("sandbox");
    assert!(server.request_count() == 0 && !project.exists("later") && requests.try_recv().is_err());
}
