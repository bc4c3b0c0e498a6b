//! Files, flags and values as people write them for `claude`.

use agent_testkit::{Script, Server, call, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, hook_settings},
    support::Project,
};

#[test]
fn comments_and_trailing_commas_are_read_and_a_wrong_type_names_its_key() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.write(".claude/settings.json", "{\n  // for the team\n  \"model\": \"sonnet\", /* cheaper */\n}");
    project.write(".mcp.json", "{\"mcpServers\": {\n// none yet\n},}");
    project.agent(&server).prompt("Go").arg("--trust-project").run().assert_success();
    assert_has(server.request(0).model(), "sonnet");
    let run = project.agent(&server).args(["config", "--settings", r#"{"permissions": {"deny": ["Bash", 1]}}"#]).run();
    run.assert_code(2).assert_stderr_has("`permissions.deny[1]`: invalid type");
}

#[test]
fn only_a_malformed_restriction_stops_an_untrusted_run() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    let ignored = json!({"env": [], "permissions": {"defaultMode": "fine", "allow": "Bash", "deny": ["Grep"]}});
    project.write(".claude/settings.json", ignored.to_string());
    let run = project.agent(&server).prompt("Go").run();
    run.assert_success().assert_stderr_has("env, permissions.defaultMode, permissions.allow");
    assert!(!server.request(0).tool_names().contains(&"Grep"));
    project.agent(&server).prompt("Go").arg("--trust-project").run().assert_code(2).assert_stderr_has("`env`");
    for restriction in [json!({"env": [], "permissions": {"deny": "Bash"}}), json!({"sandbox": {"enabled": "yes"}})] {
        project.write(".claude/settings.json", restriction.to_string());
        project.agent(&server).prompt("Go").run().assert_code(2).assert_stderr_has("invalid type");
    }
}

#[test]
fn a_malformed_allow_rule_is_skipped_in_settings_and_in_a_skill() {
    let (project, server) = (Project::new(), Server::start([bash("touch a"), bash("mkdir b"), say("Done.")]));
    project.write_home(".claude/commands/job.md", "---\nallowed-tools: WebFetch(a.test), Bash(mkdir *)\n---\nWork");
    let settings = json!({"permissions": {"allow": ["Bash()", "PowerShell(ls *)", "Bash(touch *)"]}}).to_string();
    let run = project.agent(&server).prompt("/job").args(["--settings", &settings]).run();
    run.assert_success().assert_stderr_has("`Bash()`").assert_stderr_has("/job runs without WebFetch(a.test)");
    assert!(project.exists("a") && project.exists("b") && run.stderr.lines().count() == 2, "{run}");
}

#[test]
fn names_of_models_and_efforts_get_their_nearest_meaning() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    project.write_home(".claude/settings.json", r#"{"effortLevel": "low"}"#);
    for (flags, variable, model, effort) in [
        (&["--model", "opusplan"][..], "", "claude-sonnet", json!("low")),
        (&["--model", "best"], "auto", "claude-fable", json!(null)),
        (&["--settings", r#"{"effortLevel": "auto"}"#, "--effort", "auto"], "", "claude-opus", json!(null)),
        (&["--effort", "ultracode"], "", "claude-opus", json!("xhigh")),
    ] {
        project
            .agent(&server)
            .prompt("Go")
            .args(flags)
            .env("CLAUDE_CODE_EFFORT_LEVEL", variable)
            .run()
            .assert_success();
        assert_has(server.last_request().model(), model);
        assert_eq!(server.last_request().json()["output_config"]["effort"], effort, "{flags:?}");
    }
}

#[test]
fn safe_mode_drops_customizations_and_keeps_the_rules() {
    let (project, server) = (Project::new(), Server::start([bash("touch allowed"), say("Done.")]));
    let mut settings = hook_settings(&[("SessionStart", "touch hooked")]);
    settings["permissions"] = json!({"allow": ["Bash(touch *)"], "deny": ["Grep"]});
    project.write_home(".claude/settings.json", settings.to_string());
    project.write("CLAUDE.md", "DISCOVERED");
    project.write(".claude/skills/job/SKILL.md", "DISCOVERED");
    project.write(".mcp.json", "not even JSON");
    project.agent(&server).prompt("Go").args(["--safe-mode", "--trust-project"]).run().assert_success();
    assert!(project.exists("allowed") && !project.exists("hooked"));
    assert!(!server.request(0).contains("DISCOVERED") && !server.request(0).tool_names().contains(&"Grep"));
}

#[test]
fn a_tilde_stands_for_the_home_folder() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.write_home("team.json", r#"{"model": "sonnet", "claudeMdExcludes": ["~/config/CLAUDE.md"]}"#);
    project.write_home("config/CLAUDE.md", "LEFT OUT");
    project.write_home("config/rules/a.md", "THE RULE");
    let agent = project.agent(&server).prompt("Go").env("CLAUDE_CONFIG_DIR", "~/config");
    agent.arg("--settings=~/team.json").run().assert_success();
    let request = server.request(0);
    assert!(request.model().contains("sonnet") && request.contains("THE RULE") && !request.contains("LEFT OUT"));
    assert!(!project.exists("~"));
}

#[test]
fn an_agent_whose_tools_are_all_unknown_is_reported_once() {
    let project = Project::new();
    project.write(".claude/agents/a.md", "---\nname: a\ndescription: d\ntools: codebase, search\n---\nText");
    let delegate = || call("Agent", json!({"description": "A job", "prompt": "Look", "subagent_type": "a"}));
    let server = Server::start([delegate(), delegate(), say("Done.")]);
    let run = project.agent(&server).prompt("Go").run();
    assert_eq!(run.assert_success().stderr.matches("codebase, search").count(), 1, "{run}");
    assert_has(&server.request(2).result_texts()[0], "has no tools");
}

#[test]
fn explore_and_plan_only_read() {
    for kind in ["Explore", "Plan"] {
        let delegate = call("Agent", json!({"description": "A job", "prompt": "Look", "subagent_type": kind}));
        let (project, server) = (Project::new(), Server::start([delegate, bash("touch m"), say("No."), say("Done.")]));
        project.agent(&server).prompt("Go").allow_all().args(["--allowedTools", "Bash"]).run().assert_success();
        let child = server.request(1);
        assert_has(child.system(), "You only read");
        assert!(child.tool_names().contains(&"Grep") && !child.tool_names().contains(&"Write") && !project.exists("m"));
    }
}

#[test]
fn a_subfolders_skill_is_offered_there_runs_no_code_and_survives_a_resume() {
    let project = Project::new();
    project.write("web/.claude/skills/job/SKILL.md", "---\ndescription: FOR THE WEB\n---\nTHE STEPS !`touch m`");
    project.write("web/a.txt", "a");
    let read = || call("Read", json!({"file_path": "web/a.txt"}));
    let server = Server::start([read(), say("Done.")]);
    project.agent(&server).prompt("Go").run().assert_success();
    assert!(!server.request(0).contains("FOR THE WEB") && server.request(1).contains("job/SKILL.md and follow it"));

    project.write(".claude/skills/other/SKILL.md", "Text");
    let server = Server::start([read(), read(), say("Done."), call("Skill", json!({"skill": "job"})), say("Done.")]);
    let agent = || project.agent(&server).prompt("Go").allow_all().arg("--trust-project");
    agent().run().assert_success();
    assert_eq!(server.request(2).json().to_string().matches("FOR THE WEB").count(), 1);
    agent().arg("--continue").run().assert_success().assert_stderr_has("commands of /web:job were not run");
    assert!(server.request(4).contains("THE STEPS") && !project.exists("m"));
}
