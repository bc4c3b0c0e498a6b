//! Tokens that Google's own library makes.

use std::time::Duration;

use agent_core::ModelError;
use google_cloud_auth::credentials::{
    CacheableResource, external_account, external_account_authorized_user,
    service_account::{self, AccessSpecifier},
};
use http::header::AUTHORIZATION;
use serde_json::Value;

use super::exchange::{SCOPE, Token, unusable};
use crate::failure;

/// The library does not say. Its tokens last an hour by default, and one that ends sooner is replaced after its 401.
const LIFETIME: Duration = Duration::from_secs(3000);

pub(super) async fn token(file: &Value) -> Result<Token, ModelError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    let json = file.clone();
    let credentials = match file["type"].as_str().unwrap_or_default() {
        "service_account" => {
            service_account::Builder::new(json).with_access_specifier(AccessSpecifier::from_scopes([SCOPE])).build()
        }
        "external_account" => external_account::Builder::new(json).with_scopes([SCOPE]).build(),
        "external_account_authorized_user" => external_account_authorized_user::Builder::new(json).build(),
        other => return Err(unusable(format!("{other:?} is not a known `type` of credentials"))),
    };
    let headers = credentials.map_err(unusable)?.headers(http::Extensions::new()).await;
    let headers = headers.map_err(|cause| failure::no_credential("Google", &cause, cause.is_transient()))?;
    let secret = match &headers {
        CacheableResource::New { data, .. } => data.get(AUTHORIZATION).and_then(|value| value.to_str().ok()),
        CacheableResource::NotModified => None,
    };
    let secret = secret.and_then(|value| value.rsplit(' ').next()).ok_or_else(|| unusable("they gave no token"))?;
    Ok(Token { secret: secret.into(), lifetime: LIFETIME, quota_project: None })
}
