//! What the tests of both clouds' expiring credentials share.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use agent_testkit::{Answer, Received, Script, Server, call, say};
use serde_json::json;

use crate::support::{Project, Run};

/// Two requests in one turn.
pub(crate) fn two_rounds() -> [Answer; 2] {
    [call("Glob", json!({"pattern": "*"})), say("Done.")]
}

/// Starts five subagents at once, and gives `refusal` to all but the first request with the `first` credential.
pub(crate) fn crowd(first: &'static str, refusal: Answer) -> Script {
    let job = || json!({"description": "A job", "prompt": "Do a job"});
    let start = (0..5).fold(Answer::new(), |reply, _| reply.call("Agent", job()));
    let is_stale = move |request: &Received| request.index() > 0 && authorization(request).contains(first);
    Script::new(std::iter::once(start).chain(std::iter::repeat(say("Done.")))).when(is_stale, Script::always(refusal))
}

pub(crate) fn authorization(request: &Received) -> &str {
    request.header("authorization").unwrap_or_default()
}

pub(crate) fn body(request: &Received) -> String {
    String::from_utf8_lossy(request.bytes()).into_owned()
}

/// Asserts that no secret is in the output, the log or the session.
#[track_caller]
pub(crate) fn assert_nowhere(secrets: &[&str], project: &Project, run: &Run) {
    let saved = project.command("grep").args(["-rh", ""]).arg(project.home().join(".claude")).output().unwrap();
    let saved = String::from_utf8_lossy(&saved.stdout);
    assert!(saved.contains("Go"), "no session was saved");
    for secret in secrets {
        let mut lines = [&*run.stdout, &*run.stderr, &*saved].into_iter().flat_map(str::lines);
        assert_eq!(lines.find(|line| line.contains(secret)), None, "{secret} was shown");
    }
}

/// A proxy whose tunnels all lead to one server.
pub(crate) struct Proxy {
    pub(crate) url: String,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    pub(crate) fn to(server: &Server) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.address());
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), tunnels: Arc::default() };
        let tunnels = proxy.tunnels.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                tunnels.fetch_add(1, Ordering::SeqCst);
                thread::spawn(move || tunnel(client, target));
            }
        });
        proxy
    }

    pub(crate) fn tunnel_count(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }
}

fn tunnel(mut client: TcpStream, target: SocketAddr) -> io::Result<()> {
    let (mut from_client, mut upstream) = (BufReader::new(client.try_clone()?), TcpStream::connect(target)?);
    (&mut from_client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut from_upstream = upstream.try_clone()?;
    thread::spawn(move || io::copy(&mut from_upstream, &mut client).and_then(|_| client.shutdown(Shutdown::Both)));
    io::copy(&mut from_client, &mut upstream)?;
    upstream.shutdown(Shutdown::Both)
}
