use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use agent_core::{Access, Tool, ToolOutput};
use agent_tools::WebFetch;
use agent_transport::Client;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::{assert_fails, context, run};

/// A web server on loopback, and a tool that may reach it.
struct Site {
    url: String,
    connections: Arc<AtomicUsize>,
    tool: WebFetch,
}

impl Site {
    /// `answer` is given the path, and gives the status with any headers, and the body.
    async fn start(answer: fn(&str) -> (String, Vec<u8>)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, connections) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<AtomicUsize>::default());
        let count = connections.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::SeqCst);
                let mut lines = BufReader::new(&mut socket).lines();
                let first = lines.next_line().await.unwrap().unwrap();
                while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
                let (head, body) = answer(first.split(' ').nth(1).unwrap());
                let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
                let _ = socket.write_all(&[head.as_bytes(), &body].concat()).await;
            }
        });
        Self { url, connections, tool: WebFetch::new(&Client::new()).private_hosts(|host| host == "127.0.0.1") }
    }

    async fn fetch(&self, path: &str) -> ToolOutput {
        run(&self.tool, json!({"url": format!("{}{path}", self.url), "prompt": "Ignored"})).await
    }

    fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn page(content_type: &str, body: impl Into<Vec<u8>>) -> (String, Vec<u8>) {
    (format!("200 OK\r\ncontent-type: {content_type}"), body.into())
}

#[tokio::test]
async fn pages_come_as_text_and_the_rest_as_errors() {
    let site = Site::start(|path| match path {
        "/html" => {
            page("text/html", "<script>x()</script><h1>&Eacute;tude</h1><p><a href='/b'>é</a><img src='data:,x'>")
        }
        "/latin" => page("text/plain; charset=\"ISO-8859-1\"", b"caf\xe9"),
        "/a%20%C3%A9" => page("application/json", "\u{feff}{\"a\": \"<b>\"}"),
        "/nested" => page("text/html", "<blockquote>".repeat(500) + "deep"),
        "/too-nested" => page("text/html", "<span>".repeat(20_000)),
        "/binary" => page("image/png", b"\x89PNG\0"),
        "/gzip" => ("200 OK\r\ncontent-encoding: gzip".to_owned(), b"x".into()),
        "/short" => ("200 OK\r\ncontent-length: 9".to_owned(), b"x".into()),
        _ => ("404 Not Found".to_owned(), b"No such page".into()),
    })
    .await;
    for (path, text) in [("/html", "# Étude\n\n[é](/b)"), ("/latin", "café"), ("/a é#part", "{\"a\": \"<b>\"}")] {
        assert_eq!(site.fetch(path).await.to_text(), text);
    }
    assert!(site.fetch("/nested").await.to_text().ends_with("> deep"));
    for (path, cause) in [
        ("/too-nested", "nested deeper"),
        ("/binary", "image/png"),
        ("/gzip", "compressed"),
        ("/short", "cut short"),
        ("/none", "404 Not Found.\nNo such page"),
    ] {
        assert_fails(site.fetch(path).await, cause);
    }
}

#[tokio::test]
async fn a_long_page_is_fetched_once_and_read_in_parts_until_it_expires() {
    let site = Site::start(|_| page("text/plain", "€".repeat(20_000))).await;
    let mut whole = String::new();
    while whole.len() < 60_000 {
        let part = run(&site.tool, json!({"url": site.url, "offset": whole.len()})).await.to_text();
        whole += part.lines().next().unwrap();
        assert_eq!(part.ends_with(&format!("offset={}.]", whole.len())), whole.len() < 60_000);
    }
    assert_eq!((whole, site.connections()), ("€".repeat(20_000), 1));
    assert_fails(run(&site.tool, json!({"url": site.url, "offset": 60_000})).await, "past the end");

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(15 * 60)).await;
    tokio::time::resume();
    site.fetch("/").await;
    assert_eq!(site.connections(), 2);
}

#[tokio::test]
async fn a_download_is_cut_at_its_limit() {
    let site = Site::start(|_| page("text/plain", vec![b'x'; 6 << 20])).await;
    let end = run(&site.tool, json!({"url": site.url, "offset": (5 << 20) - 1})).await;
    assert_eq!(end.to_text(), "x\n[The download was cut at the limit of 5 MiB.]");
}

#[tokio::test]
async fn a_server_that_keeps_dripping_is_given_up() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.readable().await.unwrap();
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        tokio::time::pause();
        while socket.write_all(b"x").await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    let tool = WebFetch::new(&Client::new()).private_hosts(|host| host == "127.0.0.1");
    assert_fails(run(&tool, json!({"url": url})).await, "did not finish in 60 s");
}

#[tokio::test]
async fn redirects_stay_on_the_server() {
    let site = Site::start(|path| match path.strip_prefix("/to?") {
        Some(place) => (format!("302 Found\r\nlocation: {place}"), Vec::new()),
        None if path == "/circle" => ("301 Moved\r\nlocation: circle".to_owned(), Vec::new()),
        None => page("text/plain", path),
    })
    .await;
    assert_eq!(site.fetch("/to?/there").await.to_text(), "/there");
    assert_fails(site.fetch("/circle").await, "10 redirects");
    let other = Site::start(|_| page("text/plain", "other")).await;
    assert_fails(site.fetch(&format!("/to?{}", other.url)).await, &format!("call WebFetch with {}/", other.url));
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn a_private_address_gets_no_connection_unless_its_host_is_named() {
    let site = Site::start(|_| page("text/plain", "private")).await;
    let by_name = json!({"url": site.url.replace("127.0.0.1", "localhost")});
    assert_fails(run(&site.tool, by_name).await, "WebFetch(domain:localhost)");
    assert_fails(run(&WebFetch::new(&Client::new()), json!({"url": site.url})).await, "WebFetch(domain:127.0.0.1)");
    assert_eq!(site.connections(), 0);
}

#[test]
fn rules_see_the_host_that_would_be_dialled() {
    let tool = WebFetch::new(&Client::new());
    let access = |url: &str| tool.inspect(&json!({"url": url}), &context()).map(|effects| effects.access);
    for (url, host) in [
        ("HTTPS://Docs.A.test:8443/x", "docs.a.test"),
        ("http://a.test\\@b.test/", "a.test"),
        ("http://bücher.test/", "xn--bcher-kva.test"),
        ("http://0x7f.1/", "127.0.0.1"),
    ] {
        assert_eq!(access(url), Ok(Access::Fetch(host.to_owned())));
    }
    for url in ["", "a.test/x", "file:///x", "https://a.test@b.test/", &format!("http://a.test/{:4000}x", "")] {
        assert!(access(url).is_err(), "{url}");
    }
}
