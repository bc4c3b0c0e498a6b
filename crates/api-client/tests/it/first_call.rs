use std::sync::Mutex;

use agent_api_client::{Anthropic, ModelExt};
use agent_testkit::{Server, raw, think};
use serde_json::json;

use crate::support::provider;

#[test]
fn a_key_is_all_that_the_api_needs() {
    assert_eq!(Anthropic::with_key("key").base_url(), "https://api.anthropic.com");
}

#[tokio::test]
async fn only_the_text_is_streamed_even_from_a_server_that_sends_it_whole() {
    let content = json!([{"type": "text", "text": "Hello there."}]);
    let whole = json!({"role": "assistant", "content": content, "stop_reason": "end_turn"});
    for answer in [think("Hm.").say("Hello there."), raw(200, "application/json", whole.to_string())] {
        let (server, streamed) = (Server::start(answer), Mutex::new(String::new()));
        let api = provider(&server);
        let reply = api.stream_text("opus", "Hi", |text| streamed.lock().unwrap().push_str(text)).await.unwrap();
        assert_eq!([streamed.into_inner().unwrap(), reply.message.text()], ["Hello there."; 2]);
        assert_eq!(server.request(0).last_user_text(), "Hi");
    }
}
