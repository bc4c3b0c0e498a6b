//! `agent config --check`.

use agent_testkit::{Rules, Script, Server, call, error, raw, say};
use serde_json::json;

use crate::{
    providers::provider::{KEY, Provider, confined},
    support::{Project, Run},
};

fn check(provider: Provider, server: &Server, flags: &[&str]) -> Run {
    let project = Project::without_git();
    let agent = provider.connect(confined(&project, server), server);
    agent.args(["config", "--check", "--provider", &provider.name()]).args(flags).run()
}

fn confirms() -> Script {
    call("confirm", json!({"word": "ready"})).into()
}

#[test]
fn one_small_request_shows_that_each_provider_works() {
    for provider in Provider::ALL {
        let server = Server::start(confirms());
        let run = check(provider, &server, if provider.is_openai() { &["--model=mine"] } else { &[] });
        assert!(run.assert_success().stdout.contains("Works: It called a tool."), "{run}");
        assert_eq!(run.stdout.contains("--model-price"), provider.is_openai(), "{run}");
        assert!(server.request_count() == 1 && server.usage().prompt() < 200);
    }
}

#[test]
fn a_failure_says_what_to_change_and_no_fallback_hides_it() {
    for (answer, words) in [
        (error(401, format!("{KEY} is revoked")), "This one came from: ANTHROPIC_API_KEY"),
        (error(404, "No such model"), "Check --model"),
        (error(529, "Overloaded"), "a run retries this"),
        (raw(200, "text/html", "<p>Sign in</p>"), "not to a web page"),
        (say("I have no tools."), "--jinja"),
    ] {
        let server = Server::start(answer);
        let run = check(Provider::Anthropic, &server, &["--fallback-model=sonnet"]);
        assert!(run.assert_code(1).stdout.contains(words) && !run.stdout.contains(KEY), "{run}");
        assert_eq!(server.request_count(), 1);
    }
}

#[test]
fn it_says_which_model_a_new_account_gets() {
    let server = Server::builder().rules(Rules::new().without_data_retention()).start(confirms());
    let run = check(Provider::Bedrock, &server, &[]);
    assert!(run.assert_code(0).stdout.contains("Runs use claude-opus-5-5 in place of claude-opus-5-6"), "{run}");
}
