//! Finds a server's authorization server, by RFC 9728 and RFC 8414.

use http::{Request, Uri};
use serde_json::Value;

use super::{Challenge, OAuthClient, exchange};
use crate::{builder::ServerContext, config::web_address, error::Failure};

/// Where and for what a token is asked.
pub(super) struct Issuer {
    pub id: String,
    pub token_url: Uri,
    /// Whether it takes a client's secret in the form, and not in a header.
    pub takes_secret_in_form: bool,
    /// The MCP server's identifier.
    pub resource: String,
    /// The scopes that the MCP server lists.
    pub scopes: Vec<String>,
}

pub(super) async fn discover(
    client: &OAuthClient,
    server: &Uri,
    challenge: &Challenge,
    context: &ServerContext,
) -> Result<Issuer, Failure> {
    let named = challenge.parameter("resource_metadata").and_then(web_address);
    let named = named.filter(|url| origin(url) == origin(server)).map(|url| url.to_string());
    let well_known = format!("{}/.well-known/oauth-protected-resource", origin(server));
    let places = named.into_iter().chain([format!("{well_known}{}", path(server)), well_known]);
    let protected = first_document(places, "resource", context).await?.unwrap_or_default();
    let resource = resource(&protected, server)?;

    let issuer = trusted_issuer(client, &protected, server)?;
    let places = client.metadata_url.as_ref().map_or_else(|| metadata_places(&issuer), |url| vec![url.to_string()]);
    let metadata = first_document(places, "token_endpoint", context).await?;
    let problem = |what: &str| Failure::needs_auth(format!("the authorization server {} {what}", plain(&issuer)));
    let metadata = metadata.ok_or_else(|| problem("publishes no metadata"))?;
    let id = metadata["issuer"].as_str().unwrap_or_default();
    let is_named_by_metadata = client.issuer.is_none() && client.metadata_url.is_some();
    if !is_named_by_metadata && web_address(id).is_none_or(|id| plain(&id) != plain(&issuer)) {
        return Err(problem(&format!("calls itself {id:?}")));
    }
    let token_url = metadata["token_endpoint"].as_str().and_then(web_address);
    let token_url = token_url.filter(|url| is_https(url) || !is_https(&issuer));
    let methods = strings(&metadata["token_endpoint_auth_methods_supported"]);
    let takes = |method: &str| methods.iter().any(|listed| listed == method);
    Ok(Issuer {
        id: id.to_owned(),
        token_url: token_url.ok_or_else(|| problem("has no https:// address for tokens"))?,
        takes_secret_in_form: takes("client_secret_post") && !takes("client_secret_basic"),
        resource,
        scopes: strings(&protected["scopes_supported"]),
    })
}

/// A server that could name any resource could get, and then use, a token for another.
fn resource(protected: &Value, server: &Uri) -> Result<String, Failure> {
    let Some(named) = protected["resource"].as_str() else { return Ok(plain(server)) };
    let covers = |resource: Uri| format!("{}/", plain(server)).starts_with(&format!("{}/", plain(&resource)));
    if web_address(named).is_some_and(covers) {
        return Ok(named.to_owned());
    }
    Err(Failure::needs_auth(format!("it asks for a token for another resource, {named}")))
}

/// The client's secret goes only to an issuer that the entry names, or to one on the server's own host.
fn trusted_issuer(client: &OAuthClient, protected: &Value, server: &Uri) -> Result<Uri, Failure> {
    if let Some(configured) = client.issuer.as_ref().or(client.metadata_url.as_ref()) {
        return Ok(configured.clone());
    }
    let named = protected["authorization_servers"][0].as_str().map_or_else(|| origin(server), str::to_owned);
    let is_own = |issuer: &Uri| issuer.host() == server.host() && (is_https(issuer) || !is_https(server));
    web_address(&named).filter(is_own).ok_or_else(|| {
        Failure::needs_auth(format!(
            "it names the authorization server {named}; if that is right, set it as `oauth.issuer`"
        ))
    })
}

fn metadata_places(issuer: &Uri) -> Vec<String> {
    let (origin, path) = (origin(issuer), path(issuer));
    vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ]
}

/// The first document at these addresses that has this key.
async fn first_document(
    places: impl IntoIterator<Item = String>,
    key: &str,
    context: &ServerContext,
) -> Result<Option<Value>, Failure> {
    for place in places {
        let (status, document) = exchange(Request::get(place), String::new(), context).await?;
        if status.is_success() && document[key].is_string() {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

fn origin(url: &Uri) -> String {
    let port = url.port_u16().filter(|port| *port != if is_https(url) { 443 } else { 80 });
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", url.scheme_str().unwrap_or_default(), url.host().unwrap_or_default()).to_ascii_lowercase()
}

fn path(url: &Uri) -> &str {
    url.path().trim_end_matches('/')
}

/// The address without its user, query and final slash.
fn plain(url: &Uri) -> String {
    origin(url) + path(url)
}
