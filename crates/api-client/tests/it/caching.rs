use std::sync::Arc;

use agent_api_client::{Anthropic, Caching, Credential, Options};
use agent_core::{Block, Message, Model, Prefix, Request, Role, ToolResult, ToolSpec, Unobserved, model::SystemPrompt};
use agent_testkit::{Script, Server, say, think};
use agent_transport::Client;
use serde_json::json;

use crate::support::{KEY, hello, options, provider};

/// A request whose system prompt and tools are each long enough to be cached.
fn opening(fixed: &str, snapshot: &str) -> Request {
    let system = SystemPrompt::new(fixed.repeat(999)).with_snapshot(snapshot);
    let tool = ToolSpec::new("Read", "Reads. ".repeat(999), json!({"type": "object"}));
    Request::new("opus", Arc::new(Prefix::new(system, vec![tool])), vec![Message::user("Begin")])
}

#[tokio::test]
async fn each_request_reads_all_of_the_one_before_however_many_blocks_a_turn_adds() {
    let widths = [1, 9, 10, 11, 60, 0, 25, 1];
    let calls = |width| (0..width).fold(think("Hm").say("So"), |answer, n| answer.call("Read", json!({"n": n})));
    let server = Server::start(widths.map(calls));
    let (model, mut request, mut sent) = (provider(&server), opening("Work. ", "Linux"), 0);
    for _ in widths {
        let reply = model.call(request.clone(), &Unobserved).await.unwrap();
        assert_eq!(reply.usage.tokens.cache_read, sent);
        sent = reply.usage.tokens.cache_read + reply.usage.tokens.cache_write();
        assert!(sent > 0 && sent == reply.usage.tokens.prompt());

        let result = |id: &str| Block::ToolResult(ToolResult::new(id, vec![Block::text("ok")], false));
        let results = reply.message.tool_uses().map(|call| result(&call.id)).collect();
        let added = [reply.message, Message::new(Role::User, results), Message::user("A note")];
        request = added.into_iter().fold(request, Request::followed_by);
    }
}

#[tokio::test]
async fn separate_jobs_share_the_fixed_part_or_else_the_tools() {
    for fixed in ["Work. ", ""] {
        let server = Server::start(Script::always(say("Done")));
        provider(&server).call(opening(fixed, "On main"), &Unobserved).await.unwrap();
        let second = provider(&server).call(opening(fixed, "On a branch"), &Unobserved).await.unwrap().usage.tokens;
        assert!(second.cache_read > 0 && second.cache_write() < 50, "{second:?}");
    }
}

#[tokio::test]
async fn the_lifetime_is_the_caller_s_choice() {
    for (caching, expected) in
        [(Caching::Off, (false, false)), (Caching::FiveMinutes, (true, false)), (Caching::OneHour, (false, true))]
    {
        let server = Server::start(say("Done"));
        let model = Anthropic::new(options(&server).caching(caching)).unwrap();
        let tokens = model.call(opening("Work. ", ""), &Unobserved).await.unwrap().usage.tokens;
        assert_eq!((tokens.cache_write_5m > 0, tokens.cache_write_1h > 0), expected);
    }
}

#[tokio::test]
async fn a_caller_s_own_markers_do_not_add_up() {
    let marked = json!({"type": "text", "text": "Mine", "cache_control": {"type": "ephemeral"}});
    let message = Message::new(Role::User, vec![serde_json::from_value(marked).unwrap(); 6]);
    let server = Server::start(say("Done"));
    provider(&server).call(opening("Work. ", "").followed_by(message), &Unobserved).await.unwrap();
    assert_eq!(server.request(0).json().to_string().matches("cache_control").count(), 2);
}

#[tokio::test]
async fn a_conversation_stays_on_the_connection_that_was_warmed_up() {
    let server = Server::builder().tls().start(Script::always(say("Done")));
    let client = Client::builder().ca_file(server.ca_file()).build().unwrap();
    let options = Options::new(client, Arc::default()).base_url(server.url()).credential(Credential::api_key(KEY));
    let model = Anthropic::new(options).unwrap();
    model.warm_up().await;
    for _ in 0..3 {
        model.call(hello("opus"), &Unobserved).await.unwrap();
    }
    assert_eq!((server.connection_count(), server.request_count(), server.other_requests().len()), (1, 3, 0));
}
