//! What people who come from `claude -p` count on, and the page that tells them.

use std::collections::BTreeSet;

use agent_testkit::{Server, error, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, hook_settings},
    support::{API_KEY, Project},
};

const PAGE: &str = include_str!("../../../../../docs/switching.md");

/// The names in the first column of the table under this heading, in the rows that have one of these states.
fn listed(heading: &str, states: &[&str]) -> BTreeSet<String> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).expect("the page has the heading");
    let rows = section.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let rows = rows.filter(|cells| cells.get(2).is_some_and(|state| states.contains(state)));
    let names: BTreeSet<_> = rows.flat_map(|cells| cells[1].split('`').skip(1).step_by(2)).map(str::to_owned).collect();
    assert!(!names.is_empty(), "nothing under {heading} is {states:?}");
    names
}

const PRESENT: [&str; 3] = ["Supported", "Different", "Added"];

#[test]
fn the_pages_flags_are_the_programs_and_the_manual_has_the_rest() {
    let (project, server) = (Project::without_git(), Server::start([]));
    let help = project.agent(&server).arg("--help").run().stdout;
    // Descriptions are indented further than the flags that they describe.
    let usages = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let names = usages.flat_map(|line| {
        line.split([' ', ',', '[']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
    });
    let aliases = help.split("[alias").skip(1).flat_map(|rest| rest.split(']').next()?.split_whitespace().nth(1));
    let in_program: BTreeSet<_> = names.chain(aliases).map(str::to_owned).collect();
    let on_page = listed("Flags", &PRESENT);
    assert_eq!(on_page.difference(&in_program).collect::<Vec<_>>(), [""; 0]);
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
    let manual: String = pages.filter_map(|page| std::fs::read_to_string(page.ok()?.path()).ok()).collect();
    let words: BTreeSet<_> = manual.split(|c: char| !c.is_alphanumeric() && c != '-').map(str::to_owned).collect();
    assert_eq!(in_program.difference(&words).collect::<Vec<_>>(), [""; 0]);

    for flag in listed("Flags", &["Ignored"]) {
        let value = (flag == "--teammate-mode").then_some("auto");
        project.agent(&server).args(["config", &flag]).args(value).run().assert_success();
    }

    for flag in listed("Flags", &["Absent"]) {
        project
            .agent(&server)
            .args([&flag, "Go"])
            .run()
            .assert_code(2)
            .assert_stderr_has(&format!("{flag} is not supported"));
    }
}

#[test]
fn the_page_has_the_tools_that_are_offered() {
    let (project, server) = (Project::new(), Server::start([say("No value.")]));
    project.write(".claude/commands/any.md", "Anything");
    let flags = ["--max-turns", "1", "--json-schema", r#"{"type": "object"}"#];
    project.agent(&server).prompt("Go").args(flags).run().assert_code(3);
    let offered: BTreeSet<_> = server.request(0).tool_names().into_iter().map(str::to_owned).collect();
    assert_eq!(offered, listed("Tools", &PRESENT));
}

#[test]
fn config_names_as_ignored_the_settings_and_events_that_the_page_calls_absent() {
    let ignored = |heading, prefix: &str, states: &[&str]| {
        let mut settings = json!({});
        let names = listed(heading, states);
        for name in &names {
            let path = format!("{prefix}{name}");
            let is_list = ["allow", "ask", "deny", "additionalDirectories", "Excludes", "Servers", "models"]
                .iter()
                .any(|end| name.ends_with(end));
            *path.split('.').fold(&mut settings, |value, key| &mut value[key]) = match name.as_str() {
                "env" => json!({}),
                _ if is_list => json!([]),
                _ => json!(null),
            };
        }
        let (project, server) = (Project::without_git(), Server::start([]));
        let run = project.agent(&server).args(["config", "--settings", &settings.to_string()]).run();
        let is_ignored =
            |name: &&String| run.assert_success().stdout.contains(&format!(": {prefix}{name} (not a setting"));
        (names.iter().filter(is_ignored).count(), names.len())
    };
    for (heading, prefix) in [("Settings", ""), ("Hook events", "hooks.")] {
        assert_eq!(ignored(heading, prefix, &PRESENT).0, 0, "{heading}");
        let (count, of) = ignored(heading, prefix, &["Absent"]);
        assert_eq!(count, of, "{heading}");
    }
}

#[test]
fn config_finds_the_faults_in_rules_and_hooks_that_a_run_would() {
    let (project, server) = (Project::without_git(), Server::start([]));
    let config = |settings: serde_json::Value| {
        project.agent(&server).args(["config", "--settings", &settings.to_string()]).run()
    };
    config(json!({"permissions": {"deny": ["Bash(rm"]}})).assert_code(2).assert_stderr_has("Bash(rm");
    config(json!({"hooks": {"Stop": "x.sh"}})).assert_code(2).assert_stderr_has("hooks.Stop");
    let run = config(json!({"hooks": {"Stop": [{"hooks": [{"type": "prompt"}]}]}}));
    assert_has(&run.assert_success().stdout, "hooks.Stop[0].hooks[0] never runs");
}

#[test]
fn a_restriction_that_has_no_effect_gets_a_notice_in_every_run() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.write(".claude/settings.json", r#"{"permissions": {"denied": ["Bash"]}}"#);
    project.agent(&server).prompt("Go").run().assert_success().assert_stderr_has("permissions.denied");
}

#[test]
fn a_key_and_a_gateways_token_are_both_sent() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.agent(&server).prompt("Go").env("ANTHROPIC_AUTH_TOKEN", "dummy-gateway-token").run().assert_success();
    let request = server.request(0);
    assert_eq!(request.header("x-api-key"), Some(API_KEY));
    assert_eq!(request.header("authorization"), Some("Bearer dummy-gateway-token"));
}

#[test]
fn an_unknown_session_gives_the_stream_a_result() {
    let (project, server) = (Project::new(), Server::start([]));
    let run = project.agent(&server).prompt("Go").stream_json().args(["--resume", "gone"]).run();
    let result = run.assert_code(2).assert_stderr_has("gone").result();
    assert_eq!(result["subtype"], "error_during_execution");
    assert_eq!(result["terminal_reason"], "session_not_found");
}

#[test]
fn a_hook_that_says_not_to_continue_is_obeyed_and_quoted_at_either_end() {
    let stop = r#"echo '{"continue": false, "stopReason": "THE REASON"}'"#;
    for (event, code, requests) in [("SessionStart", 1, 0), ("Stop", 0, 1)] {
        let (project, server) = (Project::new(), Server::start([say("Done.")]));
        let settings = hook_settings(&[(event, stop)]).to_string();
        let run = project.agent(&server).prompt("Go").args(["--settings", &settings]).run();
        run.assert_code(code).assert_stderr_has("THE REASON");
        assert_eq!(server.request_count(), requests);
    }
}

#[test]
fn what_a_start_hook_says_after_a_compaction_is_in_the_very_next_request() {
    let project = Project::new();
    let step = |number| bash(&format!("seq {number}0000 {number}2000"));
    let too_long = error(400, "prompt is too long: 1000001 tokens > 1000000 maximum");
    let server = Server::start([step(1), step(2), too_long, say("Done.")]);
    let settings =
        json!({"hooks": {"SessionStart": [{"matcher": "compact", "hooks": [{"command": "echo REMEMBER"}]}]}});
    project.agent(&server).prompt("Go").allow_all().args(["--settings", &settings.to_string()]).run().assert_code(0);
    assert!(!server.request(2).contains("REMEMBER") && server.request(3).contains("REMEMBER"));
}
