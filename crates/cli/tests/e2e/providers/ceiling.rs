//! The budget and the totals hold on every provider, whatever a gateway leaves out of a stream or changes in it.

use agent_core::Tokens;
use agent_testkit::{Answer, Fault, Script, Server, say};
use serde_json::{Value, json};

use crate::{providers::provider::Provider, support::Project};

const OPUS: &str = "claude-opus-5-6";
const HAIKU: &str = "claude-haiku-5-5";

fn run(provider: Provider, script: impl Into<Script>, flags: &[&str]) -> (Value, Server) {
    let (project, server) = (Project::without_git(), Server::start(script));
    project.write("long", "a line of ordinary words\n".repeat(1_000));
    let result = provider.agent(&project, &server).allow_all().args(flags).run().result();
    (result, server)
}

fn without(event: &mut Value, names: &[&str]) {
    for place in ["/usage", "/message/usage"] {
        if let Some(usage) = event.pointer_mut(place).and_then(Value::as_object_mut) {
            usage.retain(|name, _| !names.contains(&name.as_str()));
        }
    }
}

#[track_caller]
fn assert_within_budget(provider: Provider, script: impl Into<Script>, case: &str) {
    let (result, server) = run(provider, script, &["--model", OPUS, "--max-budget-usd=0.6"]);
    let (billed, reported) = (server.bill().dollars(), result["total_cost_usd"].as_f64().unwrap());
    assert_eq!(result["terminal_reason"], "budget_exhausted", "{provider:?}, {case}: {result}");
    assert!(
        0.0 < billed && billed <= reported && billed <= 0.6,
        "{provider:?}, {case}: billed {billed}, reported {reported}"
    );
}

#[test]
fn each_missing_count_is_estimated() {
    type Gateway = fn(&mut Value);
    let gateways: [(&str, Gateway); 5] = [
        ("no final usage", |event| _ = event.as_object_mut().unwrap().remove("usage")),
        ("zeros at the end", |event| event["usage"] = json!({"input_tokens": 0, "output_tokens": 0})),
        ("no input", |event| without(event, &["input_tokens"])),
        ("no cache writes", |event| without(event, &["cache_creation_input_tokens", "cache_creation"])),
        ("no cache counts", |event| {
            without(event, &["cache_creation_input_tokens", "cache_creation", "cache_read_input_tokens"]);
        }),
    ];
    for provider in Provider::ALL {
        // An OpenAI-style server counts the prompt as one number, which has no part to leave out.
        for (case, edit) in gateways.into_iter().take(if provider.is_openai() { 2 } else { 5 }) {
            let step = move |number| {
                let command = format!("echo {number}; cat long");
                say("word ".repeat(2_000)).call("Bash", json!({"command": command})).edit_events(edit)
            };
            assert_within_budget(provider, Script::new((0..).map(step)), case);
        }
    }
}

#[test]
fn what_arrived_of_a_broken_block_is_counted() {
    let words = "word ".repeat(16_000);
    for answer in [say(&words), Answer::new().call("Write", json!({"file_path": "a", "content": words}))] {
        for provider in Provider::ALL {
            let broken = answer.clone().output_tokens(10_000).fail_mid_block(Fault::Eof);
            assert_within_budget(provider, Script::new(std::iter::repeat(broken)), "a broken block");
        }
    }
}

/// An answer whose stream names this model.
macro_rules! served_by {
    ($model:expr) => {
        say("Done.").usage(Tokens::new(1_000, 1_000)).edit_events(|event| {
            if event["type"] == "message_start" {
                event["message"]["model"] = $model.into();
            }
        })
    };
}

#[track_caller]
fn assert_priced(provider: Provider, answer: Answer, flags: &[&str], model: &str, dollars: f64) {
    let (result, _) = run(provider, answer, flags);
    assert_eq!(Vec::from_iter(result["modelUsage"].as_object().unwrap().keys()), [model], "{provider:?} {flags:?}");
    assert!((result["total_cost_usd"].as_f64().unwrap() - dollars).abs() < 1e-9, "{provider:?} {flags:?}: {result}");
}

#[test]
fn a_reply_is_priced_as_the_model_that_served_it() {
    for provider in Provider::ALL {
        assert_priced(provider, served_by!(OPUS), &["--model", HAIKU], OPUS, 0.024);
    }
    let spellings = [
        served_by!("anthropic/claude-opus-5.6"),
        served_by!("claude-opus-5-6@20261101"),
        served_by!("eu.anthropic.claude-opus-5-6-20261101-v1:0"),
    ];
    for answer in spellings {
        assert_priced(Provider::Anthropic, answer, &["--model", HAIKU], OPUS, 0.024);
    }
    let fallback = Answer::new().block(json!({"type": "fallback", "from": {"model": HAIKU}, "to": {"model": OPUS}}));
    assert_priced(
        Provider::Anthropic,
        fallback.say("Done.").usage(Tokens::new(1_000, 1_000)),
        &["--model", HAIKU],
        OPUS,
        0.024,
    );
    assert_priced(Provider::Foundry, served_by!(OPUS), &["--model", "my-deployment"], OPUS, 0.024);
}

#[test]
fn the_region_and_the_users_price_still_apply_and_an_odd_name_changes_nothing() {
    let regional = "eu.anthropic.claude-opus-5-6";
    for asked in [regional, "eu.anthropic.claude-haiku-5-5"] {
        assert_priced(Provider::Bedrock, served_by!(OPUS), &["--model", asked], regional, 0.0264);
    }
    assert_priced(Provider::Anthropic, served_by!("/models/a.gguf"), &["--model", OPUS], OPUS, 0.024);
    for answer in [served_by!(OPUS), served_by!("mine-2026-01-01")] {
        assert_priced(Provider::OpenAi, answer, &["--model", "mine", "--model-price", "1,2"], "mine", 0.003);
    }
    let flags = ["--model", "openai-responses:gpt-6.2-sol", "--model-price", "1,2"];
    assert_priced(Provider::Responses, served_by!("gpt-6.2-sol"), &flags, "openai-responses:gpt-6.2-sol", 0.003);
}

#[test]
fn later_requests_reserve_the_price_of_the_dearer_model() {
    let first = served_by!(OPUS).call("Bash", json!({"command": "true"}));
    let (_, server) = run(Provider::Anthropic, [first, say("Done.")], &["--model", HAIKU, "--max-budget-usd=0.2"]);
    assert!(server.request(0).max_tokens() > 30_000 && server.request(1).max_tokens() < 8_800);
}
