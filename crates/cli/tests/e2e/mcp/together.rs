//! A team's whole set-up in one run.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    mcp::fixture::{assert_has, config, entry, result},
    support::Project,
};

fn repository() -> Project {
    let project = Project::new();
    let hook = |matcher, command| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]);
    let guard = "tee -a guard.log | grep -q __die && { echo 'Never stop the tracker.' >&2; exit 2; }; exit 0";
    let until_noted = "test -e NOTES || { echo 'The notes are missing.' >&2; exit 2; }";
    let settings = json!({
        "permissions": {"allow": ["mcp__tracker"]},
        "hooks": {"PreToolUse": hook("mcp__.*", guard), "Stop": hook("", until_noted)},
    });
    project.write(".claude/settings.json", settings.to_string());
    project.write(".mcp.json", config(json!({"tracker": entry("tracker", "plain")})));
    project.write("CLAUDE.md", "Releases are made on Tuesdays.");
    project.write(".claude/rules/tone.md", "Write short sentences.");
    project.write(".claude/commands/release.md", "---\nallowed-tools: Write\n---\nPrepare release $ARGUMENTS.");
    project.write(".claude/skills/notes/SKILL.md", "---\ndescription: Writes release notes\n---\nList closed tickets.");
    let scout = "---\nname: scout\ndescription: Asks the tracker\ntools: mcp__tracker\n---\nYou ask the tracker.";
    project.write(".claude/agents/scout.md", scout);
    project
}

#[test]
fn rules_a_command_a_skill_a_subagent_hooks_and_a_server_work_together() {
    let project = repository();
    let api = Server::start([
        call("Skill", json!({"skill": "notes"})),
        call("Agent", json!({"subagent_type": "scout", "description": "Tickets", "prompt": "Which are closed?"})),
        call("mcp__tracker__die", json!({})),
        call("mcp__tracker__ping", json!({})),
        say("Ticket 7 is closed."),
        say("All done."),
        call("Write", json!({"file_path": project.path("NOTES"), "content": "Closed: 7"})),
        say("Release 1.2 is ready."),
    ]);
    let agent = project.agent(&api).env("MCP_TIMEOUT", "170000").arg("--trust-project");
    let run = agent.prompt("/release 1.2").json().run();
    assert_eq!(run.assert_success().result()["result"], "Release 1.2 is ready.");

    for text in ["Releases are made on Tuesdays.", "Write short sentences.", "Prepare release 1.2."] {
        assert!(api.request(0).contains(text), "{text}");
    }
    assert!(!api.request(0).contains("List closed tickets.") && api.request(1).contains("List closed tickets."));

    let scout = api.request(2);
    assert_has(&scout.system(), "You ask the tracker.");
    assert!(scout.tool_names().iter().all(|tool| tool.starts_with("mcp__tracker__")));
    assert_has(&result(&api, 3), "Never stop the tracker.");
    assert_eq!(result(&api, 4), "pong from tracker");
    assert_has(&project.read("guard.log"), "mcp__tracker__ping");
    assert_has(&result(&api, 5), "Ticket 7 is closed.");

    assert_has(&api.request(6).last_user_text(), "The notes are missing.");
    assert_eq!(project.read("NOTES"), "Closed: 7");
    assert!(api.request(7).extends(&api.request(0)));
}
