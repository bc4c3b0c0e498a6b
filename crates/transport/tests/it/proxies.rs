use agent_testkit::Server;
use agent_transport::{Client, ClientBuilder, ErrorKind};
use tokio::join;

use crate::peers::{OK, Port, Proxy, ask, get, patient, reply, tls_api};

fn through(proxy: &Proxy, login: &str, server: &Server) -> ClientBuilder {
    Client::builder().https_proxy(format!("http://{login}@{}", proxy.address)).ca_file(server.ca_file())
}

#[tokio::test]
async fn one_tunnel_carries_tls_requests_and_keeps_the_password_from_the_server() {
    let server = tls_api();
    let proxy = Proxy::to(&server).await;
    let client = through(&proxy, Proxy::LOGIN, &server).build().unwrap();
    client.preconnect(&server.url().parse().unwrap());
    ask(&client, &server).await.unwrap();
    ask(&client, &server).await.unwrap();

    let [head] = &proxy.heads()[..] else { panic!("{:?}", proxy.heads()) };
    assert!(head.starts_with(&format!("CONNECT {} HTTP/1.1", server.address())), "{head}");
    assert!(server.request(0).is_http2());
    assert_eq!(server.request(0).header("proxy-authorization"), None);
}

#[tokio::test]
async fn a_wrong_password_is_explained_and_never_shown() {
    let server = tls_api();
    let proxy = Proxy::to(&server).await;
    let builder = through(&proxy, "me:hunter2", &server);
    let client = builder.clone().build().unwrap();
    let error = ask(&client, &server).await.unwrap_err();
    assert_eq!((error.kind(), error.is_transient()), (ErrorKind::Proxy, false));
    assert!(error.to_string().contains("user and password"), "{error}");
    let shown = format!("{error:?} {builder:?} {client:?} {:?}", client.proxy_for(&server.url().parse().unwrap()));
    assert!(shown.contains(&proxy.address) && !shown.contains("hunter2"), "{shown}");
    assert_eq!(server.connection_count(), 0);
}

#[tokio::test]
async fn a_certificate_is_checked_against_the_name_behind_the_proxy() {
    let server = tls_api();
    let proxy = Proxy::to(&server).await;
    let client = through(&proxy, Proxy::LOGIN, &server).build().unwrap();
    // The proxy leads every name to the test's server, so this one is never looked up.
    let error = get(&client, "https://api.invalid/", patient()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Certificate, "{error}");
}

#[tokio::test]
async fn only_a_proxy_s_passing_failures_are_worth_a_retry() {
    let server = tls_api();
    for (status, is_transient) in [(401, false), (403, false), (407, false), (429, true), (502, true), (503, true)] {
        let port = Port::open().await;
        let client = Client::builder().https_proxy(&port.url).ca_file(server.ca_file()).build().unwrap();
        let refusal = format!("HTTP/1.1 {status} No\r\nconnection: close\r\n\r\n<html>No</html>");
        let (outcome, ()) = join!(ask(&client, &server), async { drop(port.answer(&refusal).await) });
        let error = outcome.unwrap_err();
        assert_eq!(error.is_transient(), is_transient, "{error}");
        assert!(error.to_string().contains(&format!(": {status}")), "{error}");
    }
}

#[tokio::test]
async fn a_plain_request_goes_to_the_proxy_with_its_whole_url() {
    let (proxy, target) = (Port::open().await, Port::open().await);
    let client = Client::builder().http_proxy(proxy.url.replace("//", &format!("//{}@", Proxy::LOGIN))).build();
    let (client, url) = (client.unwrap(), format!("{}/a?b", target.url));
    let (response, head) = join!(get(&client, &url, patient()), async { reply(&mut proxy.accept().await, OK).await });
    assert_eq!(response.unwrap().status(), 200);
    assert!(head.starts_with(&format!("GET {url} ")) && head.contains(Proxy::ENCODED_LOGIN), "{head}");
}

#[tokio::test]
async fn a_listed_host_is_reached_directly() {
    let server = tls_api();
    let proxy = Proxy::to(&server).await;
    ask(&through(&proxy, Proxy::LOGIN, &server).no_proxy("127.0.0.1").build().unwrap(), &server).await.unwrap();
    assert_eq!(proxy.heads(), [""; 0]);
}

#[test]
fn the_bypass_list_takes_the_forms_that_people_write() {
    for (list, url, is_direct) in [
        ("", "https://localhost", false),
        ("*", "https://a.test", true),
        ("*", "https://192.0.2.1", true),
        ("a.test", "https://a.test", true),
        ("a.test", "https://x.a.test", true),
        ("a.test", "https://xa.test", false),
        (".a.test", "https://x.a.test", true),
        ("*.a.test", "https://x.a.test", true),
        ("A.Test", "https://x.a.TEST", true),
        ("b.test, a.test", "https://a.test", true),
        ("b.test a.test", "https://a.test", true),
        ("b.test\n\ta.test\n", "https://a.test", true),
        ("b.test,,", "https://a.test", false),
        ("a.test:443", "https://a.test", true),
        ("a.test:8443", "https://a.test", false),
        ("192.0.2.0/24", "https://192.0.2.7", true),
        ("192.0.2.0/24", "https://198.51.100.7", false),
        ("::1", "https://[::1]:8443", true),
        ("[::1]:8443", "https://[::1]:8443", true),
    ] {
        let client = Client::builder().https_proxy("proxy.test:3128").no_proxy(list).build().unwrap();
        assert_eq!(client.proxy_for(&url.parse().unwrap()).is_none(), is_direct, "{url} with {list:?}");
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_an_error_that_hides_its_password() {
    for url in ["socks5://me:hunter2@proxy.test", "ftp://proxy.test", "http://", "http://me:hunter2 x@proxy.test"] {
        let error = Client::builder().https_proxy(url).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}
