//! Runs that start below the top of their repository.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash},
    support::Project,
};

fn read(path: &str) -> agent_testkit::Answer {
    call("Read", json!({"file_path": path}))
}

#[test]
fn deny_rules_from_above_hold_with_their_own_paths_and_need_no_trust() {
    for file in [".claude/settings.json", ".claude/settings.local.json"] {
        let project = Project::new();
        let deny = ["Read(./apps/web/a)", "Read(/apps/web/b)", "Read(apps/web/c)", "Read(./open)", "Bash(touch *)"];
        project.write(file, json!({"permissions": {"deny": deny}}).to_string());
        project.write(format!("apps/{file}"), r#"{"permissions": {"deny": ["Read(./web/d)"]}}"#);
        for name in ["a", "b", "c", "d"] {
            project.write(format!("apps/web/{name}"), "PRIVATE");
        }
        project.write("apps/web/open", "PUBLIC");
        let reads = ["a", "b", "c", "d", "open"].map(read).into_iter();
        let server = Server::start(reads.chain([bash("touch made"), say("Done.")]).collect::<Vec<_>>());
        project.agent(&server).prompt("Go").allow_all().current_dir(project.path("apps/web")).run().assert_success();
        assert!(server.last_request().contains("PUBLIC") && !server.last_request().contains("PRIVATE"), "{file}");
        assert!(!project.exists("apps/web/made"));
    }
}

#[test]
fn hooks_and_grants_from_above_need_trust_and_start_where_they_were_written() {
    for is_trusted in [false, true] {
        let project = Project::new();
        project.write_script("guard.sh", "echo \"$CLAUDE_PROJECT_DIR\" > guarded; exit 2");
        let guard = json!([{"hooks": [{"command": "./guard.sh", "if": "Edit(./app/kept)"}]}]);
        let permissions = json!({"allow": ["Edit(./app/**)"], "additionalDirectories": ["shared"]});
        project.write(
            ".claude/settings.json",
            json!({"hooks": {"PreToolUse": guard}, "permissions": permissions}).to_string(),
        );
        project.write("shared/notes", "SHARED");
        project.write("app/main", "");
        let write = |name: &str| call("Write", json!({"file_path": name, "content": ""}));
        let server = Server::start([write("made"), write("kept"), read("../shared/notes"), say("Done.")]);
        let agent = project.agent(&server).prompt("Go").current_dir(project.path("app"));
        let run = agent.args(is_trusted.then_some("--trust-project")).run();
        let granted = [project.exists("app/made"), project.exists("guarded"), server.last_request().contains("SHARED")];
        assert_eq!((granted, project.exists("app/kept")), ([is_trusted; 3], false));
        if is_trusted {
            assert_eq!(project.read("guarded").trim(), project.root().to_str().unwrap());
        } else {
            run.assert_stderr_has("--trust-project");
        }
    }
}

#[test]
fn the_nearest_file_wins_and_the_search_ends_at_the_repositorys_top() {
    let project = Project::new();
    project.write(".claude/settings.json", r#"{"model": "sonnet", "permissions": {"deny": ["WebFetch"]}}"#);
    project.write("app/.claude/settings.json", r#"{"model": "haiku"}"#);
    let config = || project.agent(&Server::start([])).arg("config").current_dir(project.path("app")).run().stdout;
    assert_has(config(), "model = \"haiku\"");
    assert_has(config(), "WebFetch");
    project.git(&["init", "--quiet", "app"]);
    assert!(!config().contains("WebFetch"));
}

#[test]
fn a_batch_task_in_a_subfolder_keeps_the_repositorys_rules() {
    for worktree in [false, true] {
        let project = Project::new();
        project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(./app/private)"]}}"#);
        project.write("app/private", "PRIVATE");
        project.commit("Start");
        project.write(".claude/settings.local.json", r#"{"permissions": {"deny": ["Read(./app/local)"]}}"#);
        let task = json!({"id": "one", "prompt": "Go", "dir": project.path("app"), "worktree": worktree});
        let tasks = project.write(project.outside("tasks.jsonl"), task.to_string());
        let server = Server::start([read("private"), read("local"), say("Done.")]);
        project.agent(&server).arg("batch").arg(tasks).arg("--out").arg(project.outside("out")).run().assert_success();
        assert_has(&server.request(1).result_texts()[0], "Read(./app/private)");
        assert_has(&server.request(2).result_texts()[0], "Read(./app/local)");
    }
}
