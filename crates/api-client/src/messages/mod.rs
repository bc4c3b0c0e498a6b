//! Requests of the Messages API, which Anthropic and the three clouds take.

mod parameters;
mod prompt;

use agent_core::{ModelError, Observer, Reply, Request};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    endpoint::{Endpoint, WireRequest},
    resolved_model::ResolvedModel,
    stream::ReplyFormat,
};

const API_VERSION: &str = "2023-06-01";

/// A request fitted to one model, lacking only the fields in which providers differ.
pub(crate) struct MessagesRequest<'a> {
    endpoint: &'a Endpoint,
    request: &'a Request,
    parameters: Value,
    pub(crate) betas: Vec<&'a str>,
}

impl<'a> MessagesRequest<'a> {
    pub(crate) fn new(endpoint: &'a Endpoint, request: &'a Request, model: &ResolvedModel) -> Self {
        let (parameters, needed) = parameters::fit(request, &model.facts);
        let mut betas = Vec::new();
        for beta in endpoint.betas.iter().map(String::as_str).chain(needed) {
            if !betas.contains(&beta) {
                betas.push(beta);
            }
        }
        Self { endpoint, request, parameters, betas }
    }

    /// The body: the provider's `fields`, the parameters, then the prompt.
    pub(crate) fn body(&self, fields: &Value) -> Bytes {
        let (fields, parameters) = (fields.to_string(), self.parameters.to_string());
        let mut body = format!("{{{},{}", without_brackets(&fields), without_brackets(&parameters));
        prompt::write(&mut body, self.request, self.endpoint.caching);
        body.push('}');
        body.into()
    }

    /// The HTTP request, with the betas in a header.
    pub(crate) fn to_wire(&self, path: String, fields: &Value) -> WireRequest {
        let mut headers = vec![("anthropic-version", API_VERSION.to_owned())];
        if !self.betas.is_empty() {
            headers.push(("anthropic-beta", self.betas.join(",")));
        }
        WireRequest { path, headers, body: self.body(fields) }
    }
}

/// Calls an endpoint that takes the API exactly as Anthropic does.
pub(crate) async fn call(
    endpoint: &Endpoint,
    provider: &str,
    request: &Request,
    observer: &dyn Observer,
) -> Result<Reply, ModelError> {
    let model = ResolvedModel::new(&endpoint.catalog, provider, &request.model);
    let fields = json!({"model": model.wire_id, "stream": true});
    let wire = MessagesRequest::new(endpoint, request, &model).to_wire("/v1/messages".to_owned(), &fields);
    endpoint.exchange(wire, ReplyFormat::new(request, &model), observer).await
}

/// The members of a compact JSON array or object, without its brackets.
fn without_brackets(json: &str) -> &str {
    &json[1..json.len() - 1]
}
