mod cache;
mod download;
mod page;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::{
    Access, PartError, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency, names},
};
use agent_transport::Client;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use self::{cache::Cache, page::Page};
use crate::typed::{TypedTool, impl_tool};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_URL_BYTES: usize = 4_000;

const DESCRIPTION: &str = "Fetches a URL with GET and returns its text, HTML as Markdown: up to 28 KB, then a note on \
    how to go on. Sends no credentials and runs no scripts. A redirect to another host is reported, not followed.";

type HostFilter = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// Fetches a page as text. It connects only to public addresses, except for [`private_hosts`](Self::private_hosts).
///
/// A fetch has 60 s, 5 MiB and 10 redirects on the same host. Pages are kept for 15 minutes.
#[derive(derive_more::Debug)]
#[debug("WebFetch")]
pub struct WebFetch {
    spec: OnceLock<ToolSpec>,
    /// The two clients share no connections, so one made without the address guard never serves a guarded request.
    unguarded: Client,
    guarded: Client,
    may_be_private: HostFilter,
    cache: Cache,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Input {
    url: String,
    /// Bytes to skip
    offset: Option<usize>,
}

impl WebFetch {
    /// Creates the tool with this client's proxies and trusted roots.
    pub fn new(client: &Client) -> Self {
        Self {
            spec: OnceLock::new(),
            unguarded: client.clone(),
            guarded: client.with_address_guard(agent_transport::is_public),
            may_be_private: Box::new(|_| false),
            cache: Cache::default(),
        }
    }

    /// Lets the hosts that `allows` accepts be at any address: loopback, private and link-local ones too.
    #[must_use]
    pub fn private_hosts(self, allows: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { may_be_private: Box::new(allows), ..self }
    }
}

impl_tool!(WebFetch);

#[async_trait]
impl TypedTool for WebFetch {
    type Input = Input;

    const UNLISTED_ARGUMENTS: &[&str] = &["prompt"];

    fn describe(&self, schema: Value) -> ToolSpec {
        ToolSpec::new(names::WEB_FETCH, DESCRIPTION, schema)
    }

    // Not read-only: the server sees the request, so it must wait until its reply is in the journal.
    fn effects(&self, input: Input, _: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Fetch(host_of(&parse_url(&input.url)?).to_owned()), Concurrency::Shared))
    }

    async fn call(&self, input: Input, _: &ToolUse, _: &ToolContext) -> Result<ToolOutput, PartError> {
        let url = parse_url(&input.url)?;
        let allows_private = (self.may_be_private)(host_of(&url));
        let page = match self.cache.get(&url, allows_private) {
            Some(page) => page,
            None => {
                let client = if allows_private { &self.unguarded } else { &self.guarded };
                let loading = async { Page::of(download::get(client, url.clone()).await?).await };
                let late = |_| format!("Fetching {url} did not finish in {} s.", TIME_LIMIT.as_secs());
                let page = Arc::new(tokio::time::timeout(TIME_LIMIT, loading).await.map_err(late)??);
                self.cache.put(url, allows_private, page.clone());
                page
            }
        };
        Ok(page.show(input.offset.unwrap_or(0))?)
    }
}

/// Parses and normalises a URL, so that permission rules, the address guard and the request all see the same one.
fn parse_url(text: &str) -> Result<Url, String> {
    if text.len() > MAX_URL_BYTES {
        return Err(format!("The URL is longer than the limit of {MAX_URL_BYTES} bytes."));
    }
    let mut url = Url::parse(text).map_err(|error| format!("Invalid URL: {error}. Give a whole https:// URL."))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("Only http:// and https:// URLs can be fetched.".to_owned());
    }
    if has_credentials(&url) {
        return Err("WebFetch sends no credentials. Take the user name and password out of the URL.".to_owned());
    }
    url.set_fragment(None);
    Ok(url)
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}
