use std::sync::{Arc, Mutex};

use agent_api_client::{Anthropic, Credential, Options};
use agent_core::{Message, Model, ModelError, ModelEvent, Reply, Request, Unobserved};
use agent_testkit::{Answer, Server};
use agent_transport::Client;

pub(crate) const KEY: &str = "sk-ant-dummy-0123456789";

pub(crate) fn options(server: &Server) -> Options {
    Options::new(Client::new(), Arc::default()).base_url(server.url()).credential(Credential::api_key(KEY))
}

pub(crate) fn provider(server: &Server) -> Anthropic {
    Anthropic::new(options(server)).unwrap()
}

pub(crate) fn hello(model: &str) -> Request {
    Request::new(model, Arc::default(), vec![Message::user("Hello")])
}

/// What one attempt makes of this answer.
pub(crate) async fn outcome(answer: Answer) -> Result<Reply, ModelError> {
    let server = Server::start(answer);
    let outcome = provider(&server).call(hello("opus"), &Unobserved).await;
    server.assert_none_rejected();
    outcome
}

pub(crate) async fn observed(model: &impl Model, request: Request) -> (Result<Reply, ModelError>, Vec<ModelEvent>) {
    let events = Mutex::new(Vec::new());
    let outcome = model.call(request, &|event| events.lock().unwrap().push(event)).await;
    (outcome, events.into_inner().unwrap())
}
