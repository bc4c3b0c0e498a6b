//! The API client alone: a reply is streamed through an outage, with retry and fallback.
//!
//! A scripted server stands in for the API. For the real one, leave out `base_url` and give a real key.

use std::{error::Error, sync::Arc};

use agent_api_client::{
    Anthropic, Credential, Fallback, FallbackModels, Options, Retry,
    agent_core::{Catalog, Message, Model, ModelEvent, Request},
    agent_transport::Client,
};
use agent_core::FallbackNotice;
use agent_testkit::{Script, Server, error, say};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let overloaded = Script::always(error(529, "Overloaded").header("retry-after-ms", 1));
    let api = Server::start(Script::always(say("Hello.")).when(|request| request.model().contains("opus"), overloaded));

    let catalog = Arc::new(Catalog::default());
    let options = Options::new(Client::new(), catalog.clone()).credential(Credential::api_key("key"));
    let provider = Anthropic::new(options.base_url(api.url()))?;
    let fallbacks = FallbackModels::new(catalog, ["sonnet"]);
    let model = Fallback::new(Retry::new(provider).fallbacks(fallbacks.clone()), fallbacks);

    let mut request = Request::new("opus", Arc::default(), vec![Message::user("Say hello.")]);
    request.partial_events = true;
    let show = |event| match event {
        ModelEvent::Retrying(retry) => println!("[retry {}: {}]", retry.attempt, retry.error),
        ModelEvent::FellBack(FallbackNotice { from, to, .. }) => println!("[{from} gives way to {to}]"),
        ModelEvent::Partial(event) => print!("{}", event["delta"]["text"].as_str().unwrap_or_default()),
        _ => {}
    };
    let reply = model.call(request, &show).await?;
    println!("\n[{} wrote {} tokens]", reply.model, reply.usage.tokens.output);

    assert_eq!(reply.message.text(), "Hello.");
    assert!(reply.model.contains("sonnet"));
    Ok(())
}
