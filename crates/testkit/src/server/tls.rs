use std::{error::Error, fs, path::Path, sync::Arc};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tempfile::{NamedTempFile, TempPath};
use tokio_rustls::TlsAcceptor;

/// A certificate for loopback, from a CA whose key is forgotten at once.
#[derive(Debug)]
pub(super) struct Tls {
    config: Arc<ServerConfig>,
    ca_file: TempPath,
}

impl Tls {
    pub(super) fn generate() -> Result<Self, Box<dyn Error>> {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "agent-testkit CA");
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let key = KeyPair::generate()?;
        let mut leaf = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        leaf.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        let chain = vec![leaf.signed_by(&key, &ca)?.der().clone()];

        #[allow(deprecated, reason = "a test on loopback needs no post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

        let ca_file = NamedTempFile::with_suffix(".pem")?.into_temp_path();
        fs::write(&ca_file, ca.pem())?;
        Ok(Self { config: Arc::new(config), ca_file })
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.config.clone().into()
    }

    pub(super) fn ca_file(&self) -> &Path {
        &self.ca_file
    }
}
