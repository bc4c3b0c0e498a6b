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
