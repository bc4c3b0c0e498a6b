//! Work that was not done never ends in exit code 0.

use agent_testkit::{Answer, Script, Server, call, say};
use serde_json::{Value, json};

use crate::support::Project;

fn give_up() -> Answer {
    call("GiveUp", json!({"reason": "The database cannot be reached."}))
}

fn write() -> Answer {
    call("Write", json!({"file_path": "a.py", "content": "x"}))
}

fn offers_give_up(server: &Server) -> bool {
    server.request(0).tool_names().contains(&"GiveUp")
}

#[test]
fn a_model_can_give_up() {
    let server = Server::start([give_up()]);
    let run = Project::new().agent(&server).prompt("Go").json().args(["--until", "true"]).run();
    let result = run.assert_code(1).assert_stderr_has("database").result();
    assert_eq!(result["terminal_reason"], "gave_up");
    assert_eq!(result["last_text"], "The database cannot be reached.");
}

#[test]
fn a_subagent_that_gives_up_fails_only_its_call() {
    let server = Server::start([call("Agent", json!({"description": "d", "prompt": "p"})), give_up(), say("Done.")]);
    Project::new().agent(&server).prompt("Go").run().assert_success();
    let request = server.request(2);
    let messages = request.json()["messages"].as_array().unwrap();
    let result = &messages.last().unwrap()["content"][0];
    assert!(result["is_error"] == true && result.to_string().contains("gave up: The database"), "{result}");
}

#[test]
fn giving_up_is_offered_unless_the_tools_or_a_host_leave_it_out() {
    for (flags, is_offered) in [(&[][..], true), (&["--bare"], true), (&["--tools", "Read"], false)] {
        let server = Server::start([say("Done.")]);
        Project::new().agent(&server).prompt("Go").args(flags).run().assert_success();
        assert_eq!(offers_give_up(&server), is_offered, "{flags:?}");
    }
    let server = Server::start([say("Done.")]);
    let prompt = json!({"type": "user", "message": {"role": "user", "content": "Go"}}).to_string();
    let project = Project::new();
    project.agent(&server).stream_json().args(["--input-format", "stream-json"]).stdin(prompt).run().assert_success();
    assert!(!offers_give_up(&server));
}

#[test]
fn a_reply_that_is_no_answer_is_asked_for_again_and_then_fails() {
    let bash = r#"{"name": "Bash", "arguments": {"command": "touch made"}}"#;
    let texts = [
        "<think>I should look first.</think>".to_owned(),
        "<think>I should look".to_owned(),
        "I should look first.\n</think>".to_owned(),
        bash.to_owned(),
        format!("[{bash}]"),
        format!("I will run it:\n```json\n{bash}\n```"),
        format!("<think>Yes.</think>Running.<tool_call>\n{bash}\n</tool_call> It worked."),
        format!(r#"{{"type": "function", "function": {bash}}}"#),
        "<function=Bash>\n<parameter=command>touch made</parameter>\n</function>".to_owned(),
        r#"[TOOL_CALLS]Bash[ARGS]{"command": "touch made"}"#.to_owned(),
        r#"[Bash(command="touch made")]"#.to_owned(),
    ];
    let announced = say("I will run the tests now.").stop(agent_core::StopReason::ToolUse);
    for reply in texts.into_iter().map(say).chain([announced]) {
        let (project, server) = (Project::new(), Server::start(Script::always(reply)));
        let run = project.agent(&server).prompt("Go").json().allow_all().run();
        assert_eq!(run.assert_code(1).assert_stderr_has("chat template").result()["terminal_reason"], "empty_replies");
        assert!(server.request_count() == 3 && !project.exists("made"));
    }
}

#[test]
fn an_answer_may_speak_of_calls_and_thinking() {
    for answer in [
        "<think>Easy.</think>It is 4.",
        "The parser skips <tool_call> tags, and `<tool_call>{...}` in code.",
        "The template writes:\n```\n<tool_call>{\"name\": \"Bash\", \"arguments\": {}}</tool_call>\n```\nThat is the bug.",
        r#"{"name": "left-pad", "parameters": ["width"]}"#,
        "Allow it with this rule:\nBash(FOO=1 make)",
    ] {
        Project::new().agent(&Server::start([say(answer)])).prompt("Go").run().assert_success();
    }
}

#[test]
fn a_denied_edit_fails_a_run_that_did_nothing_else() {
    let reads = call("Bash", json!({"command": "mkdir __pycache__ && touch __pycache__/a.pyc"}));
    for flags in [&[][..], &["--permission-mode", "dontAsk"], &["--allowedTools", "Bash"]] {
        let server = Server::start([write(), reads.clone(), say("I could not.")]);
        let run = Project::new().agent(&server).prompt("Go").json().args(flags).run();
        assert_eq!(run.assert_code(1).result()["terminal_reason"], "permission_denied");
        assert!(run.stderr.lines().last().unwrap().contains("--allowedTools 'Edit(./a.py)'"), "{run}");
    }
}

#[test]
fn a_denied_edit_is_no_failure_after_other_work_or_by_the_callers_own_rule() {
    let by_command = call("Bash", json!({"command": "sleep 0.05; echo x > a.py"}));
    let elsewhere = call("Write", json!({"file_path": "b.py", "content": "x"}));
    let read = call("Read", json!({"file_path": "README.md"}));
    for (step, flags) in [
        (by_command, ["--allowedTools", "Bash"]),
        (elsewhere, ["--allowedTools", "Edit(b.py)"]),
        (read.clone(), ["--until", "true"]),
        (read.clone(), ["--disallowedTools", "Edit(a.py)"]),
        (read, ["--permission-mode", "plan"]),
    ] {
        let server = Server::start([write(), step, say("Done.")]);
        Project::new().agent(&server).prompt("Go").args(flags).run().assert_success().assert_stderr_has("was denied");
    }
}

#[test]
fn a_denied_edit_fails_a_batch_task() {
    let (project, server) = (Project::new(), Server::start([write(), say("I could not.")]));
    project.write("../tasks.jsonl", json!({"id": "a", "prompt": "Go"}).to_string());
    let run = project.agent(&server).args(["batch", "../tasks.jsonl"]).run();
    let result: &Value = &run.assert_code(1).assert_stderr_has("--allowedTools").lines()[0];
    assert_eq!(result["terminal_reason"], "permission_denied");
}

#[test]
fn a_prompt_that_is_only_an_unknown_command_costs_nothing() {
    let server = Server::start([]);
    Project::new().agent(&server).prompt("/no-such-thing\n").run().assert_code(2).assert_stderr_has("/no-such-thing");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_task_may_begin_with_a_commands_name() {
    let server = Server::start([say("Done.")]);
    Project::new().agent(&server).prompt("/clear the cache on logout").run().assert_success();
    assert!(server.request(0).contains("/clear the cache on logout"));
}
