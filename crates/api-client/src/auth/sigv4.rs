//! AWS Signature Version 4, for Bedrock and for federation from AWS to Google.

use std::{error::Error, time::SystemTime};

use agent_core::ModelError;
use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings},
    sign::v4::SigningParams,
};
use bytes::Bytes;
use http::Request;
use secrecy::SecretString;
use tracing::subscriber::{NoSubscriber, with_default};

use super::{auth_error, secret_header};

/// Signs the host, the time, the body and the clouds' own headers, but no header that a proxy might rewrite.
/// Returns the parts of `keys`, for the caller to mask.
pub(crate) fn sign(
    request: &mut Request<Bytes>,
    keys: Credentials,
    region: &str,
    service: &str,
) -> Result<Vec<SecretString>, ModelError> {
    let secrets = [keys.access_key_id(), keys.secret_access_key()].into_iter().chain(keys.session_token());
    // Checked first, since the signing library quotes a value that it cannot put in a header.
    let secrets = secrets.map(|secret| secret_header(secret).map(|_| secret.into())).collect::<Result<_, _>>()?;
    let signature = || -> Result<_, Box<dyn Error>> {
        let identity = keys.into();
        let params = SigningParams::builder().identity(&identity).region(region).name(service);
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
        let signed = (request.headers().iter())
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)))
            .filter(|(name, _)| matches!(*name, "host" | "x-goog-cloud-target-resource") || name.starts_with("x-amz"));
        let url = request.uri().to_string();
        let signable = SignableRequest::new("POST", url, signed, SignableBody::Bytes(request.body()))?;
        // The signer's trace logs hold the session token.
        Ok(with_default(NoSubscriber::new(), || aws_sigv4::http_request::sign(signable, &params))?.into_parts().0)
    };
    let signature = signature().map_err(|cause| auth_error(format!("cannot sign the request: {cause}")))?;
    for header in signature.into_parts().0 {
        request.headers_mut().insert(header.name(), secret_header(header.value())?);
    }
    Ok(secrets)
}
