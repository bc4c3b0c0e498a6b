use agent_testkit::{Script, Server, call, say};
use serde_json::{Value, json};

use crate::{
    setup::{assert_has, bash, hook_settings},
    support::Project,
};

const AGENT: &str = "---\ndescription: Checks\n---\nYOU CHECK";

fn init_of(project: &Project, flags: &[&str]) -> (Value, String) {
    let server = Server::start(Script::always(say("Done.")));
    let run = project.agent(&server).prompt("Go").stream_json().args(flags).run();
    (run.assert_success().system("init").remove(0), run.stderr)
}

#[test]
fn a_manifests_paths_are_read_and_what_is_lost_is_named() {
    let project = Project::new();
    let manifest = r#"{"name": "kit", // as people type it
        "agents": ["./checker.md", "./gone.md"], "commands": "./prompts/", "skills": ["./skills/deep/job"],
        "userConfig": {"token": {}}, "keywords": ["quiet"],}"#;
    project.write("kit/.claude-plugin/plugin.json", manifest);
    project.write("kit/checker.md", AGENT);
    for file in ["prompts/ship.md", "commands/replaced.md", "skills/deep/job/SKILL.md", "skills/usual/SKILL.md"] {
        project.write(format!("kit/{file}"), "Text");
    }
    let (init, stderr) = init_of(&project, &["--plugin-dir", "kit"]);
    assert_eq!(init["agents"], json!(["general-purpose", "Explore", "Plan", "kit:checker"]));
    assert_eq!(init["skills"], json!(["kit:job", "kit:usual"]));
    let commands = init["slash_commands"].to_string();
    assert!(commands.contains("kit:ship") && !commands.contains("replaced"), "{commands}");
    assert!(stderr.contains("gone.md") && stderr.contains("userConfig") && stderr.lines().count() == 2, "{stderr}");
}

#[test]
fn a_plugin_has_short_names_a_data_folder_and_its_programs() {
    let project = Project::new();
    project.write("kit/skills/job/SKILL.md", "Keep it in ${CLAUDE_PLUGIN_DATA}");
    project.write("kit/agents/checker.md", AGENT);
    project.write_script("kit/bin/kit-tool", "echo FROM THE TOOL");
    let hooks = hook_settings(&[("SessionStart", r#"touch "$CLAUDE_PLUGIN_DATA/seen""#)]);
    project.write("kit/hooks/hooks.json", hooks.to_string());
    let delegate = call("Agent", json!({"description": "A job", "prompt": "Check", "subagent_type": "checker"}));
    let server = Server::start([bash("kit-tool"), delegate, say("Fine."), say("Done.")]);
    project.agent(&server).prompt("/job").allow_all().args(["--plugin-dir", "kit"]).run().assert_success();
    let data = project.home().join(".claude/plugins/data/kit-inline");
    assert!(data.join("seen").exists() && server.request(0).contains(&format!("Keep it in {}", data.display())));
    assert_eq!(server.request(1).result_texts(), ["FROM THE TOOL"]);
    assert_has(server.request(2).system(), "YOU CHECK");
}

#[test]
fn enabled_plugins_load_from_disk_or_are_named() {
    let project = Project::new();
    let entry = json!({"name": "docs", "source": "./", "strict": false, "skills": ["./skills/pdf"]});
    project.write("market/.claude-plugin/marketplace.json", json!({"plugins": [entry]}).to_string());
    project.write("market/skills/pdf/SKILL.md", "Text");
    project.write("market/skills/of-another/SKILL.md", "Text");
    let cached = project.write_home(".claude/plugins/cache/public/lone/1.0/SKILL.md", "---\nname: solo\n---\nText");
    let installs = json!([{"scope": "user", "installPath": cached.parent()}]);
    let installed = json!({"version": 2, "plugins": {"lone@public": installs, "off@public": installs}});
    project.write_home(".claude/plugins/installed_plugins.json", installed.to_string());
    let enabled = json!({"lone@public": true, "off@public": true, "remote@public": true});
    project.write_home(".claude/settings.json", json!({"enabledPlugins": enabled}).to_string());
    let markets = json!({"team": {"source": {"source": "directory", "path": "./market"}}});
    let shared = json!({"extraKnownMarketplaces": markets, "enabledPlugins": {"docs@team": true, "off@public": false}});
    project.write(".claude/settings.json", shared.to_string());

    let (init, stderr) = init_of(&project, &["--trust-project"]);
    assert_eq!(init["skills"], json!(["docs:pdf", "lone:solo"]));
    assert!(stderr.contains("remote@public of enabledPlugins") && stderr.lines().count() == 1, "{stderr}");

    let (init, stderr) = init_of(&project, &[]);
    assert_eq!(init["skills"], json!(["lone:solo", "off:solo"]));
    assert_has(stderr, "extraKnownMarketplaces, enabledPlugins (the checkout is not trusted");

    let only_team = json!({"strictKnownMarketplaces": [markets["team"]["source"]]}).to_string();
    let (init, stderr) = init_of(&project, &["--trust-project", "--managed-settings", &only_team]);
    assert_eq!(init["skills"], json!(["docs:pdf"]));
    assert_has(stderr, "lone@public of enabledPlugins (strictKnownMarketplaces");
}
