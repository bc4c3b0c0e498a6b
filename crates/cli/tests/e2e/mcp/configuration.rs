//! Which servers a run gets, and from where.

use agent_testkit::Server;
use serde_json::json;

use crate::{
    mcp::fixture::{agent, assert_has, calling, config, entry, offered, result, with},
    support::Project,
};

/// A server in each file, and in each of them one more named `shared`.
fn project_with_servers() -> Project {
    let project = Project::new();
    let servers = |label: &str| json!({label: entry(label, "plain"), "shared": entry(&format!("{label}s"), "plain")});
    let local = json!({project.root().to_str().unwrap(): {"mcpServers": servers("local")}, "/other": {"x": 1}});
    let user = json!({"numStartups": 3, "mcpServers": servers("user"), "projects": local});
    project.write_home(".claude.json", user.to_string());
    project.write(".mcp.json", config(servers("project")));
    project.write("more.json", config(servers("flag")));
    project
}

#[test]
fn flags_choose_the_sources_and_the_strongest_wins() {
    for (flags, servers, winner) in [
        ("", "local shared user", "locals"),
        ("--trust-project", "local project shared user", "locals"),
        ("--trust-project --setting-sources user,project", "project shared user", "projects"),
        ("--trust-project --mcp-config more.json", "flag local project shared user", "flags"),
        ("--trust-project --mcp-config more.json --strict-mcp-config", "flag shared", "flags"),
        ("--trust-project --mcp-config more.json --bare", "flag shared", "flags"),
    ] {
        let (project, api) = (project_with_servers(), calling(&["mcp__shared__ping"]));
        let agent = project.agent(&api).env("MCP_TIMEOUT", "170000").prompt("Go").allow_all();
        agent.args(flags.split_whitespace()).run().assert_success();
        assert_eq!(offered(&api).join(" "), servers, "{flags}");
        assert_eq!(result(&api, 1), format!("pong from {winner}"), "{flags}");
    }
}

#[test]
fn an_untrusted_checkout_starts_nothing_even_if_its_file_is_broken() {
    for file in [config(json!({"s": entry("s", "plain")})), "{".to_owned()] {
        let (project, api) = (Project::new(), calling(&[]));
        project.write(".mcp.json", file);
        let run = project.agent(&api).prompt("Go").run();
        run.assert_success().assert_stderr_has(".mcp.json: its MCP servers (the checkout is not trusted");
        assert!(!project.exists("s.pid"));
    }
}

#[test]
fn a_disabled_server_of_the_checkout_does_not_start() {
    let (project, api) = (Project::new(), calling(&[]));
    project.write(".mcp.json", config(json!({"a": entry("a", "plain"), "b": entry("b", "plain")})));
    project.write_home(".claude/settings.json", r#"{"disabledMcpjsonServers": ["a"]}"#);
    agent(&project, &api, json!({})).arg("--trust-project").prompt("Go").run().assert_success();
    assert_eq!(offered(&api), ["b"]);
    assert!(!project.exists("a.pid"));
}

#[test]
fn a_file_with_a_byte_order_mark_and_crlf_works_and_its_variables_expand() {
    let (project, api) = (Project::new(), calling(&["mcp__s__variables"]));
    let env = json!({"A": "${SET}/${UNSET:-default}/${UNSET}", "B": "${CLAUDE_PROJECT_DIR}"});
    let file = json!({"mcpServers": {"s": with(entry("${LABEL}", "plain"), "env", env)}});
    project.write(".mcp.json", format!("\u{feff}{file:#}").replace('\n', "\r\n"));
    let agent = agent(&project, &api, json!({})).env("SET", "$(x) ${LABEL}").env("LABEL", "named");
    agent.arg("--trust-project").allow_all().prompt("Go").run().assert_success();
    assert_has(&project.read("named.env"), "A=$(x) ${LABEL}/default/${UNSET}\n");
    assert_has(&project.read("named.env"), &format!("B={}\n", project.root().display()));
}

#[test]
fn bad_configuration_is_an_error_that_names_its_place() {
    let (project, api) = (Project::new(), Server::start([]));
    project.write(".mcp.json", "{\n  \"mcpServers\": []\n}");
    for (flags, error) in [
        (&["--mcp-config", "absent.json"][..], "absent.json"),
        (&["--mcp-config", r#"{"servers": {}}"#], "--mcp-config: missing field `mcpServers`"),
        (&["--trust-project"], ".mcp.json: `mcpServers`: invalid type: sequence, expected a map at line 2"),
    ] {
        project.agent(&api).prompt("Go").args(flags).run().assert_code(2).assert_stderr_has(error);
    }
    project.agent(&api).prompt("Go").env("MCP_TIMEOUT", "soon").run().assert_code(2).assert_stderr_has("MCP_TIMEOUT");
}

#[test]
fn a_damaged_user_file_costs_only_its_servers() {
    let (project, api) = (Project::new(), calling(&[]));
    project.write_home(".claude.json", "{\"mcpServers\": {");
    project.agent(&api).prompt("Go").run().assert_success().assert_stderr_has(".claude.json: its MCP servers (EOF");
}

#[test]
fn config_shows_servers_without_their_secrets_and_starts_none() {
    let (project, api) = (project_with_servers(), Server::start([]));
    let web = json!({"url": format!("{}/mcp?key=hush1", api.url()), "headers": {"Authorization": "Bearer hush2"}});
    let local = json!({"command": "serve", "args": ["${MY_TOKEN}", "--api-key", "hush5", "--password=hush6"], "env": {"X": "hush3"}});
    let servers = config(json!({"web": web, "cli": local}));
    let run = project.agent(&api).env("MY_TOKEN", "hush4-long-enough").args(["config", "--mcp-config", &servers]).run();
    let shown = &run.assert_success().stdout;
    assert_has(shown, &format!("web: http {}/mcp, authorization=[masked]  [--mcp-config]", api.url()));
    assert_has(shown, "cli: stdio serve [masked:MY_TOKEN] --api-key [masked] --password=[masked], X=[masked]");
    assert_has(shown, "user: stdio sh");
    assert_has(shown, ".mcp.json: its MCP servers");
    assert!(!shown.contains("hush") && !project.exists("user.pid"));
}

#[test]
fn servers_under_another_key_are_not_left_out_in_silence() {
    let (project, api) = (Project::new(), calling(&[]));
    project.write(".mcp.json", json!({"servers": {"s": entry("s", "plain")}}).to_string());
    project.agent(&api).arg("--trust-project").prompt("Go").run().assert_success().assert_stderr_has("`mcpServers`");
}
