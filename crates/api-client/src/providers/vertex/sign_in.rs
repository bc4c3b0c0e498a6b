//! Gets Google access tokens.
//!
//! `google-cloud-auth` is not used: it cannot be given an HTTP client, so it would ignore our proxy and CA settings.

use std::{io, path::Path, time::Duration};

use agent_core::{ModelError, ModelErrorKind, off_thread};
use agent_process::Launcher;
use agent_transport::{Client, Timeouts};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{
    Request,
    header::{AUTHORIZATION, CONTENT_TYPE},
    request::Builder,
};
use rustls::{
    SignatureScheme,
    pki_types::{PrivateKeyDer, pem::PemObject},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::{
    auth::{auth_error, issuer},
    errors,
    json::{self, non_empty},
};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);
const CLOCK_SKEW: Duration = Duration::from_secs(10);
pub(super) const MAX_FILE_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Token {
    pub(super) secret: SecretString,
    pub(super) lifetime: Duration,
    /// The project that is billed for a user's requests.
    pub(super) quota_project: Option<String>,
}

pub(super) struct SignIn {
    pub(super) client: Client,
    /// Runs a federation's program, and holds the environment variables that federations read.
    pub(super) launcher: Launcher,
}

impl SignIn {
    pub(super) async fn with_file(&self, path: &Path) -> Result<Token, ModelError> {
        let file: Value = serde_json::from_str(&read(path).await.map_err(auth_error)?).map_err(auth_error)?;
        let is_impersonation = file["type"] == "impersonated_service_account";
        let source = if is_impersonation { &file["source_credentials"] } else { &file };
        let mut token = match source["type"].as_str().unwrap_or_default() {
            "service_account" => self_signed_jwt(source)?,
            "authorized_user" => self.refresh_user(source).await?,
            "external_account_authorized_user" => self.refresh_workforce_user(source).await?,
            "external_account" => self.federate(source).await?,
            other => return Err(auth_error(format!("{other:?} is not a known `type` of credentials"))),
        };
        if is_impersonation {
            token = self.impersonate(&file, &token).await?;
        }
        Ok(Token { quota_project: non_empty(&file["quota_project_id"]).map(str::to_owned), ..token })
    }

    pub(super) async fn with_metadata_server(&self, host: &str) -> Result<Token, ModelError> {
        let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
        let request = Request::get(url).header("metadata-flavor", "Google");
        oauth_token(&self.send_within(METADATA_CONNECT_TIMEOUT, request, String::new(), &[]).await?)
    }

    async fn refresh_user(&self, file: &Value) -> Result<Token, ModelError> {
        let url = non_empty(&file["token_uri"]).unwrap_or("https://oauth2.googleapis.com/token");
        let (secret, refresh_token) = (field(file, "client_secret")?, field(file, "refresh_token")?);
        let form = [
            ("grant_type", "refresh_token"),
            ("client_id", field(file, "client_id")?),
            ("client_secret", secret),
            ("refresh_token", refresh_token),
        ];
        self.post_form(Request::post(url), &form, &[secret, refresh_token]).await
    }

    async fn refresh_workforce_user(&self, file: &Value) -> Result<Token, ModelError> {
        let url = non_empty(&file["token_url"]).unwrap_or("https://sts.googleapis.com/v1/oauthtoken");
        let refresh_token = field(file, "refresh_token")?;
        let form = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        self.post_to_sts(url, file, &form, refresh_token).await
    }

    /// Exchanges the token of another identity provider, such as a CI system, for one of Google's.
    async fn federate(&self, file: &Value) -> Result<Token, ModelError> {
        let subject = self.subject_token(file).await?;
        let project = non_empty(&file["workforce_pool_user_project"]).filter(|_| file["client_id"].is_null());
        let options = project.map(|project| json!({"userProject": project}).to_string());
        let mut form = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("audience", field(file, "audience")?),
            ("scope", SCOPE),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("subject_token_type", field(file, "subject_token_type")?),
            ("subject_token", &subject),
        ];
        form.extend(options.as_deref().map(|options| ("options", options)));
        let token = self.post_to_sts(field(file, "token_url")?, file, &form, &subject).await?;
        if file["service_account_impersonation_url"].is_null() {
            Ok(token)
        } else {
            self.impersonate(file, &token).await
        }
    }

    async fn impersonate(&self, file: &Value, source: &Token) -> Result<Token, ModelError> {
        let seconds = file["service_account_impersonation"]["token_lifetime_seconds"].as_u64();
        let lifetime = seconds.map_or(DEFAULT_LIFETIME, Duration::from_secs);
        let delegates = file["delegates"].as_array().cloned().unwrap_or_default();
        let body = json!({"scope": [SCOPE], "lifetime": format!("{}s", lifetime.as_secs()), "delegates": delegates});
        let secret = source.secret.expose_secret();
        let request = Request::post(field(file, "service_account_impersonation_url")?)
            .header(AUTHORIZATION, format!("Bearer {secret}"))
            .header(CONTENT_TYPE, "application/json");
        let response = serde_json::from_str(&self.send(request, body.to_string(), &[secret]).await?);
        Ok(Token { secret: field(&response.unwrap_or_default(), "accessToken")?.into(), lifetime, quota_project: None })
    }

    /// Posts to the Security Token Service, with Basic authentication if the file names an OAuth client.
    async fn post_to_sts(&self, url: &str, file: &Value, form: &Form<'_>, token: &str) -> Result<Token, ModelError> {
        let Some((id, secret)) = file["client_id"].as_str().zip(file["client_secret"].as_str()) else {
            return self.post_form(Request::post(url), form, &[token]).await;
        };
        let basic = BASE64_STANDARD.encode(format!("{id}:{secret}"));
        let request = Request::post(url).header(AUTHORIZATION, format!("Basic {basic}"));
        self.post_form(request, form, &[token, &basic, secret]).await
    }

    async fn post_form(&self, request: Builder, form: &Form<'_>, secrets: &[&str]) -> Result<Token, ModelError> {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        oauth_token(&self.send(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded"), body, secrets).await?)
    }

    /// The body of a successful response. `secrets` are masked in an error, in case the server quotes the request.
    pub(super) async fn send(&self, request: Builder, body: String, secrets: &[&str]) -> Result<String, ModelError> {
        self.send_within(TIMEOUT, request, body, secrets).await
    }

    async fn send_within(
        &self,
        connect_timeout: Duration,
        request: Builder,
        body: String,
        secrets: &[&str],
    ) -> Result<String, ModelError> {
        let request = request.body(Bytes::from(body)).map_err(auth_error)?;
        let host = request.uri().host().unwrap_or_default().to_owned();
        let response = issuer::send(&self.client, request, Timeouts::silence(TIMEOUT).connect(connect_timeout)).await;
        let (head, body) = response.map_err(errors::from_transport)?.into_parts();
        if head.status.is_success() {
            return Ok(String::from_utf8_lossy(&body).into_owned());
        }
        let body = json::parse(&body).unwrap_or_default();
        let why =
            [&body["error_description"], &body["error"]["message"], &body["error"]].into_iter().find_map(non_empty);
        let secrets = secrets.iter().filter(|secret| !secret.is_empty());
        let why = secrets.fold(why.unwrap_or("no reason").to_owned(), |why, secret| why.replace(secret, "[masked]"));
        let message = format!("{host} answered {}: {:.500}", head.status, errors::plain_text(why.as_bytes()));
        Err(if issuer::is_transient(head.status) { transient_error(message) } else { auth_error(message) })
    }
}

type Form<'a> = [(&'a str, &'a str)];

/// Google's APIs accept a JWT that a service account signs itself, so no request is needed.
fn self_signed_jwt(file: &Value) -> Result<Token, ModelError> {
    let key = PrivateKeyDer::from_pem_slice(field(file, "private_key")?.as_bytes()).ok();
    let key = key.and_then(|key| rustls::crypto::ring::sign::any_supported_type(&key).ok());
    let signer = key.and_then(|key| key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256]));
    let signer = signer.ok_or_else(|| auth_error("`private_key` is not an RSA key in PEM form"))?;

    let (email, issued) =
        (field(file, "client_email")?, jiff::Timestamp::now().as_second() - CLOCK_SKEW.as_secs() as i64);
    let expires = issued + DEFAULT_LIFETIME.as_secs() as i64;
    let header = json!({"alg": "RS256", "typ": "JWT", "kid": field(file, "private_key_id")?});
    let claims = json!({"iss": email, "sub": email, "scope": SCOPE, "iat": issued, "exp": expires});
    let content = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = BASE64_URL_SAFE_NO_PAD.encode(signer.sign(content.as_bytes()).map_err(auth_error)?);
    Ok(Token { secret: format!("{content}.{signature}").into(), lifetime: DEFAULT_LIFETIME, quota_project: None })
}

fn oauth_token(response: &str) -> Result<Token, ModelError> {
    let response: Value = serde_json::from_str(response).unwrap_or_default();
    let lifetime = response["expires_in"].as_u64().map_or(DEFAULT_LIFETIME, Duration::from_secs);
    Ok(Token { secret: field(&response, "access_token")?.into(), lifetime, quota_project: None })
}

pub(super) async fn read(path: &Path) -> io::Result<String> {
    let path = path.to_owned();
    off_thread(move || {
        let metadata = std::fs::metadata(&path)?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES as u64 {
            return Err(io::Error::other("it must be a regular file of at most 1 MiB"));
        }
        Ok(encoding_rs::UTF_8.decode(&std::fs::read(&path)?).0.into_owned())
    })
    .await
}

pub(super) fn field<'a>(object: &'a Value, name: &str) -> Result<&'a str, ModelError> {
    non_empty(&object[name]).ok_or_else(|| auth_error(format!("`{name}` is missing")))
}

/// A failure to sign in that is worth a retry.
pub(super) fn transient_error(message: String) -> ModelError {
    ModelError::new(ModelErrorKind::Connect, message)
}
