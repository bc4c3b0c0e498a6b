use agent_core::*;
use agent_cost_tracker::{Budget, Ledger, Metered};
use std::sync::Arc;

struct Talkative;

#[async_trait]
impl Model for Talkative {
    async fn call(&self, request: Request, _: &dyn Observer) -> Result<Reply, ModelError> {
        let mut reply = Reply::new(request.model, vec![Block::text("Well...")]);
        reply.usage = Tokens::new(5, request.max_tokens).into();
        Ok(reply)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let limit = Money::from_dollars(0.10).unwrap();
    let ledger = Ledger::default();
    let model = Metered::new(Talkative, Arc::new(Catalog::default()), ledger.clone()).budget(Budget::new(limit));

    let request = Request::new("claude-opus-5-6", Arc::default(), vec![Message::user("Hello")]);
    let reply = model.call(request, &Unobserved).await.unwrap();
    assert!(reply.limited_by_budget);
    assert!(ledger.report().total().unwrap() <= limit);
}
