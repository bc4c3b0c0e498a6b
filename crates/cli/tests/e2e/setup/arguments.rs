//! Command lines that would pay for the wrong prompt.

use agent_testkit::{Script, Server, say};

use crate::{setup::assert_has, support::Project};

#[test]
fn a_flag_that_has_taken_the_prompt_is_refused_by_name() {
    let (project, server) = (Project::new(), Server::start([]));
    for words in [
        &["--allowedTools", "Read", "Review this Bash script"][..],
        &["--allowedTools", "Review this Bash script"],
        &["--allowedTools", "Read", "Review", "this", "Bash"],
        &["--allowedTools", "Read", "Summarize"],
        &["--allowedTools", "Read", "Fix README"],
        &["--allowedTools", "Read", "审查这个"],
        &["--allowedTools", "Read", "Review this Bash script", "--", "a second prompt"],
        &["--disallowedTools", "Write", "review"],
        &["--tools", "Read", "Explain, briefly"],
        &["--betas", "some-beta-2026-01-01", "Review this"],
        &["--add-dir", ".", "Review this"],
        &["--mcp-config", r#"{"mcpServers": {}}"#, "Review this"],
    ] {
        let run = project.agent(&server).arg("-p").args(words).stdin("a diff\n").run();
        run.assert_code(2).assert_stderr_has(&format!("{} takes every argument", words[0]));
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn real_lists_still_go_with_a_piped_prompt() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    for words in [
        &["--allowedTools", "Read", "Bash(git log *)", "mcp__db", "SomeNewTool", "LS", "Edit Write", "Glob, Grep"][..],
        &["--allowedTools=Read,unknown", "--allowedTools=other"],
        &["--tools", "Read", "default", "--add-dir", ".", ".git"],
        &["--tools", ""],
    ] {
        project.agent(&server).arg("-p").args(words).stdin("THE TASK").run().assert_success();
        assert_has(server.last_request().last_user_text(), "THE TASK");
    }
}

#[test]
fn a_word_that_was_meant_as_a_subcommand_costs_nothing() {
    let (project, server) = (Project::new(), Server::start([]));
    for (words, hint) in [
        (&["sesions"][..], "agent sessions"),
        (&["session", "--json"], "agent sessions"),
        (&["bacth", "tasks.jsonl"], "agent batch"),
        (&["Config"], "agent config"),
        (&["conf"], "agent config"),
        (&["hlep"], "agent help"),
        (&["--model", "haiku", "config"], "must come first"),
        (&["version"], "agent --version"),
        (&["mcp", "list"], "agent help"),
    ] {
        project.agent(&server).args(words).run().assert_code(2).assert_stderr_has(hint);
    }
    assert_has(&project.agent(&server).arg("help").run().assert_success().stdout, "--allowedTools");
    assert_has(&project.agent(&server).args(["help", "batch"]).run().assert_success().stdout, "--retry-failed");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_prompt_of_one_word_is_still_sent() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    for words in [&["-p", "sesions"][..], &["-p", "help"], &["--", "sessions"], &["--", "help"], &["hello"]] {
        let count = server.request_count();
        project.agent(&server).args(words).run().assert_success();
        assert_eq!(server.request_count(), count + 1, "{words:?}");
        assert!(server.last_request().last_user_text().ends_with(words[words.len() - 1]));
    }
}

#[test]
fn a_slip_gets_a_message_that_says_what_to_type() {
    let (project, server) = (Project::new(), Server::start(Script::always(agent_testkit::error(404, "No such model"))));
    for (words, code, hint) in [
        (&["-p", "fix", "the", "tests", "--max-turns", "2"][..], 2, r#"agent -p "fix the tests""#),
        (&["fix", "the", "tests"], 2, r#"agent -p "fix the tests""#),
        (&["-p", "Go", "--disallowedTools", "bash(rm *)"], 2, "write `Bash(rm *)`"),
        (&["-p", "Go", "--allowedTools", "Read,edit"], 2, "write `Edit`"),
        (&["-p", "Go", "--model", "sonet"], 1, "--model sonnet?"),
        (&["-p", "Go", "--model", "claude-opus-5.6"], 1, "--model claude-opus-5-6?"),
    ] {
        project.agent(&server).args(words).run().assert_code(code).assert_stderr_has(hint);
    }
}

#[test]
fn a_deny_rule_in_the_wrong_case_still_denies() {
    let project = Project::new();
    let server =
        Server::start([agent_testkit::call("Bash", serde_json::json!({"command": "touch made"})), say("Done.")]);
    let settings = r#"{"permissions": {"deny": ["bash(touch *)"]}}"#;
    project.agent(&server).prompt("Go").allow_all().args(["--settings", settings]).run().assert_stderr_has("denied");
    assert!(!project.exists("made"));
}

#[test]
fn the_short_help_fits_a_screen_and_names_only_real_flags() {
    let (project, server) = (Project::new(), Server::start([]));
    let [short, long] =
        ["-h", "--help"].map(|flag| project.agent(&server).arg(flag).run().assert_success().stdout.clone());
    assert!(short.lines().count() <= 24 && short.lines().all(|line| line.len() <= 110), "{short}");
    short.split([' ', '`', '\n']).filter(|word| word.starts_with("--")).for_each(|flag| assert_has(&long, flag));
}
