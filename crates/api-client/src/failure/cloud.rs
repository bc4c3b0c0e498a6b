use std::error::Error;

use agent_core::{ModelError, ModelErrorKind};

pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// A cloud's library could get no credential, so nothing was sent.
pub(crate) fn no_credential(cloud: &str, cause: &(dyn Error + 'static), is_passing: bool) -> ModelError {
    let mut message = format!("cannot get {cloud} credentials");
    for words in causes(cause).map(|cause| super::one_line(&cause.to_string())) {
        if !message.contains(&words) {
            message = format!("{message}: {words}");
        }
    }
    ModelError::new(if is_passing { ModelErrorKind::Connect } else { ModelErrorKind::Authentication }, message)
}
