//! Settings that forbid something. Most are tried from an untrusted checkout, the weakest place that they can be in.

use agent_testkit::{Script, Server, call, say};
use serde_json::{Value, json};

use crate::{
    setup::{assert_has, bash, hook_settings},
    support::Project,
};

fn checkout_with(settings: Value) -> Project {
    let project = Project::new();
    project.write(".claude/settings.json", settings.to_string());
    project
}

fn skill(project: &Project, name: &str, front: &str, body: &str) {
    let text = format!("---\ndescription: ABOUT {name}\n{front}---\n{body}\n");
    project.write_home(format!(".claude/skills/{name}/SKILL.md"), text);
}

#[test]
fn inline_commands_can_be_turned_off_and_no_stronger_layer_turns_them_on() {
    let (project, server) = (checkout_with(json!({"disableSkillShellExecution": true})), Server::start([say("Done.")]));
    skill(&project, "job", "allowed-tools: Bash(touch *)\n", "State: !`touch made`");
    let run =
        project.agent(&server).prompt("/job").args(["--settings", r#"{"disableSkillShellExecution": false}"#]).run();
    run.assert_success().assert_stderr_has("disableSkillShellExecution");
    assert!(!project.exists("made"));
}

#[test]
fn skill_overrides_hide_skills() {
    let overrides = json!({"gone": "off", "manual": "user-invocable-only", "brief": "name-only"});
    let project = checkout_with(json!({"skillOverrides": overrides}));
    ["gone", "manual", "brief", "plain"].into_iter().for_each(|name| skill(&project, name, "", "BODY"));
    let server = Server::start([call("Skill", json!({"skill": "gone"})), say("Done.")]);
    project.agent(&server).prompt("/manual").run().assert_success();
    let request = server.request(0);
    assert!(request.contains("ABOUT plain") && request.contains("- brief"));
    assert!(["gone", "manual", "brief"].iter().all(|name| !request.contains(&format!("ABOUT {name}"))));
    assert_has(&server.request(1).result_texts()[0], "turned off");
    let run = project.agent(&server).prompt("/gone").run();
    assert_ne!(run.assert_stderr_has("skillOverrides").code(), Some(0));
}

#[test]
fn with_managed_rules_only_nothing_else_allows_and_deny_rules_stay() {
    let project = checkout_with(json!({"permissions": {"deny": ["Bash(touch managed-but-denied)"]}}));
    project.write_home(".claude/settings.json", r#"{"permissions": {"allow": ["Bash(touch user)"]}}"#);
    skill(&project, "job", "allowed-tools: Bash(touch skill)\n", "Work.");
    let managed = json!({"allowManagedPermissionRulesOnly": true, "permissions": {"allow": ["Bash(touch managed*)"]}});
    let names = ["user", "skill", "flag", "managed", "managed-but-denied"];
    let calls = names.iter().map(|name| bash(&format!("touch {name}")));
    let server = Server::start(calls.chain([say("Done.")]).collect::<Vec<_>>());
    let flags = ["--managed-settings", &managed.to_string(), "--allowedTools", "Bash(touch flag)"];
    project.agent(&server).prompt("/job").args(flags).run().assert_stderr_has("allowManagedPermissionRulesOnly");
    assert_eq!(names.map(|name| project.exists(name)), [false, false, false, true, false]);
}

#[test]
fn reads_can_be_kept_inside_and_off_ignored_files_in_every_mode() {
    let settings = json!({"permissions": {"blockReadsOutsideWorkingDirectories": true}, "ignorePatterns": ["*.key"]});
    let project = checkout_with(settings);
    let (outside, key) = (project.write(project.outside("notes"), "PRIVATE"), project.write("a.key", "PRIVATE"));
    let reads = [&outside, &key, &project.write("open", "PUBLIC")].map(|path| call("Read", json!({"file_path": path})));
    let script = reads.into_iter().chain([bash(&format!("cat {}", outside.display())), say("Done.")]);
    let server = Server::start(script.collect::<Vec<_>>());
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    assert!(server.last_request().contains("PUBLIC") && !server.last_request().contains("PRIVATE"));
}

#[test]
fn what_a_setting_forbids_is_refused_before_anything_is_spent() {
    let server = Server::start([]);
    for (settings, flags, cause) in [
        (
            json!({"permissions": {"disableBypassPermissionsMode": "disable"}}),
            "--dangerously-skip-permissions",
            "disableBypass",
        ),
        (json!({"availableModels": ["sonnet"]}), "--model opus", "availableModels"),
        (json!({"availableModels": ["opus"]}), "--fallback-model haiku", "availableModels"),
        (json!({"availableModels": ["opus"]}), r#"--settings {"availableModels":["haiku"]}"#, "availableModels"),
        (json!({"availableModels": []}), "", "availableModels"),
        (
            json!({"availableModels": ["claude-opus"], "availableModelsMatch": "exact"}),
            "--model opus",
            "availableModels",
        ),
        (json!({"deniedModels": ["claude-haiku"]}), "--model haiku", "deniedModels"),
        (json!({"allowedProviders": ["bedrock"]}), "", "allowedProviders"),
        (json!({"disableSideloadFlags": true}), "--agents {}", "disableSideloadFlags"),
        (json!({"disableSideloadFlags": true}), "--plugin-dir .", "disableSideloadFlags"),
        (
            json!({"disableSideloadFlags": true}),
            r#"--mcp-config {"mcpServers":{"a":{"command":"true"}}}"#,
            "disableSideloadFlags",
        ),
        (
            json!({"sandbox": {"network": {"deniedDomains": ["a.test"]}}}),
            "--sandbox workspace --sandbox-network",
            "every host",
        ),
        (json!({}), r#"--managed-settings {"policyHelper":{"path":"policy"}}"#, "policyHelper"),
        (json!({"deniedMcpServers": [{"name": "db"}]}), "", "serverName"),
    ] {
        let run = checkout_with(settings).agent(&server).prompt("Go").args(flags.split_whitespace()).run();
        run.assert_code(2).assert_stderr_has(cause);
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn limits_on_models_and_effort_hold_for_the_default_and_for_subagents() {
    let project = checkout_with(json!({"availableModels": ["openai:other", "sonnet"], "maxEffortLevel": "low"}));
    let delegate = call("Agent", json!({"description": "job", "prompt": "Look.", "model": "opus"}));
    let server = Server::start([delegate, say("Done.")]);
    project.agent(&server).prompt("Go").args(["--effort", "high"]).run().assert_success();
    assert_has(server.request(0).model(), "sonnet");
    assert_eq!(server.request(0).json()["output_config"]["effort"], "low");
    assert_has(&server.request(1).result_texts()[0], "availableModels");
}

#[test]
fn customization_can_be_kept_to_plugins_but_a_checkout_cannot_turn_the_users_hooks_off() {
    let locked = json!({"strictPluginOnlyCustomization": true, "disableAllHooks": true});
    let (project, server) = (checkout_with(locked), Server::start(Script::always(say("Done."))));
    project.write_home(".claude/settings.json", hook_settings(&[("SessionStart", "touch hooked")]).to_string());
    project.write_home(".claude/agents/own.md", "---\nname: own\ndescription: OWN AGENT\n---\nWork.");
    skill(&project, "own", "", "Work.");
    project.write("kit/skills/job/SKILL.md", "---\ndescription: OF THE PLUGIN\n---\nWork.");
    for is_locked in [true, false] {
        let managed = json!({"strictPluginOnlyCustomization": is_locked}).to_string();
        project
            .agent(&server)
            .prompt("Go")
            .args(["--plugin-dir", "kit", "--managed-settings", &managed])
            .run()
            .assert_success();
        let request = server.last_request();
        assert!(request.contains("OF THE PLUGIN"));
        assert_eq!(
            [project.exists("hooked"), request.contains("OWN AGENT"), request.contains("ABOUT own")],
            [!is_locked; 3]
        );
    }
}

#[test]
fn a_sandbox_that_an_untrusted_checkout_asks_for_confines_and_grants_nothing() {
    let project = checkout_with(json!({"sandbox": {"enabled": true, "filesystem": {"denyWrite": ["./kept"]}}}));
    let write = |name: &str| call("Write", json!({"file_path": name, "content": ""}));
    let escape = format!("touch {}", project.home().join("escaped").display());
    let server = Server::start([bash("touch made"), write("written"), bash(&escape), write("kept"), say("Done.")]);
    project.agent(&server).prompt("Go").args(["--allowedTools", &format!("Bash({escape})"), "Edit(./kept)"]).run();
    assert_eq!(server.request_count(), 5);
    assert_eq!(["made", "written", "kept"].map(|name| project.exists(name)), [false; 3]);
    assert!(!project.home().join("escaped").exists());
}

#[test]
fn a_restriction_that_cannot_be_enforced_gets_a_notice() {
    let (project, server) = (checkout_with(json!({"forceLoginOrgUUID": "x"})), Server::start([say("Done.")]));
    project.agent(&server).prompt("Go").run().assert_success().assert_stderr_has("forceLoginOrgUUID");
}

#[test]
fn the_kernel_hides_what_the_sandboxs_settings_deny() {
    let project = checkout_with(json!({"sandbox": {"filesystem": {"denyRead": ["~/private"]}}}));
    project.write_home("private/notes", "PRIVATE");
    project.write_home("public/notes", "PUBLIC");
    project.write_script("show.sh", "cat ~/private/notes ~/public/notes");
    let server = Server::start([bash("./show.sh"), say("Done.")]);
    project.agent(&server).prompt("Go").args(["--sandbox", "workspace"]).run().assert_success();
    assert!(server.last_request().contains("PUBLIC") && !server.last_request().contains("PRIVATE"));
}
