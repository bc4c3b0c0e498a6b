mod address;
mod cache;
mod download;
mod page;

use std::{fmt, sync::Arc, time::Duration};

use agent_core::{
    Access, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse,
    tool::{CallEffects, Concurrency},
};
use agent_transport::Client;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use self::{cache::Cache, page::Page};
use crate::input;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_URL_BYTES: usize = 4_000;

const DESCRIPTION: &str = "Fetches a URL with GET and returns its text, HTML as Markdown: up to 28 KB, then a note on \
    how to go on. Sends no credentials and runs no scripts. A redirect to another host is reported, not followed.";

type HostTest = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// Fetches a page as text. It connects to public addresses only, unless [`private_hosts`](Self::private_hosts) says more.
///
/// A fetch has 60 s, 5 MiB and 10 redirects on the same host. Pages are kept for 15 minutes.
pub struct WebFetch {
    spec: ToolSpec,
    /// The two share no connection, so one that was made without the guard cannot serve a guarded request.
    unguarded: Client,
    guarded: Client,
    may_be_private: HostTest,
    cache: Cache,
}

#[derive(Deserialize)]
struct Input {
    url: String,
    offset: Option<usize>,
}

impl WebFetch {
    /// Uses this client's proxies and trusted roots.
    pub fn new(client: &Client) -> Self {
        let schema = json!({
            "type": "object",
            "properties": {"url": {"type": "string"}, "offset": {"type": "integer", "description": "Bytes to skip"}},
            "required": ["url"],
        });
        Self {
            spec: ToolSpec::new("WebFetch", DESCRIPTION, schema),
            unguarded: client.clone(),
            guarded: client.with_address_guard(address::is_public),
            may_be_private: Box::new(|_| false),
            cache: Cache::default(),
        }
    }

    /// Lets the hosts that `allows` accepts be at any address: loopback, private and link-local ones too.
    #[must_use]
    pub fn private_hosts(mut self, allows: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.may_be_private = Box::new(allows);
        self
    }

    async fn fetch(&self, input: &Value) -> Result<ToolOutput, String> {
        let (url, offset) = read(input)?;
        let is_named = (self.may_be_private)(host_of(&url));
        let page = match self.cache.get(&url, is_named) {
            Some(page) => page,
            None => {
                let client = if is_named { &self.unguarded } else { &self.guarded };
                let loading = async { Page::of(download::get(client, url.clone()).await?).await };
                let late = |_| format!("Fetching {url} did not finish in {} s.", TIME_LIMIT.as_secs());
                let page = Arc::new(tokio::time::timeout(TIME_LIMIT, loading).await.map_err(late)??);
                self.cache.put(url, is_named, page.clone());
                page
            }
        };
        page.show(offset)
    }
}

/// Rules, the guard and the request all get the URL in this one spelling.
fn read(value: &Value) -> Result<(Url, usize), String> {
    let input: Input = input::parse(value)?;
    if input.url.len() > MAX_URL_BYTES {
        return Err(format!("The URL is longer than the limit of {MAX_URL_BYTES} bytes."));
    }
    let mut url =
        Url::parse(&input.url).map_err(|error| format!("Invalid URL: {error}. Give a whole https:// URL."))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("Only http:// and https:// URLs can be fetched.".to_owned());
    }
    if has_credentials(&url) {
        return Err("WebFetch sends no credentials. Take the user name and password out of the URL.".to_owned());
    }
    url.set_fragment(None);
    Ok((url, input.offset.unwrap_or(0)))
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

#[async_trait]
impl Tool for WebFetch {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&["prompt"])
    }

    // Not read-only: a request shows at the other end, so it must wait until its reply is on record.
    fn inspect(&self, input: &Value, _context: &ToolContext) -> Result<CallEffects, PartError> {
        let (url, _) = read(input)?;
        Ok(CallEffects::new(Access::Fetch(host_of(&url).to_owned()), Concurrency::Shared))
    }

    async fn run(&self, call: &ToolUse, _context: &ToolContext) -> ToolOutput {
        self.fetch(&call.input).await.unwrap_or_else(ToolOutput::error)
    }
}

impl fmt::Debug for WebFetch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("WebFetch").finish_non_exhaustive()
    }
}
