use std::fmt;

use serde_json::{Value, json};

/// An error as the API gives it. It converts into an [`Answer`](crate::Answer).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// The HTTP status.
    pub status: u16,
    /// The body's `error.message`.
    pub message: String,
    /// The body's `error.details.error_code`.
    pub code: Option<String>,
}

impl Rejection {
    /// An error with this status and message.
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), code: None }
    }

    /// This error with a code, such as `enforced_spend_limit_reached`.
    #[must_use]
    pub fn with_code(self, code: &str) -> Self {
        Self { code: Some(code.to_owned()), ..self }
    }

    /// The body's `error.type`.
    pub(crate) fn error_type(&self) -> &'static str {
        match self.status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            408 | 504 => "timeout_error",
            409 => "conflict_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        }
    }

    /// What [`Fault::Error`](crate::Fault::Error) sends.
    pub(crate) fn mid_stream(status: u16) -> Self {
        Self::new(status, if status == 529 { "Overloaded" } else { "The stream failed" })
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut body = json!({"type": "error", "error": {"type": self.error_type(), "message": self.message}});
        if let Some(code) = &self.code {
            body["error"]["details"] = json!({"error_code": code});
        }
        body
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "HTTP {}: {}", self.status, self.message)
    }
}

impl std::error::Error for Rejection {}

/// Returns a 400 with this formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Rejection::new(400, format!($($message)+)));
        }
    };
}
pub(crate) use require;
