mod connection;
mod playback;
#[cfg(feature = "tls")]
mod tls;

use std::{
    net::{Ipv4Addr, SocketAddr},
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{net::TcpSocket, sync::oneshot};

use crate::{ChatServer, Log, Rules, Script, api::Api, dialect::Access};

/// Room for a thousand clients that connect at once.
const BACKLOG: u32 = 4096;

/// The Messages API, in every dialect, on a free loopback port, served by a thread of its own until this is dropped.
///
/// It dereferences to its [`Log`].
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    url: String,
    shared: Arc<ServerState>,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug)]
struct ServerState {
    api: Api,
    access: Access,
    chat_server: ChatServer,
    side_routes: Vec<(String, Mutex<Script>)>,
    side_log: Log,
    connections: AtomicUsize,
    other_requests: Mutex<Vec<String>>,
    #[cfg(feature = "tls")]
    tls: Option<tls::Tls>,
}

/// Sets a [`Server`] up.
#[derive(Debug, Default)]
#[must_use]
pub struct ServerBuilder {
    rules: Rules,
    access: Access,
    chat_server: ChatServer,
    side_routes: Vec<(String, Mutex<Script>)>,
    forget_bodies: bool,
    #[cfg(feature = "tls")]
    tls: bool,
}

impl ServerBuilder {
    /// Simulates an API with these rules.
    pub fn rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Gives every model a window of so many tokens: short for [`Rules::window`].
    pub fn window(self, tokens: u64) -> Self {
        Self { rules: self.rules.window(tokens), ..self }
    }

    /// Accepts only this key. Otherwise any will do, but one is needed except for chat completions. Of a request
    /// signed for AWS, the access key id counts.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { access: Access::OneKey(key.into()), ..self }
    }

    /// Serves Chat Completions as this service does.
    pub fn chat_server(self, chat_server: ChatServer) -> Self {
        Self { chat_server, ..self }
    }

    /// Asks for no credential, like a gateway that adds its own.
    pub fn keyless(self) -> Self {
        Self { access: Access::Open, ..self }
    }

    /// Stands in for another service, such as an issuer of tokens: requests for this path get the script's
    /// [`raw`](crate::raw) answers and other failures, and go to [`Server::side_log`].
    pub fn side_route(mut self, path: impl Into<String>, script: impl Into<Script>) -> Self {
        self.side_routes.push((path.into(), Mutex::new(script.into())));
        self
    }

    /// Logs requests without their bodies, for runs of thousands of turns. The script still sees them.
    pub fn forget_bodies(self) -> Self {
        Self { forget_bodies: true, ..self }
    }

    /// Serves TLS, with HTTP/2 on offer, under a new test CA: see [`Server::ca_file`].
    #[cfg(feature = "tls")]
    pub fn tls(self) -> Self {
        Self { tls: true, ..self }
    }

    /// Starts serving. Panics if the system has no port or thread to give.
    pub fn start(self, script: impl Into<Script>) -> Server {
        let shared = Arc::new(ServerState {
            api: Api::new(self.rules, script.into(), !self.forget_bodies),
            access: self.access,
            chat_server: self.chat_server,
            side_routes: self.side_routes,
            side_log: Log::default(),
            connections: AtomicUsize::new(0),
            other_requests: Mutex::default(),
            #[cfg(feature = "tls")]
            tls: self.tls.then(|| tls::Tls::generate().expect("a test CA")),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let bind = || {
            let _context = runtime.enter();
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            Ok::<_, std::io::Error>((socket.local_addr()?, socket.listen(BACKLOG)?))
        };
        let (address, listener) = bind().expect("a free loopback port");
        let url = format!("http://{address}");
        #[cfg(feature = "tls")]
        let url = if self.tls { format!("https://{address}") } else { url };

        let (stop, stopped) = oneshot::channel();
        runtime.spawn(connection::accept(listener, shared.clone()));
        let thread = thread::spawn(move || {
            let _ = runtime.block_on(stopped);
            // A function of the script may still be running, and must not hold the test up.
            runtime.shutdown_background();
        });
        Server { address, url, shared, thread: Some((stop, thread)) }
    }
}

impl Server {
    /// Plays this script under the default rules.
    pub fn start(script: impl Into<Script>) -> Self {
        Self::builder().start(script)
    }

    /// A server with other settings.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// The base URL, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections it has accepted.
    pub fn connection_count(&self) -> usize {
        self.shared.connections.load(Ordering::SeqCst)
    }

    /// The method and path of each request that asked for no reply, and so is not in the log.
    pub fn other_requests(&self) -> Vec<String> {
        self.shared.other_requests.lock().clone()
    }

    /// The requests for any [`side_route`](ServerBuilder::side_route).
    pub fn side_log(&self) -> &Log {
        &self.shared.side_log
    }

    /// Moves the clock by which cache entries expire forward.
    pub fn advance_clock(&self, time: Duration) {
        self.shared.api.advance_clock(time);
    }

    /// Empties the prompt cache, as an idle hour would.
    pub fn expire_cache(&self) {
        self.shared.api.expire_cache();
    }

    /// A PEM file of the CA that signed the certificate for `127.0.0.1` and `localhost`. Panics without TLS.
    #[cfg(feature = "tls")]
    #[track_caller]
    pub fn ca_file(&self) -> &std::path::Path {
        self.shared.tls.as_ref().expect("this server was started without `tls()`").ca_file()
    }
}

impl Deref for Server {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.shared.api.log
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
