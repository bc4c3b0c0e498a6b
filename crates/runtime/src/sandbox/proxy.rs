//! The HTTP proxy through which sandboxed commands reach the allowed hosts, and the relays to services on localhost.

use std::{
    convert::Infallible,
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_process::Sandbox;
use agent_transport::{Body, Client, Timeouts, is_public};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version, header};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

/// The most connections that one listener serves at once. Further ones wait.
const MAX_CONNECTIONS: usize = 256;
/// The largest body of a plain HTTP request. A tunnel has no limit.
const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_SILENCE: Duration = Duration::from_secs(600);
/// The pause after `accept` fails, as it does while the process has no descriptor to spare.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// The headers that concern one connection, and so are not passed on.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

type Answer = Response<Either<Body, Full<Bytes>>>;
/// The copying for a `CONNECT`, which starts once hyper has let go of the connection.
type Tunnel = Mutex<Option<BoxFuture<'static, ()>>>;

/// Serves a sandbox's listeners until it is dropped.
#[derive(Default)]
pub(crate) struct Proxy {
    tasks: JoinSet<()>,
}

impl Proxy {
    /// `client` goes on through the job's own proxy, if there is one.
    pub(crate) fn serve(sandbox: Option<&Sandbox>, client: &Client) -> io::Result<Self> {
        let mut proxy = Self::default();
        let Some((sandbox, listeners)) = sandbox.and_then(|sandbox| Some((sandbox, sandbox.take_listeners()?))) else {
            return Ok(proxy);
        };
        let gateway = Gateway { sandbox: sandbox.clone(), client: client.clone() };
        proxy.accept(listeners.proxy, move |stream| gateway.clone().serve(stream))?;
        for (listener, targets) in listeners.relays {
            proxy.accept(listener, move |stream| relay(stream, targets.clone()))?;
        }
        Ok(proxy)
    }

    fn accept<Work: Future<Output = ()> + Send + 'static>(
        &mut self,
        listener: std::net::TcpListener,
        serve: impl Fn(TcpStream) -> Work + Send + 'static,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        self.tasks.spawn(async move {
            let mut open = JoinSet::new();
            loop {
                tokio::select! {
                    Some(_) = open.join_next() => {}
                    accepted = listener.accept(), if open.len() < MAX_CONNECTIONS => match accepted {
                        Ok((stream, _)) => {
                            // Only speed depends on this.
                            let _ = stream.set_nodelay(true);
                            open.spawn(serve(stream));
                        }
                        Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                    },
                }
            }
        });
        Ok(())
    }
}

/// A failure closes the command's connection, which is how the command learns of it.
async fn relay(mut inside: TcpStream, targets: Vec<SocketAddr>) {
    if let Ok(mut outside) = TcpStream::connect(&*targets).await {
        let _ = outside.set_nodelay(true);
        let _ = copy_bidirectional(&mut inside, &mut outside).await;
    }
}

#[derive(Clone)]
struct Gateway {
    sandbox: Sandbox,
    client: Client,
}

impl Gateway {
    async fn serve(self, stream: TcpStream) {
        let tunnel = Tunnel::default();
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request, &tunnel).await) });
        // A connection that breaks is the command's to report.
        let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades().await;
        if let Some(copying) = tunnel.into_inner() {
            copying.await;
        }
    }

    async fn answer(&self, request: Request<Incoming>, tunnel: &Tunnel) -> Answer {
        let uri = request.uri();
        let default_port = if uri.scheme_str() == Some("http") { 80 } else { 443 };
        let Some((host, port)) = uri.host().map(|host| (host.to_owned(), uri.port_u16().unwrap_or(default_port)))
        else {
            return text(StatusCode::BAD_REQUEST, "This is the sandbox's proxy, and a request must name a host.");
        };
        if !self.sandbox.host_rules().allows(&host, port) {
            return self.refuse(&host, port);
        }
        // The client connects to the very addresses that this guard has seen.
        let refused = Arc::new(OnceLock::<IpAddr>::new());
        let client = self.client.with_address_guard({
            let (sandbox, host, refused) = (self.sandbox.clone(), host.clone(), refused.clone());
            move |ip| {
                let is_allowed = sandbox.host_rules().allows_address(&host, (ip, port).into(), is_public(ip));
                if !is_allowed {
                    refused.get_or_init(|| ip);
                }
                is_allowed
            }
        });
        let outcome = match *request.method() {
            Method::CONNECT => connect(&client, request, &format!("{host}:{port}"), tunnel).await,
            _ => forward(&client, request).await,
        };
        outcome.unwrap_or_else(|error| match refused.get() {
            Some(ip) => self.refuse(&ip.to_string(), port),
            None => text(StatusCode::BAD_GATEWAY, &format!("The sandbox's proxy failed: {error}.")),
        })
    }

    fn refuse(&self, host: &str, port: u16) -> Answer {
        match self.sandbox.refuse(host, port) {
            Some(refusal) => text(StatusCode::FORBIDDEN, &format!("The sandbox {refusal}.")),
            None => text(StatusCode::BAD_REQUEST, "The sandbox's proxy cannot read this host's name."),
        }
    }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

async fn connect(
    client: &Client,
    request: Request<Incoming>,
    target: &str,
    tunnel: &Tunnel,
) -> Result<Answer, Failure> {
    let uri: Uri = format!("https://{target}").parse()?;
    let mut outside = client.tunnel(&uri, Timeouts::default()).await?;
    let upgrade = hyper::upgrade::on(request);
    *tunnel.lock() = Some(Box::pin(async move {
        if let Ok(inside) = upgrade.await {
            let _ = copy_bidirectional(&mut TokioIo::new(inside), &mut outside).await;
        }
    }));
    Ok(Response::new(Either::Right(Full::default())))
}

async fn forward(client: &Client, request: Request<Incoming>) -> Result<Answer, Failure> {
    let (mut head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await?.to_bytes();
    remove_hop_by_hop(&mut head.headers);
    // The URL was judged, so the server must hear the URL's host and no other.
    head.headers.remove(header::HOST);
    head.version = Version::HTTP_11;
    let mut response = client.send(Request::from_parts(head, body), Timeouts::silence(MAX_SILENCE)).await?;
    remove_hop_by_hop(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(Either::Left))
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let named: Vec<_> = lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn text(status: StatusCode, message: &str) -> Answer {
    let mut response = Response::new(Either::Right(Full::from(format!("{message}\n"))));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain"));
    response
}
