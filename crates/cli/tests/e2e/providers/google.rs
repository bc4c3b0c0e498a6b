//! Vertex's credentials.

use agent_testkit::{Answer, Script, Server, ServerBuilder, error, raw, say};
use serde_json::{Value, json};

use crate::{
    providers::{
        issuer::{Proxy, assert_nowhere, authorization, body, crowd, two_rounds},
        provider::Provider::Vertex,
    },
    support::{Agent, Project},
};

const IDENTITY_TOKEN: &str = "dummy-identity-token-of-the-ci-job";
const METADATA_PATH: &str = "/computeMetadata/v1/instance/service-accounts/default/token";

fn answer(status: u16, body: Value) -> Answer {
    raw(status, "application/json", body.to_string())
}

/// Issues `access-token-0`, `access-token-1` and so on.
fn tokens(lifetime_seconds: u64) -> Script {
    let token = move |number| json!({"access_token": format!("access-token-{number}"), "expires_in": lifetime_seconds});
    Script::new((0..).map(move |number| answer(200, token(number))))
}

fn issuer(script: impl Into<Script>) -> ServerBuilder {
    let impersonated = answer(200, json!({"accessToken": "impersonated", "expireTime": "2099-01-01T00:00:00Z"}));
    (Server::builder().side_route("/token", script))
        .side_route("/ci", answer(200, json!({"value": IDENTITY_TOKEN})))
        .side_route("/impersonate", impersonated)
}

fn federation(project: &Project, issuer: &Server) -> Value {
    json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/ci",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/token", issuer.url()),
        "credential_source": {"file": project.write(project.outside("token"), format!("{IDENTITY_TOKEN}\n"))},
    })
}

/// Its key was made for this test, and opens nothing.
fn service_account() -> Value {
    json!({
        "type": "service_account",
        "project_id": "my-project",
        "client_email": "ci@my-project.example",
        "private_key_id": "1",
        "private_key": include_str!("throwaway_key.pem"),
    })
}

fn with_file<'a>(project: &Project, server: &'a Server, content: impl ToString) -> Agent<'a> {
    let file = project.write(project.outside("credentials.json"), content.to_string());
    Vertex.without_credential(project, server).env("GOOGLE_APPLICATION_CREDENTIALS", file)
}

fn bearers(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| authorization(request).replace("Bearer ", "")).collect()
}

#[test]
fn a_service_account_signs_its_own_token_however_its_file_was_saved() {
    let (project, server) = (Project::without_git(), Server::start(say("Hi")));
    let saved = format!("\u{feff}{:#}\n\n", service_account()).replace('\n', "\r\n");
    let run = with_file(&project, &server, saved).arg("--debug=trace").run();
    run.assert_success();
    let token = bearers(&server).remove(0);
    // A JSON web token, signed with 2,048 bits.
    assert!(token.starts_with("eyJ") && token.split('.').nth(2).unwrap().len() == 342, "{token}");
    assert_nowhere(&[&token, include_str!("throwaway_key.pem").lines().nth(2).unwrap()], &project, &run);
}

#[test]
fn a_service_account_impersonates_another() {
    let (project, server, issuer) = (Project::without_git(), Server::start(say("Hi")), issuer([]).start([]));
    let file = json!({
        "type": "impersonated_service_account",
        "service_account_impersonation_url": format!("{}/impersonate", issuer.url()),
        "source_credentials": service_account(),
    });
    with_file(&project, &server, file).run().assert_success();
    assert!(authorization(&issuer.side_log().request(0)).starts_with("Bearer eyJ"));
    assert_eq!(bearers(&server), ["impersonated"]);
}

#[test]
fn workload_identity_is_traded_once_and_shown_nowhere() {
    let (project, server, issuer) =
        (Project::without_git(), Server::start(two_rounds()), issuer(tokens(3600)).start([]));
    let run = with_file(&project, &server, federation(&project, &issuer)).arg("--debug=trace").run();
    assert_nowhere(&[IDENTITY_TOKEN, "access-token-0"], &project, run.assert_success());
    assert!(
        body(&issuer.side_log().request(0)).split('&').any(|field| field == format!("subject_token={IDENTITY_TOKEN}"))
    );
    assert_eq!(bearers(&server), ["access-token-0"; 2]);
}

#[test]
fn every_step_of_a_ci_sign_in_goes_through_the_proxy_and_under_the_named_ca() {
    let issuer = issuer(tokens(3600)).tls().start([]);
    let (project, server, proxy) = (Project::without_git(), Server::start(say("Hi")), Proxy::to(&issuer));
    let mut file = federation(&project, &issuer);
    file["service_account_impersonation_url"] = format!("{}/impersonate", issuer.url()).into();
    file["credential_source"] = json!({
        "url": format!("{}/ci?audience=google", issuer.url()),
        "headers": {"Authorization": "Bearer job-token"},
        "format": {"type": "json", "subject_token_field_name": "value"},
    });
    let agent = || with_file(&project, &server, &file).env("HTTPS_PROXY", &proxy.url);
    agent().env("NODE_EXTRA_CA_CERTS", issuer.ca_file()).run().assert_success();

    let steps = issuer.side_log().requests();
    assert_eq!(steps.iter().map(authorization).collect::<Vec<_>>(), ["Bearer job-token", "", "Bearer access-token-0"]);
    assert!(body(&steps[1]).contains(IDENTITY_TOKEN));
    assert_eq!(bearers(&server), ["impersonated"]);
    assert_eq!(proxy.tunnel_count(), issuer.connection_count());
    agent().run().assert_code(1).assert_stderr_has("certificate");
}

#[test]
fn gclouds_own_file_is_found_and_names_who_pays() {
    let (project, server, issuer) = (Project::without_git(), Server::start(say("Hi")), issuer(tokens(3600)).start([]));
    let file = json!({
        "type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "1//refresh",
        "quota_project_id": "payer", "token_uri": format!("{}/token", issuer.url()),
    });
    project.write_home(".config/gcloud/application_default_credentials.json", file.to_string());
    Vertex.without_credential(&project, &server).run().assert_success();
    assert!(body(&issuer.side_log().request(0)).contains("refresh_token=1%2F%2Frefresh"));
    assert_eq!(bearers(&server), ["access-token-0"]);
    assert_eq!(server.request(0).header("x-goog-user-project"), Some("payer"));
}

#[test]
fn a_token_from_the_metadata_server_is_replaced_at_its_end() {
    let project = Project::without_git();
    let server = Server::builder().side_route(METADATA_PATH, tokens(0)).start(two_rounds());
    let agent = Vertex.without_credential(&project, &server).env("GCE_METADATA_HOST", server.address().to_string());
    agent.run().assert_success();
    assert_eq!(server.side_log().request(0).header("metadata-flavor"), Some("Google"));
    assert_eq!(bearers(&server), ["access-token-0", "access-token-1"]);
}

#[test]
fn a_refused_token_is_replaced_once_for_all_who_wait() {
    let (project, issuer) = (Project::without_git(), issuer(tokens(3600)).start([]));
    let server = Server::start(crowd("access-token-0", error(401, "Expired")));
    with_file(&project, &server, federation(&project, &issuer)).run().assert_success();
    assert_eq!(bearers(&server).iter().filter(|token| *token == "access-token-1").count(), 6);
    assert_eq!(issuer.side_log().request_count(), 2);
}

#[test]
fn an_outage_of_the_issuer_is_retried_and_its_refusal_is_explained() {
    let refusal = json!({"error": "invalid_grant", "error_description": format!("{IDENTITY_TOKEN} is stale")});
    let issuer = issuer([answer(503, json!({})), answer(400, refusal)]).start([]);
    let (project, server) = (Project::without_git(), Server::start([]));
    let run = with_file(&project, &server, federation(&project, &issuer)).run();
    assert_nowhere(&[IDENTITY_TOKEN], &project, run.assert_code(1).assert_stderr_has("is stale"));
    assert_eq!((issuer.side_log().request_count(), server.request_count()), (2, 0));
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let mut keyless = service_account();
    keyless["private_key"] = "not a key".into();
    let (project, server) = (Project::without_git(), Server::start([]));
    for (content, fault) in [
        ("{\"type\":".to_owned(), "line 1"),
        (json!({"type": "other"}).to_string(), "\"other\" is not a known `type`"),
        (json!({"type": "authorized_user"}).to_string(), "`client_secret` is missing"),
        (keyless.to_string(), "key"),
        (" ".repeat(2 << 20), "at most 1 MiB"),
    ] {
        with_file(&project, &server, content)
            .run()
            .assert_code(1)
            .assert_stderr_has("credentials.json")
            .assert_stderr_has(fault);
    }
}
