use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use agent_core::{ModelError, ModelErrorKind};
use agent_transport::Client;
use async_trait::async_trait;
use bytes::Bytes;
use http::header::AUTHORIZATION;
use secrecy::ExposeSecret;

use super::exchange::{self, Token};
use crate::{
    credential::secret_header,
    endpoint::{Authorize, Grant},
    refresh::Refreshing,
};

/// Where Google's access tokens come from.
#[derive(Clone, Debug)]
pub struct GoogleCredentials(Source);

#[derive(Clone, Debug)]
enum Source {
    File(PathBuf),
    MetadataServer(String),
}

impl GoogleCredentials {
    /// A credentials file of at most 1 MiB, read for each new token: a service account, a user, an impersonation or a
    /// workload identity federation.
    ///
    /// Tokens are fetched through the options' client. The exceptions are workforce pools and federation from AWS or
    /// from a program: Google's library fetches those itself, by the process's proxy variables and the system's roots.
    /// That library, which also signs for a service account, makes ring the default of rustls if the process has none.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Source::File(path.into()))
    }

    /// The service account of this machine or pod, from the metadata server at `host`, or else at its usual name.
    pub fn metadata_server(host: Option<&str>) -> Self {
        Self(Source::MetadataServer(host.unwrap_or("metadata.google.internal").to_owned()))
    }
}

pub(super) struct GoogleAuth {
    source: Source,
    client: Client,
    token: Refreshing<Token>,
    /// Until then, a metadata server that does not answer more likely does not exist, and retries would be wasted.
    has_had_token: AtomicBool,
}

impl GoogleAuth {
    pub(super) fn new(credentials: GoogleCredentials, client: Client) -> Self {
        Self { source: credentials.0, client, token: Refreshing::new(), has_had_token: AtomicBool::new(false) }
    }

    async fn fetch(&self) -> Result<Token, ModelError> {
        let token = match &self.source {
            Source::File(path) => exchange::for_file(&self.client, path).await.map_err(|mut error| {
                error.message = format!("cannot use the Google credentials in {}: {}", path.display(), error.message);
                error
            }),
            Source::MetadataServer(host) => match exchange::from_metadata_server(&self.client, host).await {
                Err(error) if !self.has_had_token.load(Ordering::Relaxed) => {
                    let advice = "no Google credentials were found: set GOOGLE_APPLICATION_CREDENTIALS";
                    Err(ModelError::new(ModelErrorKind::Authentication, format!("{advice} ({})", error.message)))
                }
                outcome => outcome,
            },
        }?;
        self.has_had_token.store(true, Ordering::Relaxed);
        Ok(token)
    }
}

#[async_trait]
impl Authorize for GoogleAuth {
    async fn authorize(&self, request: &mut http::Request<Bytes>, rejected: Option<u64>) -> Result<Grant, ModelError> {
        let fetch = Box::pin(async { self.fetch().await.map(|token| (Some(token.lifetime), token)) });
        let (serial, token) = self.token.get(rejected, fetch).await?;
        let headers = request.headers_mut();
        headers.insert(AUTHORIZATION, secret_header(&format!("Bearer {}", token.secret.expose_secret()))?);
        if let Some(project) = &token.quota_project {
            headers.insert("x-goog-user-project", secret_header(project)?);
        }
        Ok(Grant { secrets: vec![token.secret], serial: Some(serial) })
    }
}
