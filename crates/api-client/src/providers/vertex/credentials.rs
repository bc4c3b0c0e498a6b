use std::{
    error::Error,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use agent_core::{ModelError, ModelErrorKind};
use async_trait::async_trait;
use bytes::Bytes;
use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, external_account, external_account_authorized_user, impersonated,
    service_account::{self, AccessSpecifier},
    user_account,
};
use http::{HeaderMap, header::AUTHORIZATION};
use serde_json::Value;

use crate::{
    endpoint::{Authorize, Grant},
    failure,
    refresh::{Refreshing, in_time},
};

const SCOPES: [&str; 1] = ["https://www.googleapis.com/auth/cloud-platform"];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Where Google's access tokens come from.
///
/// Google's library fetches them with an HTTP client of its own, which reads the proxy variables and trusts the
/// system's roots alone. It needs a default rustls provider, so ring is installed if the process has none.
#[derive(Clone, Debug)]
pub struct GoogleCredentials {
    file: Option<PathBuf>,
}

impl GoogleCredentials {
    /// Application default credentials: `GOOGLE_APPLICATION_CREDENTIALS`, gcloud's file, then the metadata server.
    ///
    /// On first use it reads the process's environment, and may ask that server.
    pub fn application_default() -> Self {
        Self { file: None }
    }

    /// A credentials file of at most 1 MiB, read on first use: a service account, a user, an impersonation or a
    /// workload identity federation.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()) }
    }

    fn load(&self) -> Result<Credentials, ModelError> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        match &self.file {
            None => (Builder::default().with_scopes(SCOPES).build()).map_err(|cause| no_token(&cause, false)),
            Some(path) => load_file(path).map_err(|cause| {
                let message = format!("cannot use the Google credentials in {}: {cause}", path.display());
                ModelError::new(ModelErrorKind::Authentication, message)
            }),
        }
    }
}

fn load_file(path: &Path) -> Result<Credentials, Box<dyn Error>> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err("it must be a regular file of at most 1 MiB".into());
    }
    let json: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&std::fs::read(path)?).0)?;
    Ok(match json["type"].as_str().unwrap_or_default() {
        "service_account" => {
            service_account::Builder::new(json).with_access_specifier(AccessSpecifier::from_scopes(SCOPES)).build()
        }
        "authorized_user" => user_account::Builder::new(json).with_scopes(SCOPES).build(),
        "impersonated_service_account" => impersonated::Builder::new(json).with_scopes(SCOPES).build(),
        "external_account" => external_account::Builder::new(json).with_scopes(SCOPES).build(),
        "external_account_authorized_user" => external_account_authorized_user::Builder::new(json).build(),
        other => return Err(format!("{other:?} is not a known `type` of credentials").into()),
    }?)
}

fn no_token(cause: &(dyn Error + 'static), is_passing: bool) -> ModelError {
    let mut error = failure::no_credential("Google", cause, is_passing);
    if !is_passing {
        error.message += "; set GOOGLE_APPLICATION_CREDENTIALS to a valid credentials file";
    }
    error
}

/// The library renews its token before it expires. Only loading it anew makes it give up one that was rejected.
pub(super) struct GoogleAuth {
    source: GoogleCredentials,
    loaded: Refreshing<Credentials>,
    /// Until then, a metadata server that does not answer more likely does not exist, and retries would be wasted.
    source_exists: AtomicBool,
}

impl GoogleAuth {
    pub(super) fn new(source: GoogleCredentials) -> Self {
        Self { source_exists: source.file.is_some().into(), source, loaded: Refreshing::new() }
    }

    async fn headers(&self, credentials: &Credentials) -> Result<HeaderMap, ModelError> {
        match credentials.headers(http::Extensions::new()).await {
            Ok(CacheableResource::New { data, .. }) => Ok(data),
            Ok(CacheableResource::NotModified) => {
                Err(ModelError::new(ModelErrorKind::Authentication, "Google's library gave no token"))
            }
            Err(cause) => Err(no_token(&cause, cause.is_transient() && self.source_exists.load(Ordering::Relaxed))),
        }
    }
}

#[async_trait]
impl Authorize for GoogleAuth {
    async fn authorize(&self, request: &mut http::Request<Bytes>, rejected: Option<u64>) -> Result<Grant, ModelError> {
        let load = async {
            let source = self.source.clone();
            let loading = tokio::task::spawn_blocking(move || source.load());
            Ok((None, loading.await.map_err(|cause| no_token(&cause, false))??))
        };
        let (serial, credentials) = self.loaded.get(rejected, load).await?;
        let headers = match in_time(self.headers(&credentials)).await {
            Ok(headers) => headers,
            Err(error) => {
                // The library would repeat its failure without trying again.
                self.loaded.forget(serial).await;
                return Err(error);
            }
        };
        self.source_exists.store(true, Ordering::Relaxed);
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.rsplit(' ').next());
        let secrets = token.map(Into::into).into_iter().collect();
        request.headers_mut().extend(headers);
        Ok(Grant { secrets, serial: Some(serial) })
    }
}
