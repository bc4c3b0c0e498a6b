use std::sync::{Arc, Mutex};

use agent_api_client::{Anthropic, ConfigError, Credential, OpenAi, Options};
use agent_core::{
    Block, Message, Model, ModelError, ModelEvent, Prefix, Reply, Request, Role, ToolResult, ToolSpec, Unobserved,
    model::SystemPrompt,
};
use agent_testkit::{Answer, Server};
use agent_transport::Client;
use serde_json::{Value, json};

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

pub(crate) fn openai(server: &Server, api: fn(Options) -> Result<OpenAi, ConfigError>) -> OpenAi {
    api(options(server).credential(Credential::bearer(KEY))).unwrap()
}

/// A request with one tool, and a system prompt that is long enough to be cached.
pub(crate) fn task(model: &str) -> Request {
    let tool = ToolSpec::new("Read", "Reads.", json!({"type": "object", "properties": {"paths": {"type": "array"}}}));
    let prefix = Prefix::new(SystemPrompt::new("Work. ".repeat(999)), vec![tool]);
    Request::new(model, Arc::new(prefix), vec![Message::user("Begin")])
}

/// The request after this reply, with a result for each call. The reply passes through JSON, as in a resumed session.
pub(crate) fn answered(request: Request, reply: &Reply) -> Request {
    let result = |id: &str| Block::ToolResult(ToolResult::new(id, vec![Block::text("ok")], false));
    let results = Message::new(Role::User, reply.message.tool_uses().map(|call| result(&call.id)).collect());
    request.followed_by(serde_json::from_value(json!(reply.message)).unwrap()).followed_by(results)
}

/// Asks the model, and gives the request that follows its reply.
pub(crate) async fn round(model: &impl Model, request: Request) -> Request {
    let reply = model.call(request.clone(), &Unobserved).await.unwrap();
    answered(request, &reply)
}

/// The request as it is after a compaction.
pub(crate) fn without_thinking(request: &Request) -> Request {
    let messages = request.messages.iter().map(|message| message.retaining(|block| !block.is_thinking()));
    Request::new(&request.model, request.prefix.clone(), messages.collect())
}

/// The newest request's body as it was sent.
pub(crate) fn last_body(server: &Server) -> Value {
    serde_json::from_slice(server.last_request().bytes()).unwrap()
}

pub(crate) fn notices(events: &[ModelEvent]) -> Vec<&str> {
    events.iter().filter_map(|event| if let ModelEvent::Notice(text) = event { Some(&**text) } else { None }).collect()
}
