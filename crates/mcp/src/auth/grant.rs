//! The token requests: client credentials, a JWT bearer grant, and the token exchange that may come before that.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Uri};

use super::{OAuthClient, client::IdentityProvider, discovery::Issuer, exchange};
use crate::{builder::ServerContext, error::Failure};

type Form = Vec<(&'static str, String)>;

/// `asked` holds the scopes of the server's challenges, which count unless the entry lists its own.
pub(super) async fn access_token(
    client: &OAuthClient,
    issuer: &Issuer,
    asked: &[String],
    context: &ServerContext,
) -> Result<String, Failure> {
    let scopes = [&client.scopes, asked, &issuer.scopes].into_iter().find(|scopes| !scopes.is_empty());
    let mut form = vec![("resource", issuer.resource.clone())];
    form.extend(scopes.map(|scopes| ("scope", scopes.join(" "))));
    let assertion = match &client.identity_provider {
        Some(provider) => Some(exchange_id_token(provider, issuer, form.clone(), context).await?),
        None => client.assertion.clone(),
    };
    match assertion {
        Some(jwt) => form.extend([("grant_type", urn("grant-type:jwt-bearer")), ("assertion", jwt)]),
        None => form.push(("grant_type", "client_credentials".to_owned())),
    }
    let id = client.id.as_deref().unwrap_or_default();
    match (&client.key, &client.secret) {
        (Some(key), _) => form.extend([
            ("client_assertion_type", urn("client-assertion-type:jwt-bearer")),
            ("client_assertion", key.client_assertion(id, &issuer.id)?),
        ]),
        (None, Some(secret)) if issuer.takes_secret_in_form => form.push(("client_secret", secret.clone())),
        (None, Some(secret)) => return request_token(&issuer.token_url, form, Some((id, secret)), context).await,
        (None, None) => {}
    }
    form.extend(client.id.clone().map(|id| ("client_id", id)));
    request_token(&issuer.token_url, form, None, context).await
}

async fn exchange_id_token(
    provider: &IdentityProvider,
    issuer: &Issuer,
    mut form: Form,
    context: &ServerContext,
) -> Result<String, Failure> {
    form.extend([
        ("grant_type", urn("grant-type:token-exchange")),
        ("requested_token_type", urn("token-type:id-jag")),
        ("subject_token_type", urn("token-type:id_token")),
        ("subject_token", provider.id_token.clone()),
        ("audience", issuer.id.clone()),
        ("client_id", provider.client_id.clone()),
    ]);
    form.extend(provider.client_secret.clone().map(|secret| ("client_secret", secret)));
    request_token(&provider.token_url, form, None, context).await
}

async fn request_token(
    url: &Uri,
    form: Form,
    basic: Option<(&str, &str)>,
    context: &ServerContext,
) -> Result<String, Failure> {
    let mut request = Request::post(url).header("content-type", "application/x-www-form-urlencoded");
    if let Some((id, secret)) = basic {
        let [id, secret] = [id, secret].map(|part| String::from_iter(form_urlencoded::byte_serialize(part.as_bytes())));
        request =
            request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}"))));
    }
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let (status, answer) = exchange(request, body, context).await?;
    let Some(token) = answer["access_token"].as_str().filter(|_| status.is_success()) else {
        let why: Vec<_> = ["error", "error_description"].iter().filter_map(|key| answer[key].as_str()).collect();
        let host = url.host().unwrap_or_default();
        return Err(Failure::needs_auth(format!("{host} gave no token: HTTP {status} {}", why.join(": ")).trim_end()));
    };
    context.secrets.add("mcp_token", token);
    Ok(token.to_owned())
}

fn urn(name: &str) -> String {
    format!("urn:ietf:params:oauth:{name}")
}
