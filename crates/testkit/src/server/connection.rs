//! From a socket to a planned answer.

use std::{
    error::Error,
    io,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{Method, Request, Response, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Notify,
};

use super::{
    ServerState,
    playback::{self, Body, Playback},
};
use crate::{
    Received, Rejection,
    api::ResponsePlan,
    dialect::{self, Endpoint},
    received::Origin,
};

const MAX_BODY_BYTES: usize = 32 << 20;

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

struct Connection {
    shared: Arc<ServerState>,
    id: usize,
    reset: Arc<Notify>,
}

pub(super) async fn accept(listener: TcpListener, shared: Arc<ServerState>) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                let id = shared.connections.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(Arc::new(Connection { shared: shared.clone(), id, reset: Arc::default() }).run(socket));
            }
            // Out of file descriptors, until a connection closes.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

impl Connection {
    async fn run(self: Arc<Self>, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        // hyper takes the socket, so a second handle is kept to turn its close into a reset.
        let socket = socket.into_std()?;
        let handle = socket.try_clone()?;
        tokio::select! {
            served = self.secure(TcpStream::from_std(socket)?) => served,
            () = self.reset.notified() => TcpStream::from_std(handle)?.set_zero_linger(),
        }
    }

    async fn secure(self: &Arc<Self>, socket: TcpStream) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.shared.tls {
            return self.serve(tls.acceptor().accept(socket).await?).await;
        }
        self.serve(socket).await
    }

    async fn serve(self: &Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> io::Result<()> {
        let service = service_fn(|request| self.clone().respond(request));
        let builder = auto::Builder::new(TokioExecutor::new());
        builder.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
        let arrived = Instant::now();
        let (head, body) = request.into_parts();
        let body = read(body).await?;
        if let Some(route) = self.shared.side_routes.iter().position(|(path, _)| path == head.uri.path()) {
            let dialect = dialect::NATIVE;
            let playback = Playback { dialect, request: body.clone(), streamed: false, reset: self.reset.clone() };
            let origin = Origin::Http { head: Arc::new(head), body, connection: self.id, dialect };
            let (request, shared) = (Received::new(origin, Value::Null, arrived), self.shared.clone());
            let plan = move || {
                ResponsePlan::for_side_route(&mut shared.side_routes[route].1.lock(), request, &shared.side_log)
            };
            return playback.respond(tokio::task::spawn_blocking(plan).await?).await;
        }
        let route = dialect::route(head.uri.path(), self.shared.chat_server).filter(|_| head.method == Method::POST);
        if !matches!(route, Some((_, Endpoint::Messages))) {
            self.shared.other_requests.lock().push(format!("{} {}", head.method, head.uri.path()));
        }
        let Some((dialect, endpoint)) = route else {
            return playback::json(404, &Rejection::new(404, "Not found").to_json());
        };
        let json = match body.len() {
            ..=MAX_BODY_BYTES => dialect.body(&head, &body),
            _ => Err(Rejection::new(413, "Request exceeds the maximum allowed number of bytes.")),
        };
        let (json, envelope) = match (json, dialect.envelope(&head, &body, &self.shared.access)) {
            (Ok(json), envelope) => (json, envelope),
            (Err(rejection), _) => (Value::Null, Err(rejection)),
        };
        if endpoint == Endpoint::CountTokens {
            let for_reply = ["max_tokens", "stream"].into_iter().find(|field| !json[field].is_null());
            let extra = for_reply.map(|field| Rejection::new(400, format!("{field}: Extra inputs are not permitted")));
            return match extra.map_or(envelope, Err) {
                Ok(_) => playback::json(200, &dialect.count(self.shared.api.rules.prompt(&json).tokens())),
                Err(rejection) => playback::json(rejection.status, &dialect.error(&rejection, "req_count")),
            };
        }

        let streamed = json["stream"] == true;
        let playback = Playback { dialect, request: body.clone(), streamed, reset: self.reset.clone() };
        let origin = Origin::Http { head: Arc::new(head), body, connection: self.id, dialect };
        let request = Received::new(origin, json, arrived);
        // The script is the test's code and may block, while other streams must go on.
        let plan = tokio::task::spawn_blocking(move || self.shared.api.plan(request, envelope)).await?;
        playback.respond(plan).await
    }
}

/// Reads to the end, so that the client gets its answer, but keeps little more than the limit.
async fn read(mut body: Incoming) -> Result<Bytes, hyper::Error> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        if let (Some(data), ..=MAX_BODY_BYTES) = (frame?.data_ref(), bytes.len()) {
            bytes.extend_from_slice(data);
        }
    }
    Ok(bytes.into_boxed_slice().into())
}
