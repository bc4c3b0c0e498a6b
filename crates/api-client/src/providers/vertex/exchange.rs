//! Google's token exchanges. Its library cannot be given an HTTP client, and so would know neither our proxy nor our
//! roots; it is left with what needs no request, and with the rare kinds of federation.

use std::{io, path::Path, time::Duration};

use agent_core::{ModelError, ModelErrorKind};
use agent_transport::{Client, Timeouts};
use bytes::Bytes;
use http::{
    Request,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::library;
use crate::{
    failure,
    json::{self, filled},
    options::trim,
    refresh::issuer,
};

pub(super) const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_FILE_BYTES: u64 = 1 << 20;
const WAIT: Duration = Duration::from_secs(30);
const METADATA_CONNECT_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Token {
    pub(super) secret: SecretString,
    pub(super) lifetime: Duration,
    /// The project that is billed for a user's requests.
    pub(super) quota_project: Option<String>,
}

pub(super) async fn for_file(client: &Client, path: &Path) -> Result<Token, ModelError> {
    let file: Value = serde_json::from_str(&read(path).await.map_err(unusable)?).map_err(unusable)?;
    let token = if file["type"] == "impersonated_service_account" {
        impersonate(client, &file, &from_source(client, &file["source_credentials"]).await?).await?
    } else {
        from_source(client, &file).await?
    };
    Ok(Token { quota_project: filled(&file["quota_project_id"]).map(str::to_owned), ..token })
}

pub(super) async fn from_metadata_server(client: &Client, host: &str) -> Result<Token, ModelError> {
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let request = Request::get(url).header("metadata-flavor", "Google").body(Bytes::new());
    oauth_token(&ask(client, request, &[], METADATA_CONNECT_WAIT).await?)
}

async fn from_source(client: &Client, file: &Value) -> Result<Token, ModelError> {
    let source = &file["credential_source"];
    let rare =
        [&source["environment_id"], &source["executable"], &file["client_id"], &file["workforce_pool_user_project"]];
    match file["type"].as_str() {
        Some("authorized_user") => refresh_user(client, file).await,
        Some("external_account") if rare.iter().all(|field| field.is_null()) => federate(client, file).await,
        _ => library::token(file).await,
    }
}

async fn refresh_user(client: &Client, file: &Value) -> Result<Token, ModelError> {
    let url = filled(&file["token_uri"]).unwrap_or("https://oauth2.googleapis.com/token");
    let (secret, refresh_token) = (field(file, "client_secret")?, field(file, "refresh_token")?);
    let form = [
        ("grant_type", "refresh_token"),
        ("client_id", field(file, "client_id")?),
        ("client_secret", secret),
        ("refresh_token", refresh_token),
    ];
    post_form(client, url, &form, &[secret, refresh_token]).await
}

/// Trades the token of another identity provider, such as a CI system, for one of Google's.
async fn federate(client: &Client, file: &Value) -> Result<Token, ModelError> {
    let subject = subject_token(client, &file["credential_source"]).await?;
    let form = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("audience", field(file, "audience")?),
        ("scope", SCOPE),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("subject_token_type", field(file, "subject_token_type")?),
        ("subject_token", &subject),
    ];
    let token = post_form(client, field(file, "token_url")?, &form, &[&subject]).await?;
    if file["service_account_impersonation_url"].is_null() {
        Ok(token)
    } else {
        impersonate(client, file, &token).await
    }
}

async fn subject_token(client: &Client, source: &Value) -> Result<String, ModelError> {
    let text = match filled(&source["file"]) {
        Some(path) => read(Path::new(path)).await.map_err(|cause| unusable(format!("{path}: {cause}")))?,
        None => {
            let headers = source["headers"].as_object().into_iter().flatten();
            let headers = headers.filter_map(|(name, value)| Some((name, value.as_str()?)));
            let secrets: Vec<_> = headers.clone().filter_map(|(_, value)| value.strip_prefix("Bearer ")).collect();
            let request =
                headers.fold(Request::get(field(source, "url")?), |get, (name, value)| get.header(name, value));
            String::from_utf8_lossy(&ask(client, request.body(Bytes::new()), &secrets, WAIT).await?).into_owned()
        }
    };
    if source["format"]["type"] != "json" {
        return Ok(trim(&text).to_owned());
    }
    let name = field(&source["format"], "subject_token_field_name")?;
    Ok(field(&serde_json::from_str(&text).map_err(unusable)?, name)?.to_owned())
}

async fn impersonate(client: &Client, file: &Value, source: &Token) -> Result<Token, ModelError> {
    let seconds = file["service_account_impersonation"]["token_lifetime_seconds"].as_u64();
    let lifetime = seconds.map_or(USUAL_LIFETIME, Duration::from_secs);
    let delegates = file["delegates"].as_array().cloned().unwrap_or_default();
    let body = json!({"scope": [SCOPE], "lifetime": format!("{}s", lifetime.as_secs()), "delegates": delegates});
    let secret = source.secret.expose_secret();
    let request = Request::post(field(file, "service_account_impersonation_url")?)
        .header(AUTHORIZATION, format!("Bearer {secret}"))
        .header(CONTENT_TYPE, "application/json");
    let answer = ask(client, request.body(body.to_string().into()), &[secret], WAIT).await?;
    let secret = field(&json::parse(&answer).unwrap_or_default(), "accessToken")?.into();
    Ok(Token { secret, lifetime, quota_project: None })
}

async fn post_form(client: &Client, url: &str, form: &[(&str, &str)], secrets: &[&str]) -> Result<Token, ModelError> {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let request = Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    oauth_token(&ask(client, request.body(body.into()), secrets, WAIT).await?)
}

fn oauth_token(answer: &[u8]) -> Result<Token, ModelError> {
    let answer = json::parse(answer).unwrap_or_default();
    let lifetime = answer["expires_in"].as_u64().map_or(USUAL_LIFETIME, Duration::from_secs);
    Ok(Token { secret: field(&answer, "access_token")?.into(), lifetime, quota_project: None })
}

/// The body of a successful answer. `secrets` are those that the request holds, which a refusal may quote.
async fn ask(
    client: &Client,
    request: http::Result<Request<Bytes>>,
    secrets: &[&str],
    connect_wait: Duration,
) -> Result<Bytes, ModelError> {
    let request = request.map_err(unusable)?;
    let host = request.uri().host().unwrap_or_default().to_owned();
    let answer = issuer::ask(client, request, Timeouts::silence(WAIT).connect(connect_wait)).await;
    let (head, body) = answer.map_err(failure::from_transport)?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let body = json::parse(&body).unwrap_or_default();
    let why = [&body["error_description"], &body["error"]["message"], &body["error"]].into_iter().find_map(filled);
    let why = secrets
        .iter()
        .filter(|secret| !secret.is_empty())
        .fold(why.unwrap_or("no reason").to_owned(), |why, secret| why.replace(secret, "[masked]"));
    let kind = if issuer::is_passing(head.status) { ModelErrorKind::Connect } else { ModelErrorKind::Authentication };
    Err(ModelError::new(kind, format!("{host} answered {}: {:.500}", head.status, failure::readable(why.as_bytes()))))
}

async fn read(path: &Path) -> io::Result<String> {
    let path = path.to_owned();
    let reading = tokio::task::spawn_blocking(move || {
        let metadata = std::fs::metadata(&path)?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("it must be a regular file of at most 1 MiB"));
        }
        Ok(encoding_rs::UTF_8.decode(&std::fs::read(&path)?).0.into_owned())
    });
    reading.await?
}

fn field<'a>(object: &'a Value, name: &str) -> Result<&'a str, ModelError> {
    filled(&object[name]).ok_or_else(|| unusable(format!("`{name}` is missing")))
}

pub(super) fn unusable(cause: impl ToString) -> ModelError {
    ModelError::new(ModelErrorKind::Authentication, cause.to_string())
}
