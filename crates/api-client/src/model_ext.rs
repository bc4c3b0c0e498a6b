use agent_core::{Message, Model, ModelError, ModelEvent, Reply, Request};
use async_trait::async_trait;

/// Shortcuts that every [`Model`] has.
#[async_trait]
pub trait ModelExt: Model {
    /// Sends one prompt to the named model, and calls `on_text` with each piece of the reply's text as it arrives.
    ///
    /// After a retry or a fallback the text starts again. To learn when, or to send tools, a system prompt or a
    /// conversation, use [`Model::call`].
    async fn stream_text(
        &self,
        model: &str,
        prompt: &str,
        on_text: impl for<'a> Fn(&'a str) + Send + Sync,
    ) -> Result<Reply, ModelError> {
        let mut request = Request::new(model, Default::default(), vec![Message::user(prompt)]);
        request.partial_events = true;
        let observer = |event| {
            let ModelEvent::Partial(event) = event else { return };
            // A server that does not stream puts all of a block's text in its start event.
            let text = event["delta"]["text"].as_str().or(event["content_block"]["text"].as_str());
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                on_text(text);
            }
        };
        self.call(request, &observer).await
    }
}

impl<M: Model + ?Sized> ModelExt for M {}
