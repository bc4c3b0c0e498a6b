use agent_core::EventKind;
use agent_query_loop::QueryEngine;
use agent_testkit::{ScriptedModel, say};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let model = ScriptedModel::new([say("Hello."), say("Goodbye.")]);
    let mut engine = QueryEngine::builder(model, ".").build();

    let mut turn = engine.submit("Greet me.");
    while let Some(event) = turn.next_event().await {
        if let EventKind::Reply(reply) = event.kind {
            assert_eq!(reply.message.text(), "Hello.");
        }
    }
    drop(turn);

    let result = engine.ask("Now leave.").await;
    assert!(result.is_success());
    assert_eq!(result.text, "Goodbye.");
}
