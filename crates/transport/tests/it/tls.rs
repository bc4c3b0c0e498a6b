use std::fs;

use agent_testkit::Server;
use agent_transport::{Client, ErrorKind};
use tempfile::TempDir;

use crate::peers::{ask, get, patient, tls_api, trusting};

#[tokio::test]
async fn an_untrusted_certificate_is_named_and_not_worth_a_retry() {
    let (server, other) = (tls_api(), tls_api());
    for client in [Client::new(), trusting(&other)] {
        let error = ask(&client, &server).await.unwrap_err();
        assert_eq!((error.kind(), error.is_transient()), (ErrorKind::Certificate, false));
        assert!(error.to_string().contains("certificate"), "{error}");
    }
    assert_eq!(server.request_count(), 0);
}

#[tokio::test]
async fn a_ca_file_works_however_it_was_saved() {
    let (server, other, folder) = (tls_api(), tls_api(), TempDir::new().unwrap());
    let pem = fs::read_to_string(server.ca_file()).unwrap();
    let bundle = format!("# Two roots\n\n{}\n{pem}", fs::read_to_string(other.ca_file()).unwrap());
    let utf16 = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [format!("\u{feff}{pem}"), pem.replace('\n', "\r\n"), pem.trim_end().to_owned(), bundle];
    for content in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let path = folder.path().join("ca.pem");
        fs::write(&path, content).unwrap();
        let client = Client::builder().ca_file(path).build().unwrap();
        client.check_ca_files().await.unwrap();
        ask(&client, &server).await.unwrap();
    }
}

#[tokio::test]
async fn a_bad_ca_file_is_named() {
    let (server, folder) = (tls_api(), TempDir::new().unwrap());
    let path = |name| folder.path().join(name);
    fs::write(path("empty"), "").unwrap();
    fs::write(path("words"), "not a certificate").unwrap();
    fs::write(path("damaged"), "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n").unwrap();
    fs::File::create(path("huge")).unwrap().set_len(17 << 20).unwrap();
    fs::create_dir(path("folder")).unwrap();
    for name in ["missing", "empty", "words", "damaged", "huge", "folder"] {
        let client = Client::builder().ca_file(path(name)).build().unwrap();
        for error in [client.check_ca_files().await.unwrap_err(), ask(&client, &server).await.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Certificate);
            assert!(error.to_string().contains(path(name).to_str().unwrap()), "{error}");
        }
    }
}

#[tokio::test]
async fn plain_http_reads_no_roots() {
    let server = Server::start(agent_testkit::say("Hello"));
    ask(&Client::builder().ca_file("missing.pem").build().unwrap(), &server).await.unwrap();
}

#[tokio::test]
async fn https_to_a_plain_port_says_so() {
    let server = Server::start([]);
    let error = get(&Client::new(), &server.url().replace("http", "https"), patient()).await.unwrap_err();
    assert!(!error.is_transient() && error.to_string().contains("does not speak TLS"), "{error}");
}

#[tokio::test]
async fn a_ca_file_that_was_missing_is_looked_for_again() {
    let (server, folder) = (tls_api(), TempDir::new().unwrap());
    let path = folder.path().join("ca.pem");
    let client = Client::builder().ca_file(&path).build().unwrap();
    assert_eq!(ask(&client, &server).await.unwrap_err().kind(), ErrorKind::Certificate);
    fs::copy(server.ca_file(), path).unwrap();
    ask(&client, &server).await.unwrap();
}
