//! The credentials of an HTTP server: fixed headers, those of a helper, and OAuth tokens that need no browser.

mod challenge;
mod client;
mod discovery;
mod grant;
mod helper;
mod jwt;

use std::sync::Arc;

use agent_transport::Timeouts;
pub(crate) use challenge::Challenge;
pub(crate) use client::OAuthClient;
pub(crate) use helper::HeadersHelper;
use http::{HeaderMap, Request, StatusCode};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{
    builder::ServerContext,
    config::{Remote, header},
    error::{Failure, FailureKind, is_transient},
};

const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub(crate) struct Credentials {
    server: String,
    pub remote: Remote,
    pub context: Arc<ServerContext>,
    /// Held while it is renewed, so that requests that fail together share one renewal.
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    headers: Option<Arc<HeaderMap>>,
    /// The scopes that the server has asked for so far.
    scopes: Vec<String>,
}

impl Credentials {
    pub(crate) fn new(server: &str, remote: &Remote, context: &Arc<ServerContext>) -> Self {
        Self { server: server.to_owned(), remote: remote.clone(), context: context.clone(), current: Mutex::default() }
    }

    pub(crate) async fn headers(&self) -> Result<Arc<HeaderMap>, Failure> {
        let mut current = self.current.lock().await;
        match &current.headers {
            Some(headers) => Ok(headers.clone()),
            None => Ok(current.headers.insert(Arc::new(self.configured_headers().await?)).clone()),
        }
    }

    /// The headers to try in place of those that the server refused, if there can be any.
    pub(crate) async fn renew(
        &self,
        refused: &Arc<HeaderMap>,
        challenge: &Challenge,
    ) -> Result<Option<Arc<HeaderMap>>, Failure> {
        let mut current = self.current.lock().await;
        if let Some(newer) = current.headers.as_ref().filter(|headers| !Arc::ptr_eq(headers, refused)) {
            return Ok(Some(newer.clone()));
        }
        if self.remote.helper.is_none() && self.remote.oauth.is_none() {
            return Ok(None);
        }
        let mut headers = self.configured_headers().await?;
        if let Some(client) = &self.remote.oauth {
            let asked = challenge.parameter("scope").unwrap_or_default().split_whitespace();
            let new: Vec<_> = asked.map(str::to_owned).filter(|scope| !current.scopes.contains(scope)).collect();
            current.scopes.extend(new);
            let issuer = discovery::discover(client, &self.remote.url, challenge, &self.context).await?;
            let token = grant::access_token(client, &issuer, &current.scopes, &self.context).await?;
            headers.extend([header("authorization", &format!("Bearer {token}")).map_err(Failure::needs_auth)?]);
        }
        Ok(Some(current.headers.insert(Arc::new(headers)).clone()))
    }

    /// Why the server's refusal is final, and what the user can do.
    pub(crate) fn refusal(&self, status: StatusCode, challenge: &Challenge, body: &str) -> Failure {
        let details = challenge.details().unwrap_or_else(|| body.to_owned());
        let details = if details.is_empty() { details } else { format!(" ({details})") };
        let has_none = self.remote.headers.is_empty() && self.remote.helper.is_none() && self.remote.oauth.is_none();
        let advice =
            if has_none { "; give it credentials in its entry's `headers`, `headersHelper` or `oauth`" } else { "" };
        Failure::needs_auth(format!("it answered HTTP {status}{details}{advice}"))
    }

    async fn configured_headers(&self) -> Result<HeaderMap, Failure> {
        let mut headers = self.remote.headers.clone();
        if let Some(helper) = &self.remote.helper {
            headers.extend(helper.run(&self.server, &self.remote.url, &self.context).await?);
        }
        Ok(headers)
    }
}

/// The status and JSON body of an answer in the OAuth flow; null if the body is not JSON. No redirect is followed.
async fn exchange(
    request: http::request::Builder,
    body: String,
    context: &ServerContext,
) -> Result<(StatusCode, Value), Failure> {
    let request: Request<_> = request.header("accept", "application/json").body(body.into()).map_err(Failure::other)?;
    let host = request.uri().host().unwrap_or_default().to_owned();
    let (head, body) = context.client.send(request, Timeouts::silence(context.start_timeout)).await?.into_parts();
    if is_transient(head.status) {
        return Err(Failure::new(FailureKind::Transient, format!("signing in, {host} answered HTTP {}", head.status)));
    }
    Ok((head.status, serde_json::from_slice(&body.collect(MAX_DOCUMENT_BYTES).await?).unwrap_or_default()))
}
