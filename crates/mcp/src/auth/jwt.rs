//! The JWT by which a client proves that it holds its private key (RFC 7523).

use agent_core::{Id, Timestamp};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::{
    error::Unspecified,
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair},
};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde_json::json;

use crate::error::Failure;

const LIFETIME_SECONDS: i64 = 300;

pub(super) enum SigningKey {
    Es256(EcdsaKeyPair),
    Rs256(RsaKeyPair),
}

impl SigningKey {
    pub(super) fn from_pem(pem: &str) -> Result<Self, &'static str> {
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes());
        let der = key.as_ref().map_or(&[][..], PrivateKeyDer::secret_der);
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der, &SystemRandom::new())
            .map(Self::Es256)
            .or_else(|_| RsaKeyPair::from_pkcs8(der).map(Self::Rs256))
            .map_err(|_| "the `privateKey` of its `oauth` is not a P-256 or RSA key in PKCS #8 PEM form")
    }

    pub(super) fn client_assertion(&self, client: &str, issuer: &str) -> Result<String, Failure> {
        let now = Timestamp::now().as_second();
        let header = json!({"alg": if matches!(self, Self::Es256(_)) { "ES256" } else { "RS256" }, "typ": "JWT"});
        let claims = json!({
            "iss": client, "sub": client, "aud": issuer, "jti": Id::random(), "iat": now, "exp": now + LIFETIME_SECONDS,
        });
        let content = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature =
            self.sign(content.as_bytes()).map_err(|_| Failure::needs_auth("its `privateKey` cannot sign"))?;
        Ok(format!("{content}.{}", BASE64.encode(signature)))
    }

    fn sign(&self, content: &[u8]) -> Result<Vec<u8>, Unspecified> {
        match self {
            Self::Es256(key) => Ok(key.sign(&SystemRandom::new(), content)?.as_ref().to_vec()),
            Self::Rs256(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), content, &mut signature).map(|()| signature)
            }
        }
    }
}
