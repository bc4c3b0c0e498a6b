//! Bedrock's credentials and frames.

use agent_testkit::{Answer, Fault, Script, Server, error, raw, say};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    providers::{
        issuer::{Proxy, assert_nowhere, authorization, body, crowd, two_rounds},
        provider::{AWS_SECRET, KEY, Provider::Bedrock},
    },
    support::{Agent, Project},
};

const IDENTITY_TOKEN: &str = "dummy-identity-token-of-the-ci-job";
const SESSION_TOKEN: &str = "dummy-session-token-from-sts";

/// Issues the keys `ASIA0`, `ASIA1` and so on.
fn keys(lifetime_seconds: i64) -> Script {
    Script::from_fn(move |request| {
        let action = if body(request).contains("WithWebIdentity") { "AssumeRoleWithWebIdentity" } else { "AssumeRole" };
        let (number, end) = (request.index(), Timestamp::now() + SignedDuration::from_secs(lifetime_seconds));
        let keys = format!(
            "<AccessKeyId>ASIA{number}</AccessKeyId><SecretAccessKey>{AWS_SECRET}</SecretAccessKey>\
             <SessionToken>{SESSION_TOKEN}</SessionToken><Expiration>{end}</Expiration>"
        );
        let result = format!("<{action}Result><Credentials>{keys}</Credentials></{action}Result>");
        raw(200, "text/xml", format!("<{action}Response>{result}</{action}Response>"))
    })
}

fn sts(script: impl Into<Script>) -> Server {
    Server::builder().side_route("/", script).start([])
}

fn web_identity<'a>(project: &Project, server: &'a Server, sts: &Server) -> Agent<'a> {
    (Bedrock.without_credential(project, server).env("AWS_ENDPOINT_URL_STS", sts.url()))
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", project.write(project.outside("token"), IDENTITY_TOKEN))
        .env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/ci")
}

fn signers(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| authorization(request).split(['=', '/']).nth(1).unwrap().into()).collect()
}

#[test]
fn static_keys_sign_for_the_region_with_their_session_token() {
    let (project, server) = (Project::without_git(), Server::start(say("Hi")));
    Bedrock.agent(&project, &server).env("AWS_SESSION_TOKEN", SESSION_TOKEN).run().assert_success();
    assert_eq!(signers(&server), [KEY]);
    assert!(authorization(&server.request(0)).contains("/eu-west-1/bedrock/aws4_request"));
    assert_eq!(server.request(0).header("x-amz-security-token"), Some(SESSION_TOKEN));
}

#[test]
fn a_bearer_token_beats_keys() {
    let (project, server) = (Project::without_git(), Server::start(say("Hi")));
    Bedrock.agent(&project, &server).env("AWS_BEARER_TOKEN_BEDROCK", "api-key\n").run().assert_success();
    assert_eq!(authorization(&server.request(0)), "Bearer api-key");
}

#[test]
fn profiles_are_chosen_by_variable_or_by_settings() {
    let (project, server) = (Project::without_git(), Server::start(Script::always(say("Hi"))));
    let profile =
        |name| format!("[{name}]\r\naws_access_key_id = id-of-{name}\r\naws_secret_access_key = {AWS_SECRET}");
    project.write_home(".aws/credentials", ["default", "ci", "team"].map(profile).join("\r\n\r\n"));
    let agent = || Bedrock.without_credential(&project, &server);
    agent().run().assert_success();
    agent().env("AWS_PROFILE", "ci").run().assert_success();
    project.write_home(".claude/settings.json", json!({"env": {"AWS_PROFILE": "team"}}).to_string());
    agent().run().assert_success();
    assert_eq!(signers(&server), ["id-of-default", "id-of-ci", "id-of-team"]);
}

#[test]
fn a_profile_assumes_its_role() {
    let (project, server, sts) = (Project::without_git(), Server::start(say("Hi")), sts(keys(3600)));
    let role = "[default]\nrole_arn = arn:aws:iam::123456789012:role/ci\nsource_profile = base\n";
    project.write_home(".aws/config", role);
    project.write_home(".aws/credentials", "[base]\naws_access_key_id = BASE\naws_secret_access_key = secret\n");
    Bedrock.without_credential(&project, &server).env("AWS_ENDPOINT_URL_STS", sts.url()).run().assert_success();
    assert!(authorization(&sts.side_log().request(0)).contains("Credential=BASE/"));
    assert_eq!(signers(&server), ["ASIA0"]);
}

#[test]
fn web_identity_is_traded_once_and_shown_nowhere() {
    let (project, server, sts) = (Project::without_git(), Server::start(two_rounds()), sts(keys(3600)));
    let run = web_identity(&project, &server, &sts).arg("--debug=trace").run();
    assert_nowhere(&[IDENTITY_TOKEN, SESSION_TOKEN, AWS_SECRET], &project, run.assert_success());
    assert!(body(&sts.side_log().request(0)).contains(&format!("WebIdentityToken={IDENTITY_TOKEN}")));
    assert_eq!(signers(&server), ["ASIA0", "ASIA0"]);
    assert_eq!(server.request(0).header("x-amz-security-token"), Some(SESSION_TOKEN));
}

#[test]
fn keys_at_their_end_are_replaced_unasked() {
    let (project, server, sts) = (Project::without_git(), Server::start(two_rounds()), sts(keys(0)));
    web_identity(&project, &server, &sts).run().assert_success();
    assert_eq!(signers(&server), ["ASIA0", "ASIA1"]);
}

fn expired() -> Answer {
    error(403, format!("The security token included in the request is expired: {SESSION_TOKEN}"))
}

#[test]
fn refused_keys_are_replaced_once_for_all_who_wait() {
    let (project, server, sts) = (Project::without_git(), Server::start(crowd("ASIA0", expired())), sts(keys(3600)));
    web_identity(&project, &server, &sts).run().assert_success();
    assert_eq!(signers(&server).iter().filter(|id| *id == "ASIA1").count(), 6);
    assert_eq!(sts.side_log().request_count(), 2);
}

#[test]
fn a_second_refusal_ends_the_run() {
    let (project, server, sts) = (Project::without_git(), Server::start(Script::always(expired())), sts(keys(3600)));
    let run = web_identity(&project, &server, &sts).run();
    assert_nowhere(&[SESSION_TOKEN], &project, run.assert_code(1).assert_stderr_has("is expired"));
    assert_eq!(signers(&server), ["ASIA0", "ASIA1"]);
}

fn sts_error(status: u16, code: &str) -> Answer {
    raw(
        status,
        "text/xml",
        format!("<ErrorResponse><Error><Code>{code}</Code><Message>Sorry</Message></Error></ErrorResponse>"),
    )
}

#[test]
fn a_refusal_by_sts_is_final_and_an_outage_is_not() {
    for (status, reason, code) in [(403, "AccessDenied", 1), (503, "Unavailable", 75), (400, "Throttling", 75)] {
        let answer = sts_error(status, reason);
        let (project, server, sts) = (Project::without_git(), Server::start([]), sts(Script::always(answer)));
        let run = web_identity(&project, &server, &sts).env("CLAUDE_CODE_MAX_RETRIES", "0").run();
        run.assert_code(code).assert_stderr_has(reason);
        assert_eq!(server.request_count(), 0);
    }
}

#[test]
fn sts_is_reached_through_the_proxy_and_under_the_named_ca() {
    let sts = Server::builder().tls().side_route("/", keys(3600)).start([]);
    let (project, server, proxy) = (Project::without_git(), Server::start(say("Hi")), Proxy::to(&sts));
    let agent = || web_identity(&project, &server, &sts).env("HTTPS_PROXY", &proxy.url);
    agent().arg("--ca-file").arg(sts.ca_file()).run().assert_success();
    assert_eq!((proxy.tunnel_count(), sts.connection_count()), (1, 1));
    agent().run().assert_code(1).assert_stderr_has("certificate");
}

#[test]
fn a_bad_checksum_is_named() {
    let (project, server) = (Project::without_git(), Server::start([say("Ha").fail(Fault::Garbage), say("Hi")]));
    let retry = Bedrock.agent(&project, &server).run().assert_success().system("api_retry").remove(0);
    assert!(retry["message"].as_str().unwrap().contains("checksum"), "{retry}");
}

#[test]
fn betas_go_in_the_body() {
    let (project, server) = (Project::without_git(), Server::start(say("Hi")));
    Bedrock.agent(&project, &server).args(["--betas", "one-2026,two-2026"]).run().assert_success();
    let sent: serde_json::Value = body(&server.request(0)).parse().unwrap();
    let betas = sent["anthropic_beta"].as_array().unwrap();
    assert!(["one-2026", "two-2026"].iter().all(|name| betas.iter().any(|beta| beta == name)), "{betas:?}");
    assert_eq!(server.request(0).header("anthropic-beta"), None);
}
