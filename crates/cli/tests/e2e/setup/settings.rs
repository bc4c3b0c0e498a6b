use agent_testkit::{Script, Server, error, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, from_windows, hook_settings},
    support::{API_KEY, Project},
};

const USER: &str = ".claude/settings.json";
const PROJECT: &str = ".claude/settings.json";
const LOCAL: &str = ".claude/settings.local.json";

fn naming(model: &str) -> String {
    json!({"model": model}).to_string()
}

#[test]
fn the_strongest_layer_names_the_model() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    project.write_home(USER, naming("fable"));
    project.write(PROJECT, naming("sonnet"));
    project.write(LOCAL, naming("haiku"));
    let (fable, sonnet) = (naming("fable"), naming("sonnet"));
    for (flags, variable, expected) in [
        (&["--setting-sources="][..], "", "opus"),
        (&["--setting-sources", "user"], "", "fable"),
        (&["--setting-sources", "user,project"], "", "sonnet"),
        (&[], "", "haiku"),
        (&["--settings", &fable], "", "fable"),
        (&["--settings", &fable], "sonnet", "sonnet"),
        (&["--settings", &fable, "--model", "opus"], "sonnet", "opus"),
        (&["--managed-settings", &sonnet, "--model", "opus"], "fable", "sonnet"),
    ] {
        project.agent(&server).prompt("Hi").args(flags).env("ANTHROPIC_MODEL", variable).run().assert_success();
        assert!(server.last_request().model().contains(expected), "{flags:?}: {}", server.last_request().model());
    }
}

#[test]
fn rules_and_variables_of_all_layers_add_up_however_the_files_were_saved() {
    let project = Project::new();
    let user = json!({"permissions": {"allow": ["Bash"]}, "env": {"A": "user", "B": "user"}, "unknownKey": [1]});
    project.write_home(USER, from_windows(&format!("{user:#}\n\n")));
    let local = json!({"permissions": {"deny": ["Bash(touch *)"]}, "env": {"B": "local"}});
    project.write(LOCAL, format!("\u{feff}{local:#}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    project.write(PROJECT, "\r\n");
    let server = Server::start([bash("printenv A B"), bash("touch made"), say("Done.")]);
    project.agent(&server).prompt("Go").arg("--trust-project").run().assert_success();
    assert_has(&server.request(1).result_texts()[0], "user\nlocal");
    assert_has(&server.request(2).result_texts()[0], "Bash(touch *)");
    assert!(!project.exists("made"));
}

#[test]
fn settings_that_cannot_be_understood_name_their_place_and_cost_nothing() {
    let (project, server) = (Project::new(), Server::start([]));
    for (content, place) in [
        ("{\n\"model\": \"opus\",,\n}", "line 2"),
        ("{\n\n\"permissions\": {\"deny\": \"Bash\"}}", "line 3"),
        ("```json\n{}\n```", "Markdown fence"),
        (r#"{"permissions": {"deny": ["Bash(rm"]}}"#, "Bash(rm"),
        (r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command"}]}]}}"#, "PreToolUse"),
    ] {
        project.write(PROJECT, content);
        let run = project.agent(&server).prompt("Hi").arg("--trust-project").run();
        run.assert_code(2).assert_stderr_has(PROJECT).assert_stderr_has(place);
    }
    project.write(PROJECT, "{}");
    let missing = project.agent(&server).prompt("Hi").args(["--settings", "none.json"]).run();
    missing.assert_code(2).assert_stderr_has("none.json");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn bare_discovers_nothing_but_honours_flags() {
    let project = Project::new();
    project.write("CLAUDE.md", "DISCOVERED");
    project.write_home(".claude/CLAUDE.md", "DISCOVERED");
    project.write(".claude/skills/s/SKILL.md", "DISCOVERED");
    project.write_home(USER, hook_settings(&[("SessionStart", "touch hooked")]).to_string());
    project.write(PROJECT, "not even JSON");
    project.write(project.outside("CLAUDE.md"), "NAMED");
    let server = Server::start([say("Done.")]);
    let agent = project.agent(&server).prompt("Hi").args(["--bare", "--trust-project", "--settings", &naming("haiku")]);
    agent.arg("--add-dir").arg(project.outside("")).run().assert_success();
    let request = server.request(0);
    assert!(!request.contains("DISCOVERED") && !project.exists("hooked"));
    assert!(request.contains("NAMED") && request.model().contains("haiku"));
    let mut tools = request.tool_names();
    tools.sort_unstable();
    assert_eq!(tools, ["Bash", "Edit", "GiveUp", "Glob", "Grep", "Read", "TaskOutput"]);
}

#[test]
fn the_key_helper_runs_once_and_again_after_a_401_and_its_key_stays_secret() {
    let project = Project::new();
    let helper = project.write_script("key.sh", "printf x >> runs; echo helper-key-0123456789-$(cat runs) | tee key");
    project.write_home(USER, json!({"apiKeyHelper": helper}).to_string());
    let server = Server::start([error(401, "Expired"), bash("cat key"), say("Done.")]);
    let run = project.agent(&server).prompt("Hi").stream_json().env_remove("ANTHROPIC_API_KEY").run();
    run.assert_success();
    let keys: Vec<_> =
        server.requests().iter().map(|request| request.header("x-api-key").unwrap().to_owned()).collect();
    assert_eq!(keys, ["helper-key-0123456789-x", "helper-key-0123456789-xx", "helper-key-0123456789-xx"]);
    assert!(!server.request(2).contains("helper-key-") && !run.stdout.contains("helper-key-"));
}

#[test]
fn a_failing_key_helper_fails_the_run_with_its_words() {
    let (project, server) = (Project::new(), Server::start([]));
    project.write_home(USER, json!({"apiKeyHelper": "echo The vault is sealed >&2; exit 3"}).to_string());
    let run = project.agent(&server).prompt("Hi").json().env_remove("ANTHROPIC_API_KEY").run();
    assert_has(run.assert_code(1).result().to_string(), "The vault is sealed");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn config_tells_sources_and_what_was_ignored_and_runs_nothing() {
    let (project, server) = (Project::new(), Server::start([]));
    let user = json!({"model": "haiku", "env": {"NPM_TOKEN": "npm-dummy-0123456789"}, "apiKeyHelper": "touch ran"});
    project.write_home(USER, user.to_string());
    let path = project.write(PROJECT, json!({"model": "sonnet", "permissions": {"allow": ["Bash"]}}).to_string());
    let run = project.agent(&server).arg("config").run();
    let (in_force, ignored) = run.assert_success().stdout.split_once("Ignored\n").unwrap();
    assert_has(in_force, &format!("model = \"sonnet\"  [{}]", path.display()));
    assert_has(in_force, "env.NPM_TOKEN = [masked]");
    assert_has(ignored, "permissions.allow");
    assert_has(ignored, "--trust-project");
    for absent in ["haiku", "permissions.allow", "npm-dummy", API_KEY] {
        assert!(!in_force.contains(absent), "{absent}\n{run}");
    }
    assert!(!project.exists("ran") && server.request_count() == 0);
}

#[test]
fn managed_settings_beat_the_flags_for_fallbacks_thinking_and_the_agent() {
    let (project, server) = (Project::new(), Server::start([agent_testkit::error(404, "model: no"), say("Done.")]));
    let managed = json!({"fallbackModel": "haiku", "alwaysThinkingEnabled": false, "agent": "strict"});
    let agents =
        json!({"strict": {"description": "d", "prompt": "STRICT"}, "loose": {"description": "d", "prompt": "LOOSE"}});
    let flags =
        ["--model", "claude-sonnet-4-6", "--fallback-model", "opus", "--thinking", "adaptive", "--agent", "loose"];
    let agent = project.agent(&server).prompt("Go").args(flags).args(["--agents", &agents.to_string()]);
    agent.args(["--managed-settings", &managed.to_string()]).run().assert_success();
    assert_ne!(server.request(0).json()["thinking"]["type"], "adaptive");
    assert!(server.request(0).system().contains("STRICT") && server.request(1).model().contains("haiku"));
}
