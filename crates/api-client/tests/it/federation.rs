//! Keyless sign-in.

use std::fs;

use agent_api_client::{Anthropic, Federation};
use agent_core::{Model, ModelErrorKind as Kind, Secrets, Unobserved};
use agent_testkit::{Answer, Script, Server, raw, say};
use serde_json::{Value, json};

use crate::support::{hello, options};

const IDENTITY: &str = "eyJ.dummy-identity-token.0123456789";

fn serve(exchanges: impl Into<Script>) -> Server {
    Server::builder()
        .key("access-token-0123456789")
        .side_route("/v1/oauth/token", exchanges)
        .start(Script::always(say("Hi")))
}

fn granted(seconds: u64) -> Answer {
    raw(200, "application/json", json!({"access_token": "access-token-0123456789", "expires_in": seconds}).to_string())
}

#[tokio::test]
async fn the_file_is_read_anew_for_each_exchange_and_both_tokens_are_masked() {
    let (server, file, secrets) =
        (serve([granted(0), granted(600)]), tempfile::NamedTempFile::new().unwrap(), Secrets::default());
    let federation = Federation::token_file(file.path(), "fdrl_1", "org").workspace("default").secrets(secrets.clone());
    let model = Anthropic::federated(options(&server), federation).unwrap();
    for token in ["first-identity-token", IDENTITY, "never-read"] {
        fs::write(&file, format!("{token}\n")).unwrap();
        model.call(hello("opus"), &Unobserved).await.unwrap();
    }
    let exchange = server.side_log().last_request();
    let expected = json!({
        "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": IDENTITY,
        "federation_rule_id": "fdrl_1", "organization_id": "org", "workspace_id": "default",
    });
    assert_eq!(serde_json::from_slice::<Value>(exchange.bytes()).unwrap(), expected);
    assert_eq!(exchange.header("anthropic-beta"), Some("oauth-2025-04-20,oidc-federation-2026-04-01"));
    assert_eq!(server.last_request().header("anthropic-beta"), Some("oauth-2025-04-20"));
    assert!(!secrets.mask(&format!("{IDENTITY} access-token-0123456789")).contains("0123456789"));
}

#[tokio::test]
async fn a_failure_names_its_cause_and_never_the_token() {
    let refused = json!({"error": "invalid_grant", "error_description": format!("No rule matches {IDENTITY}")});
    for (token, answer, kind, words) in [
        (IDENTITY, raw(401, "application/json", refused.to_string()), Kind::Authentication, "No rule matches [masked]"),
        (IDENTITY, raw(503, "text/html", "Down"), Kind::Connect, "503"),
        (IDENTITY, raw(200, "application/json", "{}"), Kind::Authentication, "lacks `access_token`"),
        ("-----BEGIN CERTIFICATE-----", granted(600), Kind::Authentication, "must be one JWT"),
    ] {
        let server = serve(answer);
        let model = Anthropic::federated(options(&server), Federation::token(token, "rule", "org")).unwrap();
        let error = model.call(hello("opus"), &Unobserved).await.unwrap_err();
        assert!(error.kind == kind && error.message.contains(words) && server.request_count() == 0, "{error:?}");
    }
    let in_the_clear = options(&serve([])).base_url("http://gateway.example");
    assert!(Anthropic::federated(in_the_clear, Federation::token(IDENTITY, "rule", "org")).is_err());
}

#[tokio::test]
async fn clients_share_the_one_exchange_that_an_identity_token_allows() {
    let (server, secrets) = (serve([granted(600), raw(401, "application/json", "{}")]), Secrets::default());
    for secrets in [Secrets::default(), secrets.clone()] {
        let federation = Federation::token(IDENTITY, "single-use", "org").secrets(secrets);
        Anthropic::federated(options(&server), federation).unwrap().call(hello("opus"), &Unobserved).await.unwrap();
    }
    assert_eq!(server.side_log().request_count(), 1);
    assert!(!secrets.mask("access-token-0123456789").contains("0123456789"));
}
