//! What an account may not use, and what the run or the user does about it.

use agent_core::StopReason;
use agent_testkit::{Rejection, Rules, Script, Server, call, error, say};
use serde_json::json;

use crate::{
    providers::{
        issuer::two_rounds,
        provider::Provider::{Anthropic, Bedrock, Foundry, OpenAi, Responses, Vertex},
    },
    support::Project,
};

fn new_account() -> Server {
    Server::builder().rules(Rules::new().without_data_retention()).start(two_rounds())
}

#[test]
fn the_default_model_gives_way_to_the_one_before_it_with_a_notice() {
    for provider in [Anthropic, Bedrock, Vertex] {
        let (project, server) = (Project::without_git(), new_account());
        let run = provider.agent(&project, &server).run();
        assert_eq!(run.assert_code(0).system("model_fallback").len(), 1);
        assert!(run.rejections.len() == 1 && server.last_request().model().ends_with("claude-opus-5-5"), "{run}");
    }
}

#[test]
fn a_model_that_was_named_moves_only_to_a_fallback_and_its_error_names_both_ways_out() {
    for (provider, opt_in) in [
        (Anthropic, "enable data retention"),
        (Bedrock, "put-account-data-retention"),
        (Vertex, "setPublisherModelConfig"),
    ] {
        let (project, server) = (Project::without_git(), new_account());
        let agent = || provider.agent(&project, &server).args(["--model", "claude-opus-5-6"]);
        agent().run().assert_code(1).assert_stderr_has("--model claude-opus-5-5").assert_stderr_has(opt_in);
        agent().args(["--fallback-model", "sonnet"]).run().assert_code(0);
        assert!(server.last_request().model().ends_with("claude-sonnet-5-6"));
    }
}

#[test]
fn the_model_before_the_default_is_not_used_if_settings_forbid_it() {
    let (project, server) = (Project::without_git(), new_account());
    Anthropic
        .agent(&project, &server)
        .args(["--settings", r#"{"deniedModels": ["claude-opus-5-5"]}"#])
        .run()
        .assert_code(1);
    assert_eq!(server.request_count(), 1);
}

#[test]
fn a_wrong_region_or_api_is_explained() {
    let (project, server) = (Project::without_git(), Server::start([]));
    let run = Vertex.agent(&project, &server).env("CLOUD_ML_REGION", "us-east5").run();
    run.assert_code(1).assert_stderr_has("Set CLOUD_ML_REGION to global, us or eu");
    let run = OpenAi.agent(&project, &server).args(["--model", "gpt-6.2-sol"]).run();
    run.assert_code(1).assert_stderr_has("--provider openai-responses");
}

#[test]
fn the_server_chooses_a_model_after_a_refusal_only_where_the_user_has_set_no_bounds() {
    let denied = ["--settings", r#"{"deniedModels": ["haiku"]}"#];
    for (flags, is_sent) in
        [(&[][..], true), (&["--max-budget-usd=9"], false), (&["--fallback-model=sonnet"], false), (&denied, false)]
    {
        let (project, server) =
            (Project::without_git(), Server::start([say("No").stop(StopReason::Refusal), say("Done.")]));
        let run = Anthropic.agent(&project, &server).env("AGENT_SERVER_FALLBACK", "1").args(flags).run();
        assert_eq!(server.request(0).json()["fallbacks"] == "default", is_sent, "{flags:?}");
        assert_eq!(run.result()["modelUsage"]["claude-opus-4-8"].is_object(), is_sent, "{run}");
    }
}

#[test]
fn a_refusal_that_comes_as_an_error_is_a_refusal() {
    let declined = || Rejection::new(400, "Flagged").with_code("bio_policy").into();
    let (project, server) = (Project::without_git(), Server::start([declined(), declined(), say("Done.")]));
    assert_eq!(Responses.agent(&project, &server).run().assert_code(1).result()["terminal_reason"], "refusal");
    Responses.agent(&project, &server).args(["--fallback-model", "gpt-6-luna"]).run().assert_success();
}

#[test]
fn foundry_is_asked_for_no_further_search_once_it_has_refused_one() {
    let search = |query| call("WebSearch", json!({"query": query}));
    let script = Script::new([search("one thing"), search("another"), say("Done.")])
        .when(|request| request.tool_names() == ["web_search"], error(400, "web_search is not supported"));
    let (project, server) = (Project::without_git(), Server::start(script));
    Foundry.agent(&project, &server).allow_all().run().assert_success();
    assert!(server.request_count() == 4 && server.last_request().result_texts()[0].contains("do not try again"));
}
