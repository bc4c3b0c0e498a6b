use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use crate::{Error, ErrorKind, connection::Connection, error::BoxError};

const MAX_CA_FILE_BYTES: u64 = 16 << 20;

/// The trusted roots, loaded once, when first needed. A failure is not kept, since a file may be there next time.
#[derive(Debug, Default)]
pub(crate) struct Tls {
    ca_files: Vec<PathBuf>,
    /// The files of the client's certificate chain and private key.
    identity: Option<(PathBuf, PathBuf)>,
    config: OnceCell<ClientConfig>,
}

impl Tls {
    pub(crate) fn new(ca_files: Vec<PathBuf>) -> Self {
        Self { ca_files, ..Self::default() }
    }

    pub(crate) fn with_ca_file(&self, path: PathBuf) -> Self {
        Self { identity: self.identity.clone(), ..Self::new([self.ca_files.clone(), vec![path]].concat()) }
    }

    pub(crate) fn with_identity(&self, certificate: PathBuf, key: PathBuf) -> Self {
        Self { identity: Some((certificate, key)), ..Self::new(self.ca_files.clone()) }
    }

    pub(crate) async fn config(self: &Arc<Self>) -> Result<ClientConfig, Error> {
        let this = Arc::clone(self);
        let load = || async { tokio::task::spawn_blocking(move || this.load()).await.map_err(no_roots)? };
        self.config.get_or_try_init(load).await.cloned()
    }

    pub(crate) async fn check_ca_files(self: &Arc<Self>) -> Result<(), Error> {
        let this = Arc::clone(self);
        tokio::task::spawn_blocking(move || this.extra_roots().map(drop)).await.map_err(no_roots)?
    }

    fn extra_roots(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let mut extra = Vec::new();
        for path in &self.ca_files {
            extra.extend(read_ca_file(path).map_err(|cause| {
                let what = format!("cannot use the CA file {}", path.display());
                Error::caused(ErrorKind::Certificate, &what, cause)
            })?);
        }
        Ok(extra)
    }

    fn load(&self) -> Result<ClientConfig, Error> {
        let extra = self.extra_roots()?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = Verifier::new_with_extra_roots(extra, Arc::clone(&provider)).map_err(no_roots)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(no_roots)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let identified = || -> Result<_, BoxError> {
            let chain = CertificateDer::pem_slice_iter(read_pem(certificate)?.as_bytes()).collect::<Result<_, _>>()?;
            Ok(builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(read_pem(key)?.as_bytes())?)?)
        };
        let what =
            format!("cannot use the client certificate {} with the key {}", certificate.display(), key.display());
        identified().map_err(|cause| Error::caused(ErrorKind::Certificate, &what, cause))
    }
}

fn no_roots(cause: impl Into<BoxError>) -> Error {
    Error::caused(ErrorKind::Certificate, "cannot load the trusted certificates", cause)
}

fn read_pem(path: &Path) -> Result<String, BoxError> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_CA_FILE_BYTES {
        return Err("it must be a regular file of at most 16 MiB".into());
    }
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}

fn read_ca_file(path: &Path) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let found = CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    if found.is_empty() {
        return Err("it holds no PEM certificate".into());
    }
    for certificate in &found {
        RootCertStore::empty().add(certificate.clone())?;
    }
    Ok(found)
}

/// Wraps `plain` in TLS, offering the application `protocols`.
pub(crate) async fn handshake(
    mut config: ClientConfig,
    plain: Connection,
    host: &str,
    protocols: &[&str],
) -> Result<Connection, Error> {
    config.alpn_protocols = protocols.iter().map(|p| p.as_bytes().to_vec()).collect();
    let name = ServerName::try_from(host.to_owned())
        .map_err(|_| Error::new(ErrorKind::Invalid, format!("{host} is not a host name")))?;
    let connector = TlsConnector::from(Arc::new(config));
    let stream = connector.connect(name, plain.into_io()).await;
    let stream = stream.map_err(|cause| handshake_error(host, cause))?;
    let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok(Connection::new(stream).http2(http2))
}

fn handshake_error(host: &str, cause: std::io::Error) -> Error {
    let (kind, what) = match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented) => {
            (ErrorKind::Certificate, format!("the TLS certificate of {host} is not trusted"))
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            (ErrorKind::Invalid, format!("{host} does not speak TLS on this port"))
        }
        _ => (ErrorKind::Connect, format!("the TLS handshake with {host} failed")),
    };
    Error::caused(kind, &what, cause)
}
