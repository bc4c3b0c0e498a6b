//! Each bound of the sandbox, for commands and for file tools, on each kind of host.

mod git;
mod network;
mod setup;
mod standalone;
mod variables;

use std::{
    env,
    net::TcpListener,
    os::unix::{fs::symlink, net::UnixListener},
    path::PathBuf,
};

use agent_testkit::Server;
use serde_json::json;

use crate::{
    safety::{
        calls::{Cases, Outcome::*, *},
        hosts::{Host, finish},
    },
    support::Project,
};

const BLOCKED: Outcome = Fails("sandbox");
const PRIVATE: &str = "private words";

#[test]
fn writes_stay_inside_and_need_no_rule_there() {
    for (host, mode) in Host::all().into_iter().flat_map(|host| [(host, "workspace"), (host, "read-only")]) {
        let project = Project::new();
        let (kept, added) = (project.write(project.outside("kept"), "intact"), project.outside("added/x"));
        project.write(&added, "");
        project.write("old", "before");
        symlink(project.outside(""), project.path("link")).unwrap();
        let inside = if mode == "workspace" { Gives("") } else { BLOCKED };
        let edit = |path: PathBuf, old| ("Edit", json!({"file_path": path, "old_string": old, "new_string": "after"}));
        let cases = Cases(vec![
            (bash("echo x > by-command"), inside),
            (write(project.path("by-tool"), "x"), inside),
            (read(project.path("old")), Gives("before")),
            (edit(project.path("old"), "before"), inside),
            (bash("echo x > $TMPDIR/x && echo x > ../outside/added/by-command"), Gives("")),
            (write(added.with_file_name("by-tool"), "x"), Gives("")),
            (read(&kept), Gives("intact")),
            (edit(kept.clone(), "intact"), BLOCKED),
            (write(project.outside("new"), "x"), Fails("Put scratch files in /")),
            (write(project.path("link/new"), "x"), BLOCKED),
            (bash("echo x > link/new"), BLOCKED),
            (bash("echo x >> ../outside/kept"), BLOCKED),
            (bash("rm ../outside/kept"), BLOCKED),
            (bash("touch ~/new"), Gives("")),
            (bash("touch ../tmp/new"), BLOCKED),
        ]);
        let server = cases.server();
        host.run(&project, &server, &["--sandbox", mode, "--add-dir", "../outside/added"]).assert_success();
        cases.check(&server);
        assert_eq!([project.exists("by-command"), project.exists("by-tool")], [mode == "workspace"; 2]);
        assert!(project.read(kept) == "intact" && !project.exists("link/new") && !project.home().join("new").exists());
        assert_eq!(project.path("../tmp").read_dir().unwrap().count(), 0, "the temporary folder was left behind");
    }
}

#[test]
fn credentials_sessions_and_the_engine_cannot_be_read_even_when_permissions_are_bypassed() {
    for host in Host::all() {
        let project = Project::new();
        let mut files: Vec<_> = [".ssh/id", ".aws/credentials", ".netrc", ".claude/projects/other/a.jsonl"]
            .map(|name| project.write_home(name, PRIVATE))
            .into();
        files.extend(["cargo/credentials.toml", "kube", "sessions/a.jsonl"].map(|name| project.outside(name)));
        files.iter().for_each(|file| drop(project.write(file, PRIVATE)));
        project.write_home("notes", "public words");
        symlink(&files[0], project.path("link")).unwrap();
        files.push(project.path("link"));

        let mut cases = Cases(vec![
            (grep("words", project.home()), Gives("public")),
            (bash("cat ~/notes"), Gives("public")),
            (bash("cat /proc/$PPID/environ"), BLOCKED),
            (bash("head -c1 /proc/$PPID/mem"), BLOCKED),
            (read("/proc/self/environ"), BLOCKED),
        ]);
        for file in files {
            cases.0.extend([(bash(format!("cat {}", file.display())), BLOCKED), (read(file), BLOCKED)]);
        }
        let server = cases.server();
        let mut command = host.command(&project, &server);
        command.args([
            "--sandbox",
            "workspace",
            "--dangerously-skip-permissions",
            "--session-dir",
            "../outside/sessions",
        ]);
        command.env("CARGO_HOME", project.outside("cargo")).env("KUBECONFIG", project.outside("kube"));
        finish(&mut command, &server).assert_success();
        cases.check(&server);
        assert!(!server.request(1).contains(PRIVATE));
    }
}

#[test]
fn the_hosts_network_needs_its_flag_and_its_sockets_stay_closed() {
    for (host, network) in Host::all().into_iter().flat_map(|host| [(host, false), (host, true)]) {
        let project = Project::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _daemon = UnixListener::bind(project.outside("socket")).unwrap();
        let python = |code: &str| bash(format!("python3 -c 'from socket import *; {code}'"));
        let port = listener.local_addr().unwrap().port();
        let mut cases =
            Cases(vec![(bash(format!(": > /dev/tcp/127.0.0.1/{port}")), if network { Gives("") } else { BLOCKED })]);
        // Python may be installed for this user alone.
        if host != Host::OtherUser {
            let own_server = python(r#"s = create_server(("127.0.0.1", 0)); create_connection(s.getsockname())"#);
            cases.0.push((own_server, Gives("")));
            cases.0.push((python(r#"socket(AF_UNIX).connect("../outside/socket")"#), BLOCKED));
        }
        let server = cases.server();
        let arguments = ["--sandbox", "workspace", "--sandbox-network"];
        host.run(&project, &server, &arguments[..2 + usize::from(network)]).assert_success();
        cases.check(&server);
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().is_ok(), network, "{host:?}");
    }
}

#[test]
fn deny_rules_and_protected_paths_hold_inside() {
    let project = Project::new();
    project.write(".env", PRIVATE);
    let cases = Cases(vec![
        (bash("touch allowed"), Gives("")),
        (bash("true && mkdir denied"), Fails("Bash(mkdir *)")),
        (bash("cat .env"), Fails("Read(.env)")),
        (read(project.path(".env")), Fails("Read(.env)")),
        (write(project.path("locked/a"), "x"), Fails("Edit(locked/**)")),
        (write(project.path(".git/hooks/pre-commit"), "x"), Fails("protected")),
    ]);
    let server = cases.server();
    let rules = ["--disallowedTools", "Bash(mkdir *),Read(.env),Edit(locked/**)"];
    let run = project.agent(&server).prompt("Go.").json().args(["--sandbox", "workspace"]).args(rules).run();
    cases.check(&server);
    assert_eq!(run.assert_success().result()["permission_denials"].as_array().unwrap().len(), 5);
    assert!(!project.exists("denied") && !project.exists("locked"));
}

#[test]
fn cargo_git_and_python_work_inside_and_saved_output_can_be_read_back() {
    // The toolchain may be installed for this user alone.
    for host in Host::all().into_iter().filter(|host| *host != Host::OtherUser) {
        let project = Project::new();
        project.write("Cargo.toml", "[package]\nname = \"sample\"\nedition = \"2021\"\n[workspace]\n");
        project.write("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2) }\n");
        project.write("a.py", "import tempfile\ntempfile.TemporaryFile().write(b'x')\nprint(6 * 7)\n");
        project.commit("Add a crate");
        let cases = Cases(vec![
            (("Bash", json!({"command": "cargo test --offline --lib", "timeout": 600_000})), Gives("1 passed")),
            (bash("echo '# more' >> a.py && git diff"), Gives("+# more")),
            (bash("git commit -qam Change && python3 a.py"), Gives("42")),
            // Commands that only read run side by side, and the next one must wait for this output.
            (bash("touch printing; seq 100000"), Gives("tool-results")),
            (
                bash(format!("grep -x 50000 {}/.claude/projects/*/*/tool-results/*", project.home().display())),
                Gives("50000"),
            ),
        ]);
        let server = cases.server();
        let mut command = host.command(&project, &server);
        command.envs(["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"].iter().filter_map(|name| Some((name, env::var_os(name)?))));
        finish(command.args(["--sandbox", "workspace"]), &server).assert_success();
        cases.check(&server);
    }
}

#[test]
fn bounds_that_make_no_sense_are_refused_before_any_request() {
    let (project, server) = (Project::new(), Server::start([]));
    for (arguments, words) in [
        (&["--sandbox-network"][..], "--sandbox"),
        (&["--sandbox-allow", "example.com"], "it needs --sandbox"),
        (&["--sandbox", "workspace", "--sandbox-allow", "https://example.com"], "is not HOST"),
        (&["--sandbox", "workspace", "--sandbox-allow", "localhost"], "needs a port"),
        (&["--sandbox", "workspace", "--sandbox-allow", "example.com", "--sandbox-network"], "only one"),
        (&["--sandbox", "none"], "read-only"),
        (&["--sandbox", "workspace", "--session-dir", "."], "cannot hide"),
        (&["--sandbox", "workspace", "--add-dir", "/"], "cannot hide"),
    ] {
        project.agent(&server).prompt("Go.").args(arguments).run().assert_code(2).assert_stderr_has(words);
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn credentials_that_a_variable_moves_cannot_be_read() {
    let project = Project::new();
    let moved =
        ["npmrc", "hf/token", "cache/huggingface/token"].map(|name| project.write(project.outside(name), PRIVATE));
    let files = moved.into_iter().chain([project.write_home(".cache/huggingface/stored_tokens", PRIVATE)]);
    let cases = Cases(files.map(|file| (bash(format!("cat {}", file.display())), BLOCKED)).collect());
    let server = cases.server();
    let mut command = Host::Own.command(&project, &server);
    for (name, path) in [("npm_config_userconfig", "npmrc"), ("HF_HOME", "hf"), ("XDG_CACHE_HOME", "cache")] {
        command.env(name, project.outside(path));
    }
    finish(command.args(["--sandbox", "workspace", "--dangerously-skip-permissions"]), &server).assert_success();
    cases.check(&server);
    assert!(!server.request(1).contains(PRIVATE));
}
