//! What agents, skills and plugins bring beside their text: hooks, notes and a first prompt.

use agent_testkit::{Answer, Server, call, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, from_windows, hook_settings},
    support::Project,
};

const GUARD: &str = "hooks:
  PreToolUse:
    - matcher: Bash
      hooks:
        - type: command
          command: echo NOT HERE >&2; exit 2
          timeout: 170
  Stop:
    - hooks:
        - command: grep -o 'hook_event_name...[A-Za-z]*' >> stops
";

fn delegate(kind: &str) -> Answer {
    call("Agent", json!({"description": "A job", "prompt": "THE JOB", "subagent_type": kind}))
}

fn with_agent(keys: &str) -> Project {
    let project = Project::new();
    let text = format!("---\nname: careful\ndescription: Takes care\n{keys}---\nBe careful.\n");
    project.write(".claude/agents/careful.md", from_windows(&text));
    project
}

fn with_skill(keys: &str) -> Project {
    let project = Project::new();
    project.write(".claude/skills/careful/SKILL.md", from_windows(&format!("---\n{keys}---\nBe careful.\n")));
    project
}

#[test]
fn an_agents_hooks_hold_for_it_and_its_subagents_but_not_for_its_parent() {
    let project = with_agent(GUARD);
    let server = Server::start([
        delegate("careful"),
        bash("touch child"),
        delegate("general-purpose"),
        bash("touch grandchild"),
        say("Blocked."),
        say("Blocked."),
        bash("touch parent"),
        say("Done."),
    ]);
    project.agent(&server).prompt("Go").allow_all().arg("--trust-project").run().assert_success();
    assert_has(&server.request(2).result_texts()[0], "NOT HERE");
    assert_eq!(["child", "grandchild", "parent"].map(|file| project.exists(file)), [false, false, true]);
    assert_eq!(project.read("stops"), "hook_event_name\":\"SubagentStop\n");
}

#[test]
fn the_agents_flag_takes_hooks_too_and_bad_ones_keep_the_agent_from_starting() {
    let project = Project::new();
    let agent = |hooks| json!({"description": "d", "prompt": "p", "hooks": hooks});
    let agents = json!({
        "careful": agent(hook_settings(&[("PreToolUse", "exit 2")])["hooks"].take()),
        "broken": agent(json!({"PreToolUse": "guard.sh"})),
    });
    let server = Server::start([delegate("careful"), bash("touch m"), say("No."), delegate("broken"), say("Done.")]);
    let run = project.agent(&server).prompt("Go").allow_all().args(["--agents", &agents.to_string()]).run();
    run.assert_success();
    assert!(!project.exists("m"));
    assert_has(&server.request(4).result_texts()[0], "cannot start: the agent broken: hooks.PreToolUse");
}

#[test]
fn the_main_conversation_takes_on_an_agents_hooks_and_its_first_prompt() {
    let project = with_agent(&format!("initialPrompt: FIRST OF ALL\n{GUARD}"));
    let server = Server::start([bash("touch m"), say("Done."), say("Again.")]);
    let agent = || project.agent(&server).allow_all().args(["--trust-project", "--agent", "careful"]);
    agent().prompt("THE TASK").run().assert_success();
    assert!(!project.exists("m"));
    assert_eq!(project.read("stops"), "hook_event_name\":\"Stop\n");

    agent().prompt("Go on").arg("--continue").run().assert_success();
    let sent = server.last_request().json().to_string();
    assert!(sent.matches("FIRST OF ALL").count() == 1 && sent.find("FIRST OF ALL") < sent.find("THE TASK"));
}

#[test]
fn a_skills_hooks_begin_when_it_is_used() {
    let project = with_skill(GUARD);
    let load = call("Skill", json!({"skill": "careful"}));
    let server =
        Server::start([bash("touch before"), load.call("Bash", json!({"command": "touch after"})), say("Done.")]);
    project.agent(&server).prompt("Go").allow_all().arg("--trust-project").run().assert_success();
    assert!(project.exists("before") && !project.exists("after"));

    for keys in [GUARD.to_owned(), format!("context: fork\n{GUARD}")] {
        let (project, server) = (with_skill(&keys), Server::start([bash("touch m"), say("Blocked."), say("Done.")]));
        project.agent(&server).prompt("/careful").allow_all().arg("--trust-project").run().assert_success();
        assert!(!project.exists("m"));
    }
}

#[test]
fn a_hook_that_says_once_runs_once_and_knows_its_skills_folder() {
    let hook = r#"{command: 'echo "$CLAUDE_SKILL_DIR" >> ran', once: true}"#;
    let project = with_skill(&format!("hooks:\n  PostToolUse:\n  - matcher: Bash\n    hooks: [{hook}]\n"));
    let server =
        Server::start([bash("touch 1"), call("Skill", json!({"skill": "careful"})), bash("touch 2"), say("Done.")]);
    project.agent(&server).prompt("/careful").allow_all().arg("--trust-project").run().assert_success();
    assert_eq!(project.read("ran"), format!("{}\n", project.path(".claude/skills/careful").display()));
}

#[test]
fn a_definitions_hooks_need_trust_and_obey_the_switch_that_turns_hooks_off() {
    let turned_off = ["--trust-project", "--settings", r#"{"disableAllHooks": true}"#];
    for (flags, notice) in [(&[][..], "not trusted"), (&turned_off, "a setting turns them off")] {
        let cases = [(with_skill(GUARD), "/careful", None), (with_agent(GUARD), "Go", Some(delegate("careful")))];
        for (project, prompt, first) in cases {
            let server =
                Server::start(first.into_iter().chain([bash("touch m"), say("A."), say("B.")]).collect::<Vec<_>>());
            project
                .agent(&server)
                .prompt(prompt)
                .allow_all()
                .args(flags)
                .run()
                .assert_success()
                .assert_stderr_has(notice);
            assert!(project.exists("m") && !project.exists("stops"));
        }
    }
}

#[test]
fn a_definition_whose_guard_cannot_be_read_is_not_used() {
    let (project, server) =
        (with_agent("hooks:\n  PreToolUse: [unclosed\n"), Server::start([delegate("careful"), say("Done.")]));
    let run = project.agent(&server).prompt("Go").arg("--trust-project").run();
    run.assert_success().assert_stderr_has("careful.md: its `hooks` is not YAML");
    assert_has(&server.request(1).result_texts()[0], "no such subagent_type");

    let project = with_skill("hooks:\n  PreToolUse: guard.sh\n");
    let run = project.agent(&Server::start([])).prompt("/careful").arg("--trust-project").run();
    run.assert_code(1).assert_stderr_has("/careful failed: hooks.PreToolUse: expected a list");
}

#[test]
fn a_plugins_hooks_run_with_its_folder_as_data() {
    let project = Project::new();
    let folder = project.outside("a $(touch m) kit");
    project.write_script(folder.join("note.sh"), "echo \"$1\" >> ran");
    let by_shell = hook_settings(&[("SessionStart", r#""${CLAUDE_PLUGIN_ROOT}/note.sh" file"#)]);
    project.write(folder.join("hooks/hooks.json"), by_shell.to_string());
    let direct = json!({"Stop": [{"hooks": [{"command": "${CLAUDE_PLUGIN_ROOT}/note.sh", "args": ["inline"]}]}]});
    let manifest = json!({"name": "kit", "hooks": ["./hooks/hooks.json", direct]});
    project.write(folder.join(".claude-plugin/plugin.json"), manifest.to_string());
    let server = Server::start([say("Done.")]);
    let run = project.agent(&server).prompt("Go").arg("--plugin-dir").arg(&folder).run();
    assert_eq!((&*run.assert_success().stderr, &*project.read("ran")), ("", "file\ninline\n"));
    assert!(!project.exists("m"));
}

#[test]
fn an_agent_keeps_notes_of_its_own_if_the_checkout_is_trusted() {
    let index = ".claude/agent-memory/careful/MEMORY.md";
    let note = || call("Write", json!({"file_path": index, "content": "A LESSON"}));
    let project = with_agent("memory: project\n");
    let server = Server::start([delegate("careful"), note(), say("Denied."), say("Done.")]);
    project.agent(&server).prompt("Go").run().assert_code(1).assert_stderr_has("Ignored `memory`");
    assert!(!project.exists(index));

    let server =
        Server::start([delegate("careful"), note(), say("Noted."), delegate("careful"), say("Known."), say("Done.")]);
    project.agent(&server).prompt("Go").arg("--trust-project").run().assert_success();
    assert_has(server.request(1).system(), "agent-memory/careful");
    assert!(server.request(4).contains("A LESSON") && !server.request(5).contains("A LESSON"));
}

#[test]
fn a_skill_that_forks_into_explore_gets_a_subagent_that_only_reads() {
    let project = with_skill("context: fork\nagent: Explore\n");
    let server = Server::start([bash("touch m"), say("FOUND IT"), say("Done.")]);
    project.agent(&server).prompt("/careful").allow_all().run().assert_success();
    assert!(!project.exists("m") && server.request(2).contains("FOUND IT"));
}

#[test]
fn a_model_is_known_however_its_name_is_written() {
    for (written, asked) in [("Haiku", "haiku"), ("haiku[1m]", "haiku"), ("Inherit", "sonnet")] {
        let project = with_agent(&format!("model: {written}\n"));
        let server = Server::start([delegate("careful"), say("Fine."), say("Done.")]);
        project.agent(&server).prompt("Go").args(["--model", "Sonnet"]).run().assert_success();
        assert_has(server.request(1).model(), &format!("claude-{asked}-"));
    }
}

#[test]
fn a_name_that_stands_for_nothing_is_pointed_out() {
    let (project, server) = (with_agent("hooks: [\n"), Server::start([say("Done.")]));
    let run = project.agent(&server).prompt("Go").args(["--trust-project", "--agent", "careful"]).run();
    run.assert_code(2).assert_stderr_has("careful.md: its `hooks` is not YAML");
    project.agent(&server).prompt("/reveiw this").run().assert_success().assert_stderr_has("no command /reveiw");
}
