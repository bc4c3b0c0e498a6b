//! Keyless sign-in.

use agent_testkit::{Server, call, raw, say};
use serde_json::json;

use crate::{
    providers::{
        issuer::{assert_nowhere, body},
        provider::Provider::Anthropic,
    },
    support::Project,
};

const IDENTITY: &str = "eyJ.dummy-identity-token.0123456789";
const ACCESS: &str = "dummy-access-token-0123456789";

#[test]
fn a_job_signs_in_with_its_identity_token_which_commands_do_not_get() {
    let project = Project::without_git();
    let file = project.write(project.outside("token"), IDENTITY);
    let command =
        format!("echo \"[$ANTHROPIC_IDENTITY_TOKEN_FILE$ACTIONS_ID_TOKEN_REQUEST_TOKEN]\"; cat {}", file.display());
    let granted = raw(200, "application/json", json!({"access_token": ACCESS, "expires_in": 600}).to_string());
    let script = [call("Bash", json!({"command": command})), say("Done.")];
    let server = Server::builder().key(ACCESS).side_route("/v1/oauth/token", granted).start(script);
    let agent = || {
        (Anthropic.without_credential(&project, &server).allow_all().arg("--debug=trace"))
            .env("ANTHROPIC_IDENTITY_TOKEN_FILE", &file)
            .env("ANTHROPIC_FEDERATION_RULE_ID", "fdrl_1")
            .env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "dummy-request-token")
    };
    agent().run().assert_code(2).assert_stderr_has("ANTHROPIC_ORGANIZATION_ID");

    let run = agent().env("ANTHROPIC_ORGANIZATION_ID", "org").env("ANTHROPIC_SERVICE_ACCOUNT_ID", "svac_1").run();
    let exchange = body(&server.side_log().last_request());
    assert!(exchange.contains(IDENTITY) && exchange.contains("svac_1"), "{exchange}");
    assert!(server.request(1).result_texts()[0].starts_with("[]") && !server.request(1).contains(IDENTITY));
    assert_nowhere(&[IDENTITY, ACCESS], &project, run.assert_success());
}
