use agent_testkit::{Answer, Server, call, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, hook_settings},
    support::Project,
};

fn with_isolated_agent() -> Project {
    let project = Project::new();
    project.write(".claude/agents/apart.md", "---\nname: apart\ndescription: d\nisolation: worktree\n---\nWork");
    project.write("private/key.txt", "THE KEY");
    project.write("CLAUDE.md", "See @private/key.txt");
    project.commit("Add an agent");
    project
}

fn delegate() -> Answer {
    call("Agent", json!({"description": "A job", "prompt": "Work", "subagent_type": "apart"}))
}

fn write(path: impl AsRef<std::path::Path>) -> Answer {
    call("Write", json!({"file_path": path.as_ref(), "content": "new\n"}))
}

#[test]
fn an_isolated_agents_work_ends_up_on_a_branch_under_the_same_rules_and_hooks() {
    for sandbox in [&[][..], &["--sandbox", "workspace"]] {
        let project = with_isolated_agent();
        project.write_script("uncommitted.sh", "echo >> hooked");
        let mut settings = hook_settings(&[("PreToolUse", "./uncommitted.sh")]);
        settings["permissions"] = json!({"allow": ["Edit(src/**)"], "deny": ["Read(./private/**)"]});
        let read = call("Read", json!({"file_path": "private/key.txt"}));
        let steps = [delegate(), write("src/new.txt"), write(project.path("src/main.txt")), read];
        let server = Server::start(steps.into_iter().chain([say("Written."), say("Done.")]).collect::<Vec<_>>());
        let run = project.agent(&server).prompt("Go").args(["--settings", &settings.to_string()]).args(sandbox).run();
        run.assert_stderr_has("on the branch agent-");

        assert!(!project.exists("src") && !server.request(4).contains("THE KEY"), "{run}");
        assert!(project.read("hooked").len() >= 2);
        let branch = project.git(&["branch", "--list", "--format=%(refname:short)", "agent-*"]);
        assert_has(&server.request(5).result_texts()[0], &format!("git merge {}", branch.trim()));
        assert_eq!(project.git(&["diff", "--name-only", "main", branch.trim()]), "src/new.txt\n");
        assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
        run.assert_success();
    }
}

#[test]
fn an_isolated_agent_that_changes_nothing_leaves_nothing() {
    let (project, server) =
        (with_isolated_agent(), Server::start([delegate(), bash("pwd"), say("Seen."), say("Done.")]));
    assert_eq!(project.agent(&server).prompt("Go").allow_all().run().assert_success().stderr, "");
    assert_has(&server.request(2).result_texts()[0], "/agent-worktree-");
    assert_eq!(server.request(3).result_texts(), ["Seen."]);
    assert_eq!([project.git(&["branch"]), project.git(&["status", "--porcelain"])], ["* main\n", ""]);
}

#[test]
fn an_isolated_agent_gets_the_instructions_above_the_checkout_and_its_branch_is_named_though_its_tree_stays() {
    let project = with_isolated_agent();
    let stray = project.write(project.outside("temporary/CLAUDE.md"), "STRAY");
    project.write(project.path("../CLAUDE.md"), "ABOVE");
    let server = Server::start([delegate(), bash("touch new; git worktree lock ."), say("Made."), say("Done.")]);
    let run = project.agent(&server).prompt("Go").allow_all().env("TMPDIR", stray.parent().unwrap()).run();
    run.assert_success().assert_stderr_has("on the branch agent-").assert_stderr_has("is kept at");
    assert!(server.request(1).contains("ABOVE") && !server.request(1).contains("STRAY"));
}

#[test]
fn without_a_worktree_an_isolated_agent_does_not_start() {
    let project = with_isolated_agent();
    project.git(&["config", "filter.own.smudge", "cat"]);
    let server = Server::start([delegate(), say("Done."), delegate(), say("Done.")]);
    project.agent(&server).prompt("Go").run().assert_success().assert_stderr_has("names a filter");
    std::fs::remove_dir_all(project.path(".git")).unwrap();
    project.agent(&server).prompt("Go").run().assert_success().assert_stderr_has("in no git repository");
}

#[test]
fn a_worktree_or_a_batchs_tree_inside_its_repository_is_instructed_once() {
    let (project, server) = (Project::new(), Server::start([say("Done."), say("Done.")]));
    project.write("CLAUDE.md", "COMMITTED");
    project.commit("Add instructions");
    project.git(&["worktree", "add", "--quiet", ".claude/worktrees/w"]);
    project.write("CLAUDE.md", "ONLY IN MAIN");
    project.write("CLAUDE.local.md", "PERSONAL");
    project.agent(&server).prompt("Go").current_dir(project.path(".claude/worktrees/w")).run().assert_success();
    project.write("tasks.json", r#"[{"id": "a", "prompt": "Go", "worktree": true}]"#);
    project.agent(&server).args(["batch", "tasks.json"]).run().assert_success();
    for request in server.requests() {
        let counts =
            ["COMMITTED", "ONLY IN MAIN", "PERSONAL"].map(|text| request.json().to_string().matches(text).count());
        assert_eq!(counts, [1, 0, 1]);
    }
}
