//! Names, prices and windows on each provider, and fallbacks between providers.

use agent_core::Tokens;
use agent_testkit::{Answer, Script, Server, error, say, think};
use serde_json::json;

use crate::{
    providers::provider::Provider::{self, Anthropic, Bedrock, Foundry, OpenAi, Vertex},
    support::{Project, Run},
};

const ARN: &str = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc";

/// A tenth of a million tokens in and a hundredth out.
fn metered() -> Answer {
    say("Hi").usage(Tokens::new(100_000, 10_000))
}

fn cost(run: &Run) -> Option<f64> {
    run.assert_success().result()["total_cost_usd"].as_f64()
}

#[test]
fn names_map_to_each_clouds_id_and_price() {
    for (provider, region, asked, id, dollars) in [
        (Bedrock, "", "sonnet", "global.anthropic.claude-sonnet-5-6", Some(0.3)),
        (Bedrock, "", "claude-haiku-4-5", "global.anthropic.claude-haiku-4-5-20251001-v1:0", Some(0.15)),
        (Bedrock, "", "eu.anthropic.claude-opus-5-6", "eu.anthropic.claude-opus-5-6", Some(0.66)),
        (Bedrock, "", ARN, ARN, None),
        (Vertex, "global", "claude-haiku-4-5", "claude-haiku-4-5@20251001", Some(0.15)),
        (Vertex, "eu", "opus", "claude-opus-5-6", Some(0.66)),
        (Bedrock, "", "in.anthropic.claude-opus-5-6", "in.anthropic.claude-opus-5-6", Some(0.66)),
        (Bedrock, "", "claude-opus-4-1", "us.anthropic.claude-opus-4-1-20250805-v1:0", Some(2.25)),
        (Provider::Responses, "", "gpt-6.2-sol", "gpt-6.2-sol", Some(0.3)),
        (Foundry, "", "claude-haiku-4-5-20251001", "claude-haiku-4-5", Some(0.15)),
        (Foundry, "", "our-deployment", "our-deployment", None),
    ] {
        let (project, server) = (Project::without_git(), Server::start(metered()));
        let run = provider.agent(&project, &server).env("CLOUD_ML_REGION", region).args(["--model", asked]).run();
        assert_eq!((cost(&run), server.request(0).model()), (dollars, id), "{provider:?} {asked}");
    }
}

#[test]
fn an_unknown_model_takes_its_window_and_price_from_flags() {
    let (project, server) = (Project::without_git(), Server::start(metered()));
    let agent = || OpenAi.agent(&project, &server).args(["--max-budget-usd", "5", "--context-window", "40000"]);
    agent().run().assert_code(2).assert_stderr_has("--model-price");
    let run = agent().args(["--model-price", "1,2"]).run();
    assert_eq!(cost(&run), Some(0.12));
    assert_eq!(run.result()["modelUsage"]["qwen3:8b"]["contextWindow"], 40_000);
    assert_eq!(server.request(0).max_tokens(), 10_000);
}

#[test]
fn a_turn_moves_to_another_provider_with_its_history() {
    let pairs = Provider::ALL.into_iter().zip(Provider::ALL.into_iter().cycle().skip(1));
    for (first, second) in pairs {
        let look = think("A look first.").call("Glob", json!({"pattern": "*"}));
        let (down, spare) = (Server::start([look, error(503, "Down")]), Server::start(metered()));
        let model = if second.is_openai() { "qwen3:8b" } else { "opus" };
        let project = Project::without_git();
        let agent = second.connect(first.agent(&project, &down), &spare).env("CLAUDE_CODE_MAX_RETRIES", "0");
        let run = agent.args(["--fallback-model", &format!("{}:{model}", second.name())]).run();

        assert_eq!(run.assert_success().result()["result"], "Hi", "{first:?} to {second:?}");
        spare.assert_none_rejected();
        assert_eq!((run.system("model_fallback").len(), spare.request(0).tool_results().len()), (1, 1));
    }
}

#[test]
fn a_fallback_is_priced_by_its_own_provider_and_not_asked_for_another_providers_id() {
    let (down, spare) = (Server::start(Script::always(error(404, "Gone"))), Server::start(metered()));
    let project = Project::without_git();
    let agent = Anthropic.connect(Bedrock.agent(&project, &down), &spare).args(["--fallback-model", "anthropic:opus"]);
    let run = agent.env("ANTHROPIC_DEFAULT_OPUS_MODEL", "eu.anthropic.claude-opus-5-6").run();
    assert_eq!(cost(&run), Some(0.6));
    assert_eq!(
        (down.request(0).model(), spare.request(0).model()),
        ("eu.anthropic.claude-opus-5-6", "claude-opus-5-6")
    );
}

#[test]
fn a_fallback_that_cannot_be_used_fails_before_any_spend() {
    let (project, server) = (Project::without_git(), Server::start([]));
    let run = Anthropic.agent(&project, &server).args(["--fallback-model", "bedrock:opus"]).run();
    run.assert_code(2).assert_stderr_has("AWS_REGION");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_profile_gives_the_region_and_govcloud_has_its_own_ids_and_prices() {
    let (project, server) = (Project::without_git(), Server::start(metered()));
    let config =
        "[default]\nregion = us-east-1\n[profile gov] # ours\ns3 =\n  region = eu-west-1\nregion = us-gov-west-1\n";
    project.write_home(".aws/config", config);
    let run = Bedrock.agent(&project, &server).env_remove("AWS_REGION").env("AWS_PROFILE", "gov").run();
    assert_eq!((cost(&run), server.request(0).model()), (Some(0.72), "us-gov.anthropic.claude-opus-5-6"));
    assert!(server.request(0).header("authorization").unwrap().contains("/us-gov-west-1/"));
}

#[test]
fn a_family_that_is_pinned_to_a_deployment_keeps_its_parameters() {
    let (project, server) = (Project::without_git(), Server::start(metered()));
    let run =
        Foundry.agent(&project, &server).env("ANTHROPIC_DEFAULT_OPUS_MODEL", "ours").args(["--effort", "high"]).run();
    let sent = server.request(0);
    assert_eq!((cost(&run), sent.model(), sent.max_tokens()), (None, "ours", 64_000));
    assert_eq!(sent.json()["output_config"]["effort"], "high");
}
