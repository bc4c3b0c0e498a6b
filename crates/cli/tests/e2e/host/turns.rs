//! Prompts, and the turns that they start or join.

use agent_testkit::{Gate, Script, Server, call, error, say};
use serde_json::{Value, json};

use crate::{host::driver::*, support::Project};

#[test]
fn one_process_holds_many_turns_of_one_conversation() {
    let (project, server) = (Project::new(), Server::start([say("One."), say("Two.")]));
    let mut host = hosted(&project, &server).spawn();
    let (first, second) = (host.turn("First"), host.turn("Second"));
    let run = host.end_input();

    assert_eq!(run.assert_success().stderr, "");
    assert_eq!([&first["result"], &second["result"]], ["One.", "Two."]);
    assert_eq!(run.system("init").len(), 2);
    assert!(run.lines().iter().all(|line| line["session_id"] == first["session_id"] && line["uuid"].is_string()));
    assert!(server.request(1).extends(&server.request(0)));
    assert_eq!(second["usage"]["output_tokens"], server.request(1).usage().output);
    assert!((second["total_cost_usd"].as_f64().unwrap() - server.bill().dollars()).abs() < 1e-9);
}

#[test]
fn the_end_of_input_lets_more_prompts_than_the_queue_holds_finish_in_order() {
    let (project, server) = (Project::without_git(), Server::start(Script::always(say("Yes."))));
    let names: Vec<_> = (0..270).map(|number| format!("prompt-{number}")).collect();
    let input: String = names.iter().map(|name| format!("{}\n", with(prompt("Go"), "uuid", &**name))).collect();
    let run = hosted(&project, &server).arg("--no-session-persistence").stdin(input).run();
    let answered = run.assert_success().of_type("result").into_iter().map(|result| result["user_message_uuid"].clone());
    assert_eq!(answered.collect::<Vec<_>>(), names);
}

#[test]
fn no_input_is_no_turn() {
    let (project, server) = (Project::new(), Server::start([]));
    assert_eq!(hosted(&project, &server).stdin("").run().assert_success().stdout, "");
}

#[test]
fn a_message_sent_during_a_round_with_calls_joins_that_turn() {
    let (project, gate) = (Project::new(), Gate::new());
    let server = Server::start([bash("echo hi").hold(&gate), say("Both done.")]);
    let mut host = hosted(&project, &server).arg("--replay-user-messages").spawn();
    host.send(&with(prompt("Start"), "uuid", FIRST));
    gate.wait_until_reached();
    host.send(&with(with(prompt("AND THIS"), "uuid", SECOND), "origin", json!({"kind": "human"})));
    host.request("mcp_status", json!({}));
    gate.open();
    let run = host.end_input();

    let result = run.assert_success().result();
    assert_eq!(result["user_message_uuids"], json!([FIRST, SECOND]));
    assert_eq!(result["origin"], json!({"kind": "human"}));
    assert!(server.request(1).contains("AND THIS"));
    let replays = run.of_type("user").into_iter().filter(|line| line["isReplay"] == true);
    assert_eq!(replays.map(|line| line["uuid"].clone()).collect::<Vec<_>>(), [FIRST, SECOND]);
}

#[test]
fn a_stored_message_starts_no_turn_and_goes_with_the_next() {
    let (project, server) = (Project::new(), Server::start([say("Noted.")]));
    let mut host = hosted(&project, &server).spawn();
    host.send(&with(prompt("BACKGROUND"), "shouldQuery", false));
    host.send_prompt("Go");
    let run = host.end_input();
    assert_eq!(run.assert_success().result()["result"], "Noted.");
    assert!(server.request(0).contains("BACKGROUND") && run.system("init").len() == 1);
}

#[test]
fn a_composed_message_names_no_file_and_no_command() {
    let (project, server) = (Project::new(), Server::start([say("One."), say("Two.")]));
    project.write("a.txt", "ITS CONTENT");
    let mut host = hosted(&project, &server).spawn();
    host.send(&with(prompt("/clear @a.txt"), "client_composed", true));
    host.read_type("result");
    host.turn("See @a.txt");
    host.end_input().assert_success();
    assert!(server.request(0).contains("/clear @a.txt") && !server.request(0).contains("ITS CONTENT"));
    assert!(server.request(1).contains("ITS CONTENT"));
}

#[test]
fn clear_is_announced_under_the_old_session_and_starts_another() {
    let (project, server) = (Project::new(), Server::start([say("One."), say("Two.")]));
    let mut host = hosted(&project, &server).spawn();
    let old = host.turn("THE OLD TASK")["session_id"].take();
    host.turn("/clear");
    let new = host.turn("Again")["session_id"].take();
    let reset = host.end_input().assert_success().of_type("conversation_reset").remove(0);
    assert_eq!([&reset["session_id"], &reset["new_conversation_id"]], [&old, &new]);
    assert!(old != new && !server.request(1).contains("THE OLD TASK"));
}

#[test]
fn a_failed_turn_ends_nothing_and_the_last_one_decides_the_exit_code() {
    let (project, server) = (Project::new(), Server::start([error(400, "No"), say("Yes."), error(400, "No")]));
    let mut host = hosted(&project, &server).spawn();
    assert_eq!([host.turn("1")["is_error"].take(), host.turn("2")["is_error"].take()], [true, false]);
    host.send_prompt("3");
    assert_eq!(host.end_input().assert_code(1).lines().pop().unwrap()["terminal_reason"], "api_error");
}

#[test]
fn states_follow_the_turn_and_end_idle() {
    let (project, server) = (Project::new(), Server::start([bash("touch a"), say("Done.")]));
    let mut host = hosted(&project, &server).args(ASK_HOST).env("CLAUDE_CODE_SDK_READS_SESSION_STATE", "1").spawn();
    host.send_prompt("Go");
    let asked = host.asked("can_use_tool");
    host.answer(&asked, json!({"behavior": "allow"}));
    let states = host.end_input().assert_success().system("session_state_changed");
    assert!(states.iter().all(|line| line["sdk_host_only"] == true));
    let states: Vec<_> = states.iter().map(|line| &line["state"]).collect();
    assert_eq!(states, ["running", "requires_action", "running", "idle"]);
}

#[test]
fn a_suggestion_follows_the_result_when_it_is_asked_for() {
    let script = Script::new([say("Fixed.")]).when(|request| request.model().contains("haiku"), [say("Run the tests")]);
    let (project, server) = (Project::new(), Server::start(script));
    let mut host = hosted(&project, &server).spawn();
    host.request("initialize", json!({"promptSuggestions": true}));
    host.turn("Fix it");
    assert_eq!(host.read_type("prompt_suggestion")["suggestion"], "Run the tests");
    host.end_input().assert_success();
}

#[test]
fn the_messages_of_a_forked_command_have_a_parent() {
    let read = call("Read", json!({"file_path": "a.txt"}));
    let (project, server) = (Project::new(), Server::start([read, say("Its report."), say("Done.")]));
    project.write("a.txt", "text");
    project.write(".claude/skills/audit/SKILL.md", "---\ndescription: Audits\ncontext: fork\n---\nAudit it.");
    let run = hosted(&project, &server).stdin(prompt("/audit").to_string()).run();
    let parents = run.assert_success().of_type("assistant").into_iter().map(|line| line["parent_tool_use_id"].clone());
    assert_eq!(parents.collect::<Vec<_>>(), [json!("skill_audit"), Value::Null]);
}

#[test]
fn the_mirror_has_every_line_of_the_session_before_the_result() {
    let (project, server) = (Project::new(), Server::start([bash("echo hi"), say("Done.")]));
    let run = hosted(&project, &server).arg("--session-mirror").stdin(prompt("Go").to_string()).run();
    let mirrored = run.assert_success().of_type("transcript_mirror");
    let file = project.read(mirrored[0]["filePath"].as_str().unwrap());
    let entries: Vec<_> = mirrored.iter().flat_map(|line| line["entries"].as_array().unwrap().clone()).collect();
    assert_eq!(entries, file.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>());
    assert_eq!(run.lines().pop().unwrap()["type"], "result");
}
