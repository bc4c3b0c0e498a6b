use agent_testkit::{Script, Server, call, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, from_windows},
    support::Project,
};

#[test]
fn a_command_expands_the_same_however_it_was_saved() {
    let command = "---\ndescription: Use when: tests fail\nargument-hint: [file] [why]\nmodel: haiku\n\
        allowed-tools: Bash(touch *), Bash(printf *)\n---\nFix $0 by @style.md.\nSaid: !`printf '<%s>' $1`\n";
    for content in [command.to_owned(), from_windows(command)] {
        let (project, server) = (Project::new(), Server::start([bash("touch made"), say("Done.")]));
        project.write(".claude/commands/git/fix.md", content);
        project.write("style.md", "THE STYLE");
        let prompt = "/git:fix a.rs 'x; touch injected $(touch injected)'";
        let run = project.agent(&server).prompt(prompt).stream_json().arg("--trust-project").run();
        assert_has(run.assert_success().system("init")[0]["slash_commands"].to_string(), "git:fix");
        let request = server.request(0);
        assert_has(request.last_user_text(), "Fix a.rs by @style.md.\nSaid: <x; touch injected $(touch injected)>");
        assert!(request.contains("THE STYLE") && request.model().contains("haiku"));
        assert!(project.exists("made") && !project.exists("injected"));
    }
}

#[test]
fn what_a_command_sets_is_not_resumed() {
    let project = Project::new();
    project.write_home(".claude/commands/go.md", "---\nmodel: haiku\nallowed-tools: Bash(touch *)\n---\nGo on.");
    let server = Server::start([bash("touch first"), say("Done."), bash("touch second"), say("Done.")]);
    project.agent(&server).prompt("/go").run().assert_success();
    project.agent(&server).prompt("Again").arg("--continue").run().assert_success();
    assert!(project.exists("first") && !project.exists("second"));
    assert!(server.request(1).model().contains("haiku") && server.request(2).model().contains("opus"));
}

#[test]
fn the_model_loads_a_skill_that_it_is_offered() {
    let project = Project::new();
    let skill = "---\nname: deploy\ndescription: Ships: to \"staging\"\nallowed-tools:\n  - Bash(touch *)\n---\nShip $ARGUMENTS.";
    project.write_home(".claude/skills/deploy/SKILL.md", from_windows(skill));
    project.write(".claude/skills/deploy/SKILL.md", "THE WEAKER ONE");
    project.write(".claude/skills/manual/SKILL.md", "---\ndisable-model-invocation: true\n---\nBY HAND");
    let load = |name| call("Skill", json!({"skill": name, "args": "v2"}));
    let server = Server::start([load("manual"), load("deploy"), bash("touch made"), say("Done.")]);
    project.agent(&server).prompt("Release").run().assert_success();
    assert!(server.request(0).contains("Ships: to \"staging\"") && !server.request(0).contains("Ship v2"));
    assert!(server.request(1).tool_results()[0].is_error);
    let last = server.last_request();
    assert!(last.contains("Ship v2.") && !last.contains("BY HAND") && !last.contains("THE WEAKER ONE"));
    assert!(project.exists("made"));
}

#[test]
fn a_forked_skill_runs_in_a_subagent() {
    let project = Project::new();
    project.write(".claude/skills/audit/SKILL.md", "---\ndescription: Audits\ncontext: fork\n---\nTHE STEPS");
    let server = Server::start([call("Skill", json!({"skill": "audit"})), say("All is well."), say("Done.")]);
    project.agent(&server).prompt("THE TASK").run().assert_success();
    assert!(server.request(1).contains("THE STEPS") && !server.request(1).contains("THE TASK"));
    assert!(server.request(2).contains("All is well.") && !server.request(2).contains("THE STEPS"));
}

#[test]
fn rules_are_told_at_the_start_or_when_their_files_are_read() {
    let project = Project::new();
    project.write("CLAUDE.md", from_windows("GENERAL\n@docs/more.md\n"));
    project.write("docs/more.md", from_windows("IMPORTED"));
    project.write(".claude/rules/sql.md", from_windows("---\npaths: **/*.sql\n---\nFOR SQL\n"));
    project.write("db/CLAUDE.md", "FOR THE FOLDER");
    project.write("db/a.sql", "select 1");
    let server = Server::start([call("Read", json!({"file_path": "db/a.sql"})), say("Done.")]);
    project.agent(&server).prompt("Go").run().assert_success();
    let told =
        |index| ["GENERAL", "IMPORTED", "FOR SQL", "FOR THE FOLDER"].map(|text| server.request(index).contains(text));
    assert_eq!((told(0), told(1)), ([true, true, false, false], [true; 4]));
}

#[test]
fn a_prompt_attaches_the_files_that_it_may_read() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.write("my notes.txt", from_windows("ATTACHED\nWHOLE\n"));
    project.write(".env", "DENIED");
    project.write(project.outside("a.txt"), "OUTSIDE");
    let prompt = r#"See @"my notes.txt", @.env and @../outside/a.txt, and tell @someone"#;
    let run = project.agent(&server).prompt(prompt).args(["--disallowedTools", "Read(.env)"]).run();
    run.assert_success().assert_stderr_has(".env").assert_stderr_has("a.txt");
    let request = server.request(0);
    assert!(request.contains(prompt) && request.contains("ATTACHED") && request.contains("WHOLE"));
    assert!(!request.contains("DENIED") && !request.contains("OUTSIDE"));
}

#[test]
fn a_side_question_uses_the_history_and_leaves_it_alone() {
    let (project, server) = (Project::new(), Server::start([say("Done."), say("Because."), say("Done.")]));
    project.agent(&server).prompt("Go").run().assert_success();
    let aside = project.agent(&server).prompt("/btw WHY SO").arg("--continue").run();
    assert_eq!(aside.assert_success().stdout, "Because.\n");
    project.agent(&server).prompt("More").arg("--continue").run().assert_success();
    assert!(server.request(1).extends(&server.request(0)) && server.request(1).contains("WHY SO"));
    assert!(server.request(2).extends(&server.request(0)) && !server.request(2).contains("WHY SO"));
}

#[test]
fn a_prompt_that_starts_with_a_path_is_no_command() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    project.agent(&server).prompt("/usr/bin/env is missing").run().assert_success();
    assert!(server.request(0).contains("/usr/bin/env is missing"));
}
