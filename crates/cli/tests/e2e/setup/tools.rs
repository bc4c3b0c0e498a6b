use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use agent_testkit::{Answer, Received, Script, Server, call, computed, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, is_side_request},
    support::{Project, wait_until_dead},
};

const SLEEPER: &str = "echo $$ > pid; exec sleep 600";

fn in_background(command: &str) -> Answer {
    call("Bash", json!({"command": command, "run_in_background": true}))
}

/// The URL of a server on loopback that answers one request with a page.
fn serve_page() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let head = head.join("\n");
        write!(socket, "HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n<h1>THE PAGE</h1><pre>{head}</pre>").unwrap();
    });
    url
}

#[test]
fn all_default_tools_and_the_system_prompt_take_under_4000_tokens() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.agent(&server).prompt("Hi").run().assert_success();
    let request = server.request(0);
    let mut names = request.tool_names();
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "Agent Bash Edit GiveUp Glob Grep NotebookEdit Read TaskOutput TaskStop TodoWrite WebFetch WebSearch Write"
    );
    assert!(request.bytes().len() / 4 < 4_000, "{} bytes", request.bytes().len());
}

#[test]
fn the_task_list_survives_a_resume_and_a_compaction() {
    let todos = json!({"todos": [{"content": "PORT THE PARSER", "status": "in_progress", "activeForm": "Porting"}]});
    let busy = (0..15).map(|step| bash(&format!("echo {step}; seq 2000")));
    let script =
        [call("TodoWrite", todos)].into_iter().chain(busy).chain([say("Paused."), say("A summary."), say("Done.")]);
    let (project, server) = (Project::new(), Server::start(Script::new(script)));
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    for prompt in ["/compact", "Go on"] {
        project.agent(&server).prompt(prompt).arg("--continue").run().assert_success();
    }
    let last = server.last_request();
    assert_has(last.json().to_string(), "A summary.");
    assert_has(last.json().to_string(), "(in progress) PORT THE PARSER");
}

#[test]
fn the_end_of_a_background_command_is_told_and_its_output_can_be_read() {
    let follow = |request: &Received| {
        let news = request.last_user_text();
        match news.split_whitespace().find(|word| word.starts_with('/')) {
            _ if request.index() == 0 => in_background("echo OUT''PUT; exit 7"),
            _ if request.result_texts()[0].contains("OUTPUT") => say("Done."),
            Some(path) => call("Read", json!({"file_path": path.trim_end_matches(['.', ','])})),
            None => bash(&format!("echo {}", request.index())),
        }
    };
    let (project, server) = (Project::new(), Server::start(Script::from_fn(follow)));
    let agent = project.agent(&server).prompt("Go").stream_json().args(["--max-turns", "500"]);
    let run = agent.args(["--allowedTools", "Bash"]).run();
    assert_eq!(run.assert_success().system("task_notification")[0]["status"], "failed");
}

#[test]
fn a_background_command_ends_when_it_is_stopped_or_the_run_ends() {
    let stop = computed(|request| {
        let started = task_id_in(&request.all_tool_results()[0].content[0].as_text().unwrap().replace('.', " "));
        call("TaskStop", json!({"task_id": started})).call("Bash", json!({"command": "kill -0 $(cat pid)"}))
    });
    let awaited = || bash("until test -s pid; do sleep 0.01; done");
    let (project, server) = (Project::new(), Server::start([in_background(SLEEPER), awaited(), stop, say("Done.")]));
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    let failed: Vec<_> = server.last_request().tool_results().iter().map(|result| result.is_error).collect();
    assert_eq!(failed, [false, true]);

    let (project, server) =
        (Project::new(), Server::start([in_background(SLEEPER), awaited(), say("Done."), say("Done.")]));
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    wait_until_dead(project.wait_for_pid("pid"));
}

fn task_id_in(text: &str) -> String {
    text.split_whitespace().skip_while(|word| *word != "task").nth(1).unwrap().to_owned()
}

#[test]
fn a_private_page_is_fetched_only_when_a_rule_names_its_host() {
    let (project, url) = (Project::new(), serve_page());
    let named = "WebFetch(domain:127.0.0.1)";
    for (flags, told) in [
        (&[][..], "No rule allows fetching"),
        (&["--allowedTools", "WebFetch"], "A private address needs"),
        (&["--allowedTools", "WebFetch(domain:*)"], "A private address needs"),
        (&["--dangerously-skip-permissions"], "A private address needs"),
        (&["--allowedTools", named, "--disallowedTools", named], named),
        (&["--allowedTools", named], "# THE PAGE"),
    ] {
        let server = Server::start([call("WebFetch", json!({"url": url, "prompt": "Read it"})), say("Done.")]);
        project.agent(&server).prompt("Go").args(flags).run().assert_success();
        let result = &server.request(1).result_texts()[0];
        assert_has(result, told);
        assert!(!result.contains("x-api-key") && !result.contains("authorization"));
    }
}

#[test]
fn a_search_needs_a_rule_and_is_paid_for() {
    let hits = json!([{"type": "web_search_result", "title": "Notes", "url": "https://a.test/"}]);
    let searched = Answer::new()
        .block(json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "q"}}))
        .block(json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": hits}))
        .say("It is 2.0.")
        .usage_field("server_tool_use", json!({"web_search_requests": 1}));
    let search = || call("WebSearch", json!({"query": "newest version"}));
    let script = Script::new([search(), say("Refused."), search(), say("Done.")]).when(is_side_request, [searched]);
    let (project, server) = (Project::new(), Server::start(script));
    project.agent(&server).prompt("Go").run().assert_success();
    assert_eq!(server.request_count(), 2);

    let run = project.agent(&server).prompt("Go").json().args(["--allowedTools", "WebSearch"]).run();
    assert_eq!(run.assert_success().result()["modelUsage"][server.request(3).model()]["webSearchRequests"], 1);
    assert_eq!(server.request(4).result_texts(), ["It is 2.0.\n\nSources:\n- Notes: https://a.test/"]);
}

#[test]
fn search_is_not_offered_where_the_provider_has_none() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    for provider in ["bedrock", "openai"] {
        let agent = project.agent(&server).prompt("Hi").args(["--provider", provider, "--model", "claude-opus-5-6"]);
        let agent = agent.env("ANTHROPIC_BEDROCK_BASE_URL", server.url()).env("AWS_REGION", "us-east-1");
        let agent =
            agent.env("AWS_BEARER_TOKEN_BEDROCK", "dummy-bedrock-token").env("OPENAI_API_KEY", "dummy-openai-key");
        agent.env("OPENAI_BASE_URL", format!("{}/v1", server.url())).run().assert_success();
        let request = server.last_request();
        assert!(request.tool_names().contains(&"WebFetch") && !request.tool_names().contains(&"WebSearch"));
    }
}
