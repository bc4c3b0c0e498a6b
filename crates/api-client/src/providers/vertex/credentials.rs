use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use agent_core::ModelError;
use agent_process::Launcher;
use agent_transport::Client;
use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, header::AUTHORIZATION};
use secrecy::ExposeSecret;

use super::sign_in::{SignIn, Token};
use crate::auth::{Authorize, CredentialCache, SentAuth, auth_error, secret_header};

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
    /// Tokens are fetched through the options' client. Federation from AWS or from a program reads the process's
    /// environment, as Google's own libraries do.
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
    token: CredentialCache<Token>,
    /// Before the first token, a silent metadata server most likely does not exist, so it is not retried.
    has_had_token: AtomicBool,
}

impl GoogleAuth {
    pub(super) fn new(credentials: GoogleCredentials, client: Client) -> Self {
        Self { source: credentials.0, client, token: CredentialCache::new(), has_had_token: AtomicBool::new(false) }
    }

    async fn fetch(&self) -> Result<Token, ModelError> {
        let sign_in = SignIn { client: self.client.clone(), launcher: Launcher::new(std::env::vars_os()) };
        let token = match &self.source {
            Source::File(path) => sign_in.with_file(path).await.map_err(|mut error| {
                error.message = format!("cannot use the Google credentials in {}: {}", path.display(), error.message);
                error
            }),
            Source::MetadataServer(host) => match sign_in.with_metadata_server(host).await {
                Err(error) if !self.has_had_token.load(Ordering::Relaxed) => {
                    let advice = "no Google credentials were found: set GOOGLE_APPLICATION_CREDENTIALS";
                    Err(auth_error(format!("{advice} ({})", error.message)))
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
    async fn authorize(&self, request: &mut Request<Bytes>, rejected: Option<u64>) -> Result<SentAuth, ModelError> {
        let fetch = Box::pin(async { self.fetch().await.map(|token| (Some(token.lifetime), token)) });
        let (generation, token) = self.token.get(rejected, fetch).await?;
        let headers = request.headers_mut();
        headers.insert(AUTHORIZATION, secret_header(&format!("Bearer {}", token.secret.expose_secret()))?);
        if let Some(project) = &token.quota_project {
            headers.insert("x-goog-user-project", secret_header(project)?);
        }
        Ok(SentAuth { secrets: vec![token.secret], generation: Some(generation) })
    }
}
