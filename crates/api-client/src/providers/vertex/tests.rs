//! The rarer kinds of credential, against stand-ins on loopback. The binary's tests cover the common ones.

use std::collections::HashMap;

use agent_core::ModelError;
use agent_process::Launcher;
use agent_testkit::{Received, Script, Server, raw};
use agent_transport::Client;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::sign_in::SignIn;

const ALLOWED: &[(&str, &str)] = &[("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", "1")];

fn issuer() -> Server {
    let routes = [
        ("/token", r#"{"access_token": "granted", "expires_in": 3600}"#),
        ("/subject", "identity"),
        ("/session", "session-token"),
        ("/zone", "eu-west-1b"),
        ("/roles", "ci"),
        ("/roles/ci", r#"{"AccessKeyId": "ROLE", "SecretAccessKey": "role-secret", "Token": "role-token"}"#),
    ];
    let always = |body: &str| Script::always(raw(200, "text/plain", body.to_owned()));
    routes.iter().fold(Server::builder(), |server, (path, body)| server.side_route(*path, always(body))).start([])
}

fn federation(issuer: &Server, source: Value) -> Value {
    json!({
        "type": "external_account", "audience": "pool", "subject_token_type": "kind",
        "token_url": format!("{}/token", issuer.url()), "credential_source": source,
    })
}

/// Signs in, and returns the last request to the issuer and its form.
async fn sign_in(
    issuer: &Server,
    file: &Value,
    variables: &[(&str, &str)],
) -> Result<(Received, HashMap<String, String>), ModelError> {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file.to_string()).unwrap();
    let sign_in = SignIn { client: Client::new(), launcher: Launcher::new(variables.iter().copied()) };
    assert_eq!(sign_in.with_file(saved.path()).await?.secret.expose_secret(), "granted");
    let request = issuer.side_log().requests().pop().unwrap();
    let form = form_urlencoded::parse(request.bytes()).into_owned().collect();
    Ok((request, form))
}

#[tokio::test]
async fn a_workforce_pool_names_its_project_or_its_client() {
    let issuer = issuer();
    let mut file = federation(&issuer, json!({"url": format!("{}/subject", issuer.url())}));
    file["workforce_pool_user_project"] = "payer".into();
    let (request, form) = sign_in(&issuer, &file, &[]).await.unwrap();
    assert_eq!((&*form["options"], request.header("authorization")), (r#"{"userProject":"payer"}"#, None));

    (file["client_id"], file["client_secret"]) = ("id".into(), "secret".into());
    let (request, form) = sign_in(&issuer, &file, &[]).await.unwrap();
    assert_eq!((form.get("options"), request.header("authorization")), (None, Some("Basic aWQ6c2VjcmV0")));

    (file["type"], file["refresh_token"]) = ("external_account_authorized_user".into(), "again".into());
    let (request, _) = sign_in(&issuer, &file, &[]).await.unwrap();
    assert_eq!(request.bytes(), b"grant_type=refresh_token&refresh_token=again");
    assert_eq!(request.header("authorization"), Some("Basic aWQ6c2VjcmV0"));
}

#[tokio::test]
async fn a_program_runs_only_if_allowed_and_its_saved_token_has_expired() {
    let (issuer, saved) = (issuer(), tempfile::NamedTempFile::new().unwrap());
    let output = |token, expiry: i64| json!({"success": true, "id_token": token, "expiration_time": expiry});
    let command = format!("/bin/echo {}", output("fresh", i64::MAX));
    let file = federation(&issuer, json!({"executable": {"command": command, "output_file": saved.path()}}));
    let refusal = sign_in(&issuer, &file, &[]).await.unwrap_err();
    assert!(refusal.message.contains(ALLOWED[0].0) && !refusal.is_transient(), "{refusal}");

    for (expiry, expected) in [(1, "fresh"), (i64::MAX, "saved")] {
        std::fs::write(&saved, output("saved", expiry).to_string()).unwrap();
        assert_eq!(sign_in(&issuer, &file, ALLOWED).await.unwrap().1["subject_token"], expected);
    }
}

#[tokio::test]
async fn a_program_that_fails_or_hangs_is_explained() {
    let issuer = issuer();
    for (command, timeout, words) in [
        (r#"/bin/echo {"success":false,"code":"401","message":"Denied"}"#, 60_000, "401 Denied"),
        ("/bin/echo hello", 60_000, "not JSON"),
        ("/bin/sleep 600", 1, "the program"),
    ] {
        let file = federation(&issuer, json!({"executable": {"command": command, "timeout_millis": timeout}}));
        let error = sign_in(&issuer, &file, ALLOWED).await.unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
    assert_eq!(issuer.side_log().request_count(), 0);
}

#[tokio::test]
async fn aws_keys_come_from_variables_or_else_from_the_instance() {
    let keys = [("AWS_REGION", "us-east-2"), ("AWS_ACCESS_KEY_ID", "KEY"), ("AWS_SECRET_ACCESS_KEY", "key-secret")];
    for (variables, id, region, token) in
        [(&keys[..], "KEY", "us-east-2", None), (&[], "ROLE", "eu-west-1", Some("role-token"))]
    {
        let issuer = issuer();
        let at = |path| format!("{}/{path}", issuer.url());
        let source = json!({
            "environment_id": "aws1", "region_url": at("zone"), "url": at("roles"), "imdsv2_session_token_url": at("session"),
        });
        let (_, form) = sign_in(&issuer, &federation(&issuer, source), variables).await.unwrap();
        let (decoded, _) = form_urlencoded::parse(form["subject_token"].as_bytes()).next().unwrap();
        let signed: Value = serde_json::from_str(&decoded).unwrap();
        let headers = signed["headers"].as_array().unwrap();
        let header = |name: &str| headers.iter().find(|header| header["key"] == name)?["value"].as_str();

        assert_eq!(
            signed["url"],
            format!("https://sts.{region}.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15")
        );
        assert_eq!((header("x-goog-cloud-target-resource"), header("x-amz-security-token")), (Some("pool"), token));
        let authorization = header("Authorization").unwrap();
        for part in [&format!("Credential={id}/"), &format!("/{region}/sts/"), ";x-goog-cloud-target-resource,"] {
            assert!(authorization.contains(part), "{authorization}");
        }
        assert!(!decoded.contains("-secret"));
        let requests = issuer.side_log().requests();
        let with_session =
            requests.iter().filter(|get| get.header("x-aws-ec2-metadata-token") == Some("session-token"));
        assert_eq!(with_session.count(), if variables.is_empty() { 3 } else { 0 });
    }
}
