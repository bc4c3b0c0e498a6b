//! Lines as hosts really write them, and lines that are wrong.

use agent_testkit::{Server, hang, say};
use serde_json::json;

use crate::{host::driver::*, support::Project};

#[test]
fn a_file_of_prompts_gives_the_same_however_it_was_saved() {
    let text = format!("\u{feff}\r\n{}\r\n  \r\n{}", prompt("Grüße 🦀"), prompt("Second"));
    let little = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [little, big, text.into_bytes()] {
        let (project, server) = (Project::new(), Server::start([say("One."), say("Two.")]));
        assert!(hosted(&project, &server).stdin(bytes).run().assert_success().system("notice").is_empty());
        assert!(server.request(0).contains("Grüße 🦀") && server.request(1).contains("Second"));
    }
}

#[test]
fn broken_characters_cost_only_themselves() {
    let (project, server) = (Project::new(), Server::start([say("One.")]));
    let line =
        [br#"{"type":"user","message":{"content":"a\ud83d b\ud83e\udd80 c\udd80 d\\ud83d e"#.as_slice(), b"\xff\"}}"];
    hosted(&project, &server).stdin(line.concat()).run().assert_success();
    assert_has(server.request(0).last_user_text(), "a\u{fffd} b🦀 c\u{fffd} d\\ud83d e\u{fffd}");
}

#[test]
fn a_bad_line_gets_a_notice_and_the_conversation_goes_on() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    let mut host = hosted(&project, &server).spawn();
    host.request("initialize", json!({}));
    let late = json!({"type": "control_response", "response": {"subtype": "success", "request_id": "gone"}});
    for (line, told) in [
        ("{\"type\": \\".to_owned(), "line 2 is not JSON"),
        ("[".repeat(100_000), "line 3 is not JSON"),
        ("x".repeat((64 << 20) + 200_000), "line 4 is longer than the limit of 64 MiB"),
        ("[1, 2]".to_owned(), "its type"),
        (json!({"type": "gossip"}).to_string(), "gossip"),
        (late.to_string(), "gone"),
    ] {
        host.write(line + "\n");
        assert_has(host.read_system("notice"), told);
    }
    host.send(&json!({"type": "keep_alive"}));
    assert_eq!(host.turn("Go")["result"], "Done.");
    assert_eq!(host.end_input().assert_success().system("notice").len(), 6);
}

#[test]
fn a_prompt_that_cannot_be_used_still_gets_its_result() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    let mut host = hosted(&project, &server).spawn();
    for (line, told) in [(prompt(7), "cannot be read"), (json!({"type": "user"}), "message"), (prompt(" "), "blank")] {
        host.send(&with(line, "uuid", FIRST));
        let result = host.read_type("result");
        assert_has(&result["errors"], told);
        assert_eq!(result["user_message_uuid"], FIRST);
    }
    host.turn("Go");
    host.end_input().assert_success();
}

#[test]
fn every_request_is_answered_during_a_turn() {
    let (project, server) = (Project::new(), Server::start([hang()]));
    let mut host = hosted(&project, &server).spawn();
    host.send_prompt("Go");
    server.wait_for_request(0);
    assert_has(host.refusal("seed_read_state", json!({"path": FIRST})), "not supported");
    assert_has(host.refusal("mcp_toggle", json!({"serverName": "a"})), "enabled");
    host.send(&json!({"type": "control_request", "request_id": 12}));
    let response = host.read_type("control_response")["response"].take();
    assert_eq!([&response["request_id"], &response["subtype"]], [&json!(12), &json!("error")]);
    assert_eq!(host.request("mcp_status", json!({})), json!({"mcpServers": []}));
}

#[test]
fn prompts_that_pile_up_before_an_answer_have_a_limit() {
    let (project, server) = (Project::new(), Server::start([bash("touch a")]));
    let mut host = hosted(&project, &server).args(ASK_HOST).spawn();
    host.send_prompt("Go");
    host.asked("can_use_tool");
    host.write(format!("{}\n", prompt("More")).repeat(10_001));
    assert_has(host.read_system("notice"), "10000 prompts");
    let receipt = host.request("interrupt", json!({"cancel_queued": true}));
    assert_eq!(receipt["cancelled"].as_array().unwrap().len(), 10_000);
}
