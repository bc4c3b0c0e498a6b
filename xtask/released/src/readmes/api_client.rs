use std::sync::Arc;

use agent_api_client::{Anthropic, Credential, Fallback, FallbackModels, Options, Retry};
use agent_core::{Catalog, Message, Model, ModelEvent, Request};
use agent_testkit::{Script, Server, error, say};
use agent_transport::Client;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A stand-in for the API, on which Opus is overloaded. Leave out `base_url` for the real one.
    let overloaded = Script::always(error(529, "Overloaded").header("retry-after-ms", 1));
    let server =
        Server::start(Script::always(say("Hello.")).when(|request| request.model().contains("opus"), overloaded));

    let catalog = Arc::new(Catalog::default());
    let options = Options::new(Client::new(), catalog.clone()).credential(Credential::api_key("key"));
    let provider = Anthropic::new(options.base_url(server.url()))?;
    let fallbacks = FallbackModels::new(catalog, ["sonnet"]);
    let model = Fallback::new(Retry::new(provider).fallbacks(fallbacks.clone()), fallbacks);

    // Optional: connects in the background while the prompt is put together.
    model.warm_up().await;

    let request = Request::new("opus", Arc::default(), vec![Message::user("Say hello.")]);
    let observer = |event: ModelEvent| match event {
        ModelEvent::Retrying(retry) => eprintln!("retry {}: {}", retry.attempt, retry.error),
        ModelEvent::FellBack(moved) => eprintln!("{} gives way to {}", moved.from, moved.to),
        _ => {}
    };
    let reply = model.call(request, &observer).await?;

    assert_eq!(reply.message.text(), "Hello.");
    assert_eq!(reply.model, "claude-sonnet-5-6");
    assert_eq!(server.request_count(), 4);
    Ok(())
}
