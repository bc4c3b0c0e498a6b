use std::time::Duration;

/// Bounds on the waits of one request. None of them cuts a body that keeps delivering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub(crate) connect: Duration,
    pub(crate) first_byte: Duration,
    pub(crate) idle: Duration,
}

impl Default for Timeouts {
    /// 15 s to connect, 60 s for the first byte and 60 s between bytes.
    fn default() -> Self {
        Self::silence(Duration::from_secs(60))
    }
}

impl Timeouts {
    /// Allows `limit` for the first byte and between bytes, and as much, up to 15 s, to connect.
    pub fn silence(limit: Duration) -> Self {
        Self { connect: limit.min(Duration::from_secs(15)), first_byte: limit, idle: limit }
    }

    /// Bounds name look-up, TCP, the proxy's tunnel and TLS together. At most two minutes apply.
    #[must_use]
    pub fn connect(self, connect: Duration) -> Self {
        Self { connect, ..self }
    }

    /// Bounds the time from having a connection to having the response's headers.
    #[must_use]
    pub fn first_byte(self, first_byte: Duration) -> Self {
        Self { first_byte, ..self }
    }

    /// Bounds each wait for more of the body.
    #[must_use]
    pub fn idle(self, idle: Duration) -> Self {
        Self { idle, ..self }
    }
}
