//! A binary of its own, because `tracing` caches for the whole process whether a span has a subscriber.

use agent_core::{Block, Model, ModelError, Observer, Reply, Request, async_trait};
use agent_query_loop::QueryEngine;
use tracing_subscriber::{Registry, registry::LookupSpan};

/// Answers with the names of the spans in which it is called.
struct SpanNames;

#[async_trait]
impl Model for SpanNames {
    async fn call(&self, request: Request, _: &dyn Observer) -> Result<Reply, ModelError> {
        let names = tracing::Span::current().with_subscriber(|(id, dispatch)| {
            let span = dispatch.downcast_ref::<Registry>().unwrap().span(id).unwrap();
            span.scope().from_root().map(|span| span.name()).collect::<Vec<_>>().join(":")
        });
        Ok(Reply::new(request.model, vec![Block::text(names.unwrap())]))
    }
}

#[tokio::test]
async fn the_model_is_called_inside_the_spans_of_the_turn() {
    tracing::subscriber::set_global_default(Registry::default()).unwrap();
    assert_eq!(QueryEngine::builder(SpanNames, ".").build().ask("go").await.text, "turn:model_call");
}
