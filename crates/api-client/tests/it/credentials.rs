use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use agent_api_client::{Anthropic, Credential, CredentialSource};
use agent_core::{Model, ModelError, ModelErrorKind, Unobserved, async_trait};
use agent_testkit::{Answer, Script, Server, error, raw, say};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::support::{KEY, hello, options, provider};

/// Gives `key-1`, `key-2` and so on.
#[derive(Default)]
struct Rotating(AtomicUsize);

#[async_trait]
impl CredentialSource for Rotating {
    async fn fetch(&self) -> Result<Credential, ModelError> {
        Ok(Credential::api_key(format!("key-{}", self.0.fetch_add(1, Ordering::SeqCst) + 1)))
    }
}

#[tokio::test]
async fn a_key_or_a_token_goes_in_its_own_header_without_what_clung_to_it() {
    for (credential, expected) in [
        (Credential::api_key("\u{feff}k\r\n"), [Some("k"), None]),
        (Credential::bearer(" t\n"), [None, Some("Bearer t")]),
    ] {
        let server = Server::start(say("Hi"));
        let model = Anthropic::new(options(&server).credential(credential)).unwrap();
        model.call(hello("opus"), &Unobserved).await.unwrap();
        let sent = server.request(0);
        assert_eq!([sent.header("x-api-key"), sent.header("authorization")], expected);
    }
}

#[tokio::test]
async fn a_rejected_credential_is_renewed_once_for_all_who_wait() {
    let (server, source) =
        (Server::builder().key("key-2").start(Script::always(say("Hi"))), Arc::<Rotating>::default());
    let model = Anthropic::new(options(&server).credential_source(source.clone())).unwrap();
    try_join_all((0..8).map(|_| model.call(hello("opus"), &Unobserved))).await.unwrap();
    assert_eq!(source.0.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn a_second_rejection_is_final_and_so_is_the_first_of_a_fixed_key() {
    let server = Server::builder().key("another").start([]);
    let renewing = Anthropic::new(options(&server).credential_source(Arc::<Rotating>::default())).unwrap();
    for (model, requests_so_far) in [(renewing, 2), (provider(&server), 3)] {
        assert_eq!(model.call(hello("opus"), &Unobserved).await.unwrap_err().kind, ModelErrorKind::Authentication);
        assert_eq!(server.request_count(), requests_so_far);
    }
}

#[tokio::test]
async fn nothing_shows_a_secret_that_the_server_quotes() {
    let quoted = format!("Saw {KEY}, Bearer header-secret and /v1/messages?key=query-secret");
    for answer in [
        error(401, &quoted),
        raw(404, "text/html", format!("<p>{quoted}</p>")),
        raw(200, "text/plain", quoted.clone()),
        Answer::new().event(json!({"type": "error", "error": {"message": quoted}})),
    ] {
        let server = Server::start(answer);
        let options = options(&server).headers("X-Gateway: Bearer header-secret");
        let options = options.base_url(format!("{}?key=query-secret", server.url()));
        let model = Anthropic::new(options.clone()).unwrap();
        let error = model.call(hello("opus"), &Unobserved).await.unwrap_err();
        assert_eq!(error.message.matches("[masked]").count(), 3, "{error}");
        let shown = format!("{error:?} {options:?} {model:?} {} {:?}", model.base_url(), Credential::api_key(KEY));
        assert!(!shown.contains(KEY) && !shown.contains("-secret"), "{shown}");
    }
}

#[tokio::test]
async fn a_mistake_in_a_setting_does_not_show_the_secret_in_it() {
    let server = Server::start([]);
    let address = server.address();
    let urls = [format!("http://me:hunter2@{address}"), format!("{address}/?k=hunter2"), "http://h unter2".to_owned()];
    let wrong = urls.map(|url| options(&server).base_url(url));
    for options in wrong.into_iter().chain([options(&server).headers("Bearer hunter2")]) {
        assert!(!Anthropic::new(options).unwrap_err().to_string().contains("unter2"));
    }

    let model = Anthropic::new(options(&server).credential(Credential::api_key("hunter2\nmore"))).unwrap();
    let error = model.call(hello("opus"), &Unobserved).await.unwrap_err();
    assert!(error.message.contains("line break") && !error.message.contains("hunter2"), "{error}");
    assert_eq!(server.connection_count(), 0);
}
