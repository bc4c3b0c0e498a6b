//! The prompt cache's lifetime, and how much of a budget a run can use.

use std::{sync::Arc, time::Duration};

use agent_core::ToolOutput;
use agent_runtime::Builder;
use agent_testkit::{FnTool, Server, call, say};
use serde_json::json;

use crate::{
    providers::provider::Provider::{self, Anthropic},
    support::Project,
};

#[test]
fn variables_choose_the_lifetime_and_turn_our_own_beta_off() {
    for (variable, writes, has_beta) in [
        ("UNUSED", (true, false), true),
        ("ENABLE_PROMPT_CACHING_1H", (false, true), true),
        ("DISABLE_PROMPT_CACHING", (false, false), true),
        ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", (true, false), false),
    ] {
        let (project, server) = (Project::without_git(), Server::start(say("Hi")));
        Anthropic.agent(&project, &server).env(variable, "1").run().assert_success();
        assert_eq!((server.usage().cache_write_5m > 0, server.usage().cache_write_1h > 0), writes, "{variable}");
        assert_eq!(server.request(0).header("anthropic-beta").is_some(), has_beta, "{variable}");
    }
}

/// The library stands in for the binary, whose clock a test cannot move.
#[tokio::test]
async fn the_cache_outlasts_a_slow_tool_and_the_refresh_is_billed_but_not_recorded() {
    let (project, server) = (Project::without_git(), Arc::new(Server::start([call("Slow", json!({})), say("Done.")])));
    let api = server.clone();
    let slow = FnTool::new_async("Slow", move |_, _| {
        let (api, wait) = (api.clone(), Duration::from_secs(271));
        async move {
            api.advance_clock(wait);
            tokio::time::pause();
            tokio::time::advance(wait).await;
            tokio::time::resume();
            api.request_arrives(1).await;
            api.advance_clock(wait);
            ToolOutput::text("Passed.")
        }
    });
    let environment = [("ANTHROPIC_API_KEY", "dummy"), ("ANTHROPIC_BASE_URL", server.url())].into_iter().collect();
    project.write(".claude/settings.json", r#"{"deniedModels": ["fable"]}"#);
    let mut builder = Builder::new(project.root(), environment).tool(slow);
    let options = builder.options_mut();
    (options.allowed_tools, options.no_session_persistence) = (vec!["Slow".to_owned()], true);
    options.record = Some(project.home().join("recording"));
    let result = builder.build().await.unwrap().ask("Run the tests.").await;

    assert!(result.is_success(), "{result:?}");
    assert_eq!(
        (server.request(1).max_tokens(), server.request(2).usage().cache_read),
        (0, server.request(0).usage().prompt())
    );
    assert_eq!(result.cost.total(), Some(server.bill()));
    assert_eq!(project.read(project.home().join("recording")).matches("stop_reason").count(), 2);
}

#[test]
fn a_run_uses_four_fifths_of_its_budget_and_no_more_than_all() {
    for (provider, output_tokens) in [(Anthropic, 300), (Anthropic, 1_500), (Provider::OpenAi, 300)] {
        let project = Project::without_git();
        project.write("part", (0..450).map(|line| format!("line {line} of the source\n")).collect::<String>());
        let step = move |number| {
            call("Bash", json!({"command": format!("echo {number}; cat part")})).output_tokens(output_tokens)
        };
        let server = Server::start((0..200).map(step));
        let run =
            provider.agent(&project, &server).allow_all().args(["--model=claude-opus-5-6", "--max-budget-usd=1"]).run();
        assert_eq!(run.assert_code(3).result()["terminal_reason"], "budget_exhausted");
        assert!((0.8..=1.0).contains(&server.bill().dollars()), "{provider:?}: {}", server.bill());
        assert_eq!(run.system("compact_boundary")[0]["compact_metadata"]["cause"], "budget");
        server.assert_none_rejected();
    }
}

#[test]
fn a_prompt_that_costs_half_of_the_budget_is_sent_wherever_it_can_be_counted() {
    for provider in Provider::ALL.into_iter().filter(|provider| *provider != Provider::OpenAi) {
        let (project, server) = (Project::without_git(), Server::start(say("Looks good.")));
        let agent = provider.agent(&project, &server).args(["--model=claude-opus-5-6", "--max-budget-usd=0.25"]);
        agent.stdin("+a line that the change has added to a file\n".repeat(1_860)).run().assert_success();
        assert!((0.1..0.15).contains(&server.bill().dollars()), "{provider:?}: {}", server.bill());
    }
}
