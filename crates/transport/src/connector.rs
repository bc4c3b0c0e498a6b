use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use parking_lot::Mutex;
use tokio::{task::JoinHandle, time::Instant};

use crate::Error;
use crate::connection::Connection;
use crate::dial::{Dialer, host_and_port, is_https};

/// Servers close connections that stay silent, so an older one is not worth the risk.
const MAX_PRECONNECTION_AGE: Duration = Duration::from_secs(20);

type Origin = (bool, String);

struct Preconnection {
    started: Instant,
    task: JoinHandle<Result<Connection, Error>>,
}

/// Gives hyper's pool its connections, starting with one opened ahead of time if there is one.
#[derive(Clone)]
pub(crate) struct Connector {
    pub(crate) dialer: Arc<Dialer>,
    /// `None` once a request has asked for a connection: from then on the pool keeps one open.
    preconnected: Arc<Mutex<HashMap<Origin, Option<Preconnection>>>>,
}

impl Connector {
    pub(crate) fn new(dialer: Dialer) -> Self {
        Self { dialer: Arc::new(dialer), preconnected: Arc::default() }
    }

    pub(crate) fn preconnect(&self, uri: &Uri) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        self.preconnected.lock().entry(origin(uri)).or_insert_with(|| {
            let (dialer, uri) = (Arc::clone(&self.dialer), uri.clone());
            Some(Preconnection { started: Instant::now(), task: runtime.spawn(async move { dialer.dial(&uri).await }) })
        });
    }
}

fn origin(uri: &Uri) -> Origin {
    (is_https(uri), host_and_port(uri))
}

impl tower_service::Service<Uri> for Connector {
    type Response = Connection;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Connection, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let preconnected = self.preconnected.lock().insert(origin(&uri), None).flatten();
        let preconnected = preconnected.filter(|preconnected| preconnected.started.elapsed() < MAX_PRECONNECTION_AGE);
        let dialer = Arc::clone(&self.dialer);
        Box::pin(async move {
            if let Some(preconnected) = preconnected
                && let Ok(Ok(mut connection)) = preconnected.task.await
                && connection.is_still_open()
            {
                return Ok(connection);
            }
            tracing::debug!(to = host_and_port(&uri), "opening a connection");
            dialer.dial(&uri).await
        })
    }
}
