//! What every provider must do alike.

use agent_core::Tokens;
use agent_testkit::{Answer, Fault, Framing, Script, Server, call, error, say, think};
use serde_json::json;

use crate::{
    providers::{
        issuer::assert_nowhere,
        provider::{KEY, Provider},
    },
    support::{Project, Run},
};

macro_rules! on_every_provider {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            on_every_provider!($case: anthropic Anthropic, bedrock Bedrock, vertex Vertex, foundry Foundry, openai OpenAi, responses Responses);
        }
    )+};
    ($case:ident: $($name:ident $provider:ident),+) => {$(
        #[test]
        fn $name() {
            super::$case(super::Provider::$provider);
        }
    )+};
}

on_every_provider!(text, tool_calls, thinking, overflow, throttling, broken_stream, invalid_request, wrong_credential);

fn serve(script: impl Into<Script>) -> Server {
    Server::builder().key(KEY).start(script)
}

fn retries(run: &Run) -> Vec<String> {
    run.system("api_retry").iter().map(|retry| retry["error"].as_str().unwrap().to_owned()).collect()
}

fn text(provider: Provider) {
    let usage = Tokens::new(700, 20).with_cache_read(300);
    let reply = say("Grüße, 世界 🦀").usage(usage);
    for reply in [reply.clone().split_every(7), reply.framed(Framing::Unstreamed)] {
        let (project, server) = (Project::without_git(), serve(reply));
        let result = provider.agent(&project, &server).run().assert_success().result();
        assert_eq!(result["result"], "Grüße, 世界 🦀");
        let counts = ["input_tokens", "cache_read_input_tokens", "output_tokens"].map(|name| &result["usage"][name]);
        assert_eq!(counts, [700, 300, 20]);
        assert_eq!(server.request(0).json()["stream"], true);
    }
}

fn tool_calls(provider: Provider) {
    let project = Project::without_git();
    let read = |name| json!({"file_path": project.path(name)});
    project.write("a.txt", "alpha");
    let server = serve([say("Looking.").call("Read", read("a.txt")).call("Read", read("none.txt")), say("Done.")]);
    assert_eq!(provider.agent(&project, &server).run().assert_success().result()["result"], "Done.");

    let results = server.request(1).result_texts();
    assert!(results.len() == 2 && results[0].contains("alpha") && results[1].contains("none.txt"), "{results:?}");
    assert!(server.request(1).extends(&server.request(0)));
}

fn thinking(provider: Provider) {
    let project = Project::without_git();
    let server = serve([think("First, a look.").call("Glob", json!({"pattern": "*"})), say("Done.")]);
    let run = provider.agent(&project, &server).run();
    assert_eq!(run.assert_success().of_type("assistant")[0]["message"]["content"][0]["thinking"], "First, a look.");
    assert!(server.request(1).contains("First, a look."));
}

fn overflow(provider: Provider) {
    let project = Project::without_git();
    let file = project.write("big.txt", "Twelve words fill each of the many lines of this long file.\n".repeat(500));
    let reads = (0..4).map(move |offset| call("Read", json!({"file_path": file, "offset": offset + 1})));
    let script = Script::new(reads.chain([say("Done.")]))
        .when(|request| request.last_user_text().contains("summar"), Script::always(say("A summary.")));
    let server = Server::builder().key(KEY).window(30_000).start(script);
    let run = provider.agent(&project, &server).args(["--tools", "Read"]).run();

    assert_eq!(run.assert_code(0).result()["result"], "Done.");
    assert!(!run.rejections.is_empty(), "the window was never passed");
    assert!(run.rejections.iter().all(|rejection| rejection.message.contains("too long")), "{run}");
    assert_eq!(retries(&run), [""; 0]);
}

fn throttling(provider: Provider) {
    let slow_down = error(429, "Slow down").header("retry-after", 0);
    let (project, server) =
        (Project::without_git(), serve([say("Hal").fail(Fault::Error(429)), slow_down, say("Done.")]));
    let run = provider.agent(&project, &server).run();
    assert_eq!(run.assert_success().result()["result"], "Done.");
    assert_eq!(retries(&run), ["rate_limit"; 2]);
    assert_eq!(run.system("api_retry")[1]["retry_delay_ms"], 0);
}

fn broken_stream(provider: Provider) {
    for fault in [Fault::Eof, Fault::Reset, Fault::Cut, Fault::Garbage, Fault::Error(500)] {
        let project = Project::without_git();
        let write = json!({"file_path": project.path("half.txt"), "content": "x"});
        let server = serve([call("Write", write).fail(fault), say("Whole.")]);
        let run = provider.agent(&project, &server).allow_all().run();
        assert_eq!(run.assert_success().result()["result"], "Whole.", "{fault:?}");
        assert_eq!(retries(&run).len(), 1, "{fault:?}");
        assert_eq!(server.request(1).bytes(), server.request(0).bytes());
        assert!(!project.exists("half.txt"), "{fault:?}");
    }
}

fn invalid_request(provider: Provider) {
    for answer in [error(400, "No such thing"), Answer::new().fail(Fault::Error(400))] {
        let (project, server) = (Project::without_git(), serve(answer));
        assert_eq!(provider.agent(&project, &server).run().assert_code(1).result()["is_error"], true);
        assert_eq!(server.request_count(), 1);
    }
}

fn wrong_credential(provider: Provider) {
    let (project, server) = (Project::without_git(), serve(error(401, format!("The key {KEY} is revoked"))));
    let run = provider.agent(&project, &server).arg("--debug=trace").run();
    run.assert_code(1).assert_stderr_has("is revoked");
    assert_eq!(server.request_count(), 1);
    assert_nowhere(&[KEY], &project, &run);
}
