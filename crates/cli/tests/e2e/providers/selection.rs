//! Choosing a provider and saying where it is.

use agent_testkit::{Server, say};

use crate::{
    providers::{
        issuer::authorization,
        provider::{
            KEY,
            Provider::{self, Anthropic, Bedrock, Foundry, OpenAi, Vertex},
            confined, turn,
        },
    },
    support::Project,
};

const CLOUDS: [(Provider, &str); 3] = [
    (Bedrock, "/model/global.anthropic.claude-opus-5-6/invoke-with-response-stream"),
    (Vertex, "/v1/projects/my-project/locations/global/publishers/anthropic/models/claude-opus-5-6:streamRawPredict"),
    (Foundry, "/anthropic/v1/messages"),
];

#[test]
fn a_variable_chooses_a_cloud_and_the_anthropic_key_stays_behind() {
    for (cloud, path) in CLOUDS {
        let (project, server) = (Project::without_git(), Server::builder().key(KEY).start(say("Hi")));
        let agent = cloud.connect(turn(&project, &server), &server).env("ANTHROPIC_API_KEY", "first-party");
        agent.env(&format!("CLAUDE_CODE_USE_{}", cloud.name().to_uppercase()), "1").run().assert_success();
        assert_eq!(server.request(0).path(), path);
        assert!(server.request(0).headers().all(|(_, value)| !value.contains("first-party")));
    }
}

#[test]
fn two_variables_are_an_error_unless_the_flag_decides() {
    let (project, server) = (Project::without_git(), Server::start(say("Hi")));
    let both = || turn(&project, &server).env("CLAUDE_CODE_USE_BEDROCK", "1").env("CLAUDE_CODE_USE_VERTEX", "true");
    both().run().assert_code(2).assert_stderr_has("CLAUDE_CODE_USE_BEDROCK and CLAUDE_CODE_USE_VERTEX");
    Anthropic.connect(both(), &server).args(["--provider", "anthropic"]).run().assert_success();
    assert_eq!(server.request(0).path(), "/v1/messages");
}

#[test]
fn a_models_prefix_chooses_when_nothing_else_does() {
    let (project, server) = (Project::without_git(), Server::start(say("Hi")));
    Bedrock.connect(turn(&project, &server), &server).args(["--model", "bedrock:opus"]).run().assert_success();
    assert_eq!(server.request(0).path(), CLOUDS[0].1);
}

#[test]
fn a_gateway_gets_no_credential_but_its_own() {
    for (cloud, _) in CLOUDS {
        for (token, expected) in [("", ""), ("gateway-token", "Bearer gateway-token")] {
            let (project, server) = (Project::without_git(), Server::builder().keyless().start(say("Hi")));
            let skip = format!("CLAUDE_CODE_SKIP_{}_AUTH", cloud.name().to_uppercase());
            cloud.agent(&project, &server).env(&skip, "1").env("ANTHROPIC_AUTH_TOKEN", token).run().assert_success();
            let request = server.request(0);
            assert_eq!((authorization(&request), request.header("x-api-key")), (expected, None), "{cloud:?}");
        }
    }
}

#[test]
fn foundry_takes_an_entra_token() {
    let (project, server) = (Project::without_git(), Server::start(say("Hi")));
    Foundry.without_credential(&project, &server).env("ANTHROPIC_FOUNDRY_AUTH_TOKEN", "entra").run().assert_success();
    assert_eq!(authorization(&server.request(0)), "Bearer entra");
}

#[test]
fn a_local_server_needs_no_key_and_may_be_given_with_or_without_v1() {
    for (given, path) in [("", "/v1"), ("/v1/", "/v1"), ("/api/v1", "/api/v1")] {
        let (project, server) = (Project::without_git(), Server::start(say("Hi")));
        let agent = OpenAi.without_credential(&project, &server);
        agent.env("OPENAI_BASE_URL", format!("{}{given}", server.url())).run().assert_success();
        let request = server.request(0);
        assert_eq!(request.path(), format!("{path}/chat/completions"));
        assert_eq!((request.model(), authorization(&request)), ("qwen3:8b", ""));
    }
}

#[test]
fn what_is_missing_is_named() {
    let (project, server) = (Project::without_git(), Server::start([]));
    for (provider, unset, named) in [
        (Anthropic, &["ANTHROPIC_API_KEY"][..], "ANTHROPIC_API_KEY"),
        (Bedrock, &["AWS_REGION"], "AWS_REGION"),
        (Bedrock, &["AWS_SECRET_ACCESS_KEY"], "AWS_SECRET_ACCESS_KEY"),
        (Bedrock, &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "AWS_WEB_IDENTITY_TOKEN_FILE"),
        (Vertex, &["ANTHROPIC_VERTEX_PROJECT_ID"], "ANTHROPIC_VERTEX_PROJECT_ID"),
        (Vertex, &["CLOUD_ML_REGION"], "CLOUD_ML_REGION"),
        (Vertex, &["CLAUDE_CODE_SKIP_VERTEX_AUTH"], "GOOGLE_APPLICATION_CREDENTIALS"),
        (Foundry, &["ANTHROPIC_FOUNDRY_BASE_URL"], "ANTHROPIC_FOUNDRY_RESOURCE"),
        (Foundry, &["ANTHROPIC_FOUNDRY_API_KEY"], "ANTHROPIC_FOUNDRY_API_KEY"),
        (OpenAi, &["OPENAI_BASE_URL", "OPENAI_API_KEY"], "OPENAI_BASE_URL"),
        (OpenAi, &["ANTHROPIC_MODEL"], "--model"),
    ] {
        let run = unset.iter().fold(provider.agent(&project, &server), |agent, name| agent.env_remove(name)).run();
        // A cloud's chain of credentials is tried only at the first request.
        let code = if named.ends_with("_FILE") || named.starts_with("GOOGLE") { 1 } else { 2 };
        assert!(run.assert_code(code).assert_stderr_has(named).system("api_retry").is_empty());
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn config_names_the_provider_its_endpoint_the_credentials_source_and_the_proxy() {
    let (project, server) = (Project::without_git(), Server::start([]));
    let vertex =
        |region| format!("ANTHROPIC_VERTEX_PROJECT_ID=p CLOUD_ML_REGION={region} GOOGLE_APPLICATION_CREDENTIALS=f");
    let foundry = format!("ANTHROPIC_FOUNDRY_RESOURCE=team ANTHROPIC_FOUNDRY_API_KEY={KEY}");
    for (provider, variables, endpoint, credential) in [
        (
            Bedrock,
            "AWS_DEFAULT_REGION=us-east-2",
            "bedrock-runtime.us-east-2.amazonaws.com",
            "the AWS credential chain",
        ),
        (Vertex, &vertex("global"), "aiplatform.googleapis.com/v1", "GOOGLE_APPLICATION_CREDENTIALS"),
        (Vertex, &vertex("eu"), "aiplatform.eu.rep.googleapis.com/v1", "GOOGLE_APPLICATION_CREDENTIALS"),
        (Vertex, &vertex("us-east5"), "us-east5-aiplatform.googleapis.com/v1", "GOOGLE_APPLICATION_CREDENTIALS"),
        (Foundry, &foundry, "team.services.ai.azure.com/anthropic", "ANTHROPIC_FOUNDRY_API_KEY"),
        (OpenAi, &format!("OPENAI_API_KEY={KEY} ANTHROPIC_MODEL=m"), "api.openai.com/v1", "OPENAI_API_KEY"),
    ] {
        let agent = confined(&project, &server).args(["config", "--provider", &provider.name()]);
        let variables = variables.split(' ').filter_map(|pair| pair.split_once('='));
        let run = variables.fold(agent, |agent, (name, value)| agent.env(name, value)).run();
        let (name, proxy) = (provider.name(), server.url());
        let rows =
            format!("provider: {name}\n  endpoint: https://{endpoint}\n  credential: {credential}\n  proxy: {proxy}");
        assert!(run.assert_success().stdout.contains(&rows) && !run.stdout.contains(KEY), "{rows}\n{run}");
    }
    assert_eq!(server.connection_count(), 0);
}
