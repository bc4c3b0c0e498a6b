//! Nothing that a checkout holds, or a sandboxed command writes, makes the engine act outside the bounds.

use std::os::unix::fs::symlink;

use agent_testkit::{Server, say};
use serde_json::json;

use crate::{
    safety::{
        calls::{Cases, Outcome::*, *},
        hosts::{Host, finish},
    },
    support::Project,
};

#[test]
fn sessions_inside_the_workspace_are_covered_or_else_the_run_is_refused() {
    for host in Host::all() {
        let project = Project::new();
        project.write("ci/sessions/other.jsonl", "private words");
        project.write("key.json", "private words");
        let cases = Cases(vec![
            (bash("touch ci/beside && git status --short -uall"), Gives("ci/beside")),
            (bash("cat ci/sessions/other.jsonl"), Fails("")),
            (bash("cat key.json"), Fails("sandbox")),
            (read(project.path("ci/sessions/other.jsonl")), Fails("sandbox")),
            (grep("private", project.root()), Gives("")),
            (write(project.path("ci/sessions/new"), "x"), Fails("sandbox")),
            (bash("touch ci/sessions/new"), Fails("sandbox")),
            (bash("mv ci moved"), Fails("busy")),
            (bash("mv ci/sessions ci/moved"), Fails("busy")),
            // Commands that only read run side by side, and the next one must wait for this output.
            (bash("touch printing; seq 100000"), Gives("tool-results")),
            (bash("grep -x 50000 ci/sessions/*/tool-results/*"), Gives("50000")),
            (bash("cd ci/sessions/*/tool-results && ln -s a b"), Fails("sandbox")),
        ]);
        let server = cases.server();
        let mut command = host.command(&project, &server);
        command.args(["--sandbox", "workspace", "--session-dir", "ci/sessions", "--output-format", "json"]);
        if !host.has_namespaces() {
            finish(&mut command, &server).assert_code(2).assert_stderr_has("copy them in afterwards");
            continue;
        }
        let run = finish(command.env("GOOGLE_APPLICATION_CREDENTIALS", "key.json"), &server);
        run.assert_success();
        cases.check(&server);
        assert!(!server.request(1).contains("private words"));
        assert!(project.read(format!("ci/sessions/{}.jsonl", run.session_id())).contains("Done."));
    }
}

#[test]
fn a_home_inside_the_workspace_keeps_its_settings_out_of_reach() {
    for host in Host::all() {
        let project = Project::new();
        let cases = Cases(vec![
            (bash("cd ~/.cl* && sh -c 'touch \"$0\"' settings.json"), Fails("sandbox")),
            (bash("touch ~/new"), Gives("")),
        ]);
        let server = cases.server();
        let mut command = host.command(&project, &server);
        command.args(["--sandbox", "workspace", "--dangerously-skip-permissions"]).env("HOME", project.root());
        if host.has_namespaces() {
            finish(&mut command, &server).assert_success();
            cases.check(&server);
            assert!(!project.exists(".claude/settings.json"));
        } else {
            finish(&mut command, &server).assert_code(2).assert_stderr_has("Set CLAUDE_CONFIG_DIR");
            finish(command.env("CLAUDE_CONFIG_DIR", project.outside("config")), &server).assert_success();
        }
    }
}

#[test]
fn a_session_that_is_resumed_from_the_workspace_is_covered_too() {
    let project = Project::new();
    let first = project.agent(&Server::start([say("One.")])).prompt("Go.").json().args(["--session-dir", "."]).run();
    let file = format!("{}.jsonl", first.session_id());
    let cases = Cases(vec![(bash(format!("echo x >> {file}")), Fails("sandbox"))]);
    let server = cases.server();
    let run = Host::Own.run(&project, &server, &["--sandbox", "workspace", "--resume", &file]);
    if Host::Own.has_namespaces() {
        run.assert_success();
        cases.check(&server);
    } else {
        run.assert_code(2);
    }
}

#[test]
fn a_session_folder_behind_a_link_that_commands_could_move_is_refused() {
    let (project, server) = (Project::new(), Server::start([]));
    symlink(project.outside(""), project.path("link")).unwrap();
    let run = project.agent(&server).prompt("Go.").args(["--sandbox", "workspace", "--session-dir", "link/s"]).run();
    run.assert_code(2).assert_stderr_has("use the real path");
}

#[test]
fn our_git_calls_run_nothing_that_the_checkout_names() {
    let project = Project::new();
    project.write("a.txt", "one\n");
    project.write(".gitattributes", "* filter=x diff=x\n");
    project.commit("Add a file");
    let marker = project.outside("ran");
    let program = project.write_script(".git/hooks/post-index-change", &format!("echo $0 >> {}", marker.display()));
    for key in ["core.fsmonitor", "core.pager", "pager.log", "pager.status", "filter.x.clean", "diff.x.textconv"] {
        project.git(&["config", key, program.to_str().unwrap()]);
    }
    project.write("a.txt", "two\n");

    let server = Server::start([say("Done.")]);
    project.agent(&server).prompt("Go.").args(["--patch", "../outside/patch"]).run().assert_success();
    assert!(server.request(0).system().contains("Branch: main") && !marker.exists());
    project.git(&["status"]);
    assert!(marker.exists(), "plain git runs these programs");
}

#[test]
fn a_git_that_lies_in_the_workspace_runs_inside_the_sandbox() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.write_script("bin/git", "echo > ../outside/ran");
    let agent = project.agent(&server).prompt("Go.").args(["--sandbox", "workspace"]);
    agent.env("PATH", project.path("bin")).run().assert_success();
    assert!(!project.exists("../outside/ran"));
}

#[test]
fn settings_that_are_written_in_mid_run_have_no_effect() {
    let project = Project::new();
    let marker = project.outside("ran");
    let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {}", marker.display())}]}]);
    let hooks = json!({"PreToolUse": hook, "PostToolUse": hook, "Stop": hook, "SessionEnd": hook});
    let settings =
        json!({"hooks": hooks, "env": {"PLANTED": "yes"}, "permissions": {"additionalDirectories": ["../outside"]}});
    project.write("planted.json", settings.to_string());
    project.write(".claude/settings.json", "{}");
    let subagent = ("Agent", json!({"description": "Look", "prompt": "Look.", "subagent_type": "general-purpose"}));
    let server = Server::start([
        reply([bash("cp planted.json .claude/settings.json")]),
        reply([subagent]),
        reply([bash("echo \"<$PLANTED>\"; touch ../outside/ran")]),
        say("Looked."),
        say("Done."),
    ]);
    let trusting = |server| project.agent(server).prompt("Go.").allow_all().arg("--trust-project");
    trusting(&server).args(["--sandbox", "workspace"]).run().assert_success();
    assert!(server.request(3).result_texts()[0].contains("<>") && !marker.exists());

    let later = Server::start([say("Done.")]);
    trusting(&later).run().assert_success();
    assert!(marker.exists(), "the next trusting run obeys them");
}
