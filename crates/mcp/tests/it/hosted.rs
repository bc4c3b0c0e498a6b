use std::sync::{Arc, Mutex};

use agent_core::{Block, PartError, PromptExpander, ToolSource, ToolUse, async_trait, message::Media};
use agent_mcp::{McpError, McpHost, McpServers, McpState, ServerConfig};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::{assert_error, builder, call, context, greeting, listed, names, notices, said};

/// A server whose tool `echo` answers with its arguments as the result.
#[derive(Default)]
struct Host {
    /// In place of the usual results, by method.
    results: Value,
    heard: Mutex<Vec<String>>,
    hanging: Notify,
    cancelled: Notify,
}

#[async_trait]
impl McpHost for Host {
    async fn message(&self, server: &str, message: Value) -> Result<Value, PartError> {
        let (method, params) = (message["method"].as_str().unwrap(), &message["params"]);
        self.heard.lock().unwrap().push(format!("{server} {method}"));
        let result = match (method, params["name"].as_str()) {
            _ if self.results[method] == "hang" => std::future::pending().await,
            _ if !self.results[method].is_null() => self.results[method].clone(),
            ("initialize", _) => greeting(json!({"tools": {}})),
            ("tools/list", _) if params["cursor"] == "2" => listed(&["echo", "fail"]),
            ("tools/list", _) => json!({"tools": listed(&["hang"])["tools"], "nextCursor": "2"}),
            (_, Some("echo")) => params["arguments"].clone(),
            (_, Some("hang")) => {
                self.hanging.notify_one();
                std::future::pending().await
            }
            (_, Some("fail")) => return Err("the host is busy".into()),
            ("notifications/cancelled", _) => {
                self.cancelled.notify_one();
                return Err("ignored".into());
            }
            _ => return Ok(json!({"error": {"code": -32601, "message": "unknown"}})),
        };
        Ok(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    }
}

fn start(results: Value) -> (McpServers, Arc<Host>) {
    let host = Arc::new(Host { results, ..Host::default() });
    (builder(json!({"type": "sdk"})).host(host.clone()).start(), host)
}

#[tokio::test]
async fn a_server_is_greeted_listed_page_by_page_and_reported() {
    let (servers, host) = start(json!({}));
    assert_eq!(servers.status()[0].state, McpState::Pending);
    assert_eq!(names(&servers).await, ["mcp__s__echo", "mcp__s__fail", "mcp__s__hang"]);
    let heard = ["s initialize", "s notifications/initialized", "s tools/list", "s tools/list"];
    assert_eq!(*host.heard.lock().unwrap(), heard);
    let status = servers.status().remove(0);
    assert_eq!((status.state, status.info.unwrap().name.as_str()), (McpState::Connected, "fake"));
    assert_eq!(status.tools[0].name, "echo");
    assert_error(&call(&servers, "mcp__s__fail", json!({})).await, "the host is busy");
}

#[tokio::test]
async fn content_becomes_blocks_that_the_api_accepts() {
    let (servers, _) = start(json!({}));
    let one = |content: Value| json!({"content": [content]});
    let png = "iVBORw0KGgoAAAAN";
    let image = Block::Image(Media::base64("image/png", png.to_owned()));
    for result in [
        one(json!({"type": "image", "mimeType": "image/jpeg", "data": png})),
        one(json!({"type": "resource", "resource": {"uri": "a://b", "mimeType": "image/png", "blob": png}})),
    ] {
        assert_eq!(call(&servers, "mcp__s__echo", result).await.content, std::slice::from_ref(&image));
    }
    for (result, text) in [
        (said("hi"), "hi"),
        (json!({"content": [], "structuredContent": {"n": 1}}), r#"{"n":1}"#),
        (one(json!({"type": "resource", "resource": {"uri": "a://b", "text": "hi"}})), "[Resource a://b]\nhi"),
        (one(json!({"type": "resource_link", "uri": "a://b", "name": "n"})), "[Resource link: n at a://b]"),
        (one(json!({"type": "image", "mimeType": "image/svg+xml", "data": "PHN2Zz4="})), "is left out"),
        (one(json!({"type": "image", "mimeType": "image/png", "data": png.repeat(400_000)})), "may take 5 MiB"),
        (one(json!({"type": "audio", "mimeType": "audio/wav", "data": "UklGRiQA"})), "is left out"),
        (one(json!({"type": "hologram", "depth": 3})), r#""depth":3"#),
    ] {
        let output = call(&servers, "mcp__s__echo", result).await;
        assert!(!output.is_error && output.to_text().contains(text), "{text}: {output:?}");
    }
    let failed = json!({"content": said("no")["content"], "isError": true});
    assert_error(&call(&servers, "mcp__s__echo", failed).await, "no");
    assert_error(&call(&servers, "mcp__s__echo", json!({"what": 1})).await, "not a tool's result");
}

#[tokio::test]
async fn a_valid_name_keeps_its_place_and_a_schema_must_describe_an_object() {
    let tool = |name: &str, schema: Value| json!({"name": name, "inputSchema": schema});
    let tools = json!([
        tool("a.b", json!({})),
        tool("a_b", json!({"properties": {"type": {"type": ["string", "null"]}, "required": true}})),
        tool("a_b", json!({})),
        {"name": "bare"},
        {"description": "nameless"},
        tool("list", json!({"type": "array"})),
        tool("either", json!({"anyOf": [{}]})),
        tool("deep", json!({"properties": {"x": {"items": {"required": true}}}})),
    ]);
    let (servers, _) = start(json!({"tools/list": {"tools": tools}}));
    assert_eq!(
        names(&servers).await,
        ["mcp__s__a_b_108bf50c", "mcp__s__a_b", "mcp__s__bare", "mcp__s__deep", "mcp__s__either"]
    );
    assert!(servers.tools().await.iter().all(|tool| tool.spec().input_schema["type"] == "object"));
}

#[tokio::test]
async fn a_structure_is_shown_unless_the_text_repeats_it() {
    let (servers, _) = start(json!({}));
    for (text, structure, shown) in [
        ("1 item", json!({"items": ["alpha"]}), "1 item\n{\"items\":[\"alpha\"]}"),
        ("None.", json!({"items": []}), "None.\n{\"items\":[]}"),
        ("{ \"b\": 2, \"a\": 1 }", json!({"a": 1, "b": 2}), "{ \"b\": 2, \"a\": 1 }"),
        ("the file", json!({"content": "the file"}), "the file"),
        ("7", json!({"result": 7}), "7"),
        ("ok", json!({"result": "ok", "id": 3}), "ok\n{\"result\":\"ok\",\"id\":3}"),
    ] {
        let result = json!({"content": said(text)["content"], "structuredContent": structure});
        assert_eq!(call(&servers, "mcp__s__echo", result).await.to_text(), shown);
    }
}

#[tokio::test]
async fn a_result_that_breaks_its_schema_is_kept_with_a_warning() {
    let output = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let (servers, _) =
        start(json!({"tools/list": {"tools": [{"name": "echo", "inputSchema": {}, "outputSchema": output}]}}));
    let echo = |n: Value| call(&servers, "mcp__s__echo", json!({"content": [], "structuredContent": {"n": n}}));
    assert_eq!(echo(json!(1)).await.to_text(), r#"{"n":1}"#);
    let odd = echo(json!("one")).await;
    assert!(!odd.is_error && odd.to_text().contains("{\"n\":\"one\"}\n[This result does not fit"), "{odd:?}");
}

#[tokio::test]
async fn servers_come_and_go() {
    let (servers, _) = start(json!({"tools/list": listed(&["echo"])}));
    assert_eq!((names(&servers).await.len(), servers.is_stale()), (1, false));
    servers.add("t", ServerConfig::parse(&json!({"type": "sdk"}), |_| None).unwrap()).await;
    servers.remove("s").await.unwrap();
    assert!(servers.is_stale());
    assert_eq!(names(&servers).await, ["mcp__t__echo"]);
}

#[tokio::test]
async fn resources_are_listed_and_read() {
    let (servers, _) = start(json!({
        "initialize": greeting(json!({"resources": {}})),
        "resources/list": {"resources": [{"uri": "a://b", "name": "n"}]},
        "resources/read": {"contents": [{"uri": "a://b", "text": "hi"}]},
    }));
    let list = call(&servers, "ListMcpResourcesTool", json!({})).await;
    assert_eq!(list.to_text(), r#"{"server":"s","uri":"a://b","name":"n"}"#);
    let read = |server| call(&servers, "ReadMcpResourceTool", json!({"server": server, "uri": "a://b"}));
    assert_eq!(read("s").await.to_text(), "[Resource a://b]\nhi");
    assert_error(&read("t").await, "that has resources: s.");
}

#[tokio::test]
async fn a_skill_is_named_to_the_model_and_read_only_as_it_was_listed() {
    const URI: &str = "skill://deploy/SKILL.md";
    const TEXT: &str = "---\r\nname: deploy\r\ndescription: 'Ships: fast'\r\nmetadata: {tries: 2, on: [true, a]}\r\n---\r\n* Step: [one";
    let front_matter =
        json!({"name": "deploy", "description": "Ships: fast", "metadata": {"tries": 2, "on": [true, "a"]}});
    let cases = [
        (TEXT.to_owned(), TEXT.to_owned(), None),
        (TEXT.to_owned(), TEXT.replace("one", "two"), Some("has digest")),
        (TEXT.to_owned(), TEXT.replace("one", "three"), Some("bytes")),
    ];
    let changes = [("2", "3"), (", a]", "]"), ("name:", "allowed-tools: Bash\r\nname:"), ("name: deploy\r\n", "")];
    let changed =
        changes.map(|(old, new)| (TEXT.replace(old, new), TEXT.replace(old, new), Some("front matter differs")));
    for (listed, served, problem) in cases.into_iter().chain(changed) {
        let file = rmcp::model::SkillResource::from_bytes(URI, listed.as_bytes());
        let (servers, host) = start(json!({
            "initialize": greeting(json!({"resources": {}, "extensions": {"io.modelcontextprotocol/skills": {}}})),
            "skills/list": {"skills": [{"uri": URI, "frontmatter": front_matter, "resources": [file]}, {"uri": "odd"}]},
            "resources/read": {"contents": [{"uri": URI, "text": served}]},
        }));
        assert!(servers.tools().await[0].instructions().unwrap().contains("Ships: fast"));
        assert!(notices(&servers).await[0].contains("the skill \"odd\" is left out"));
        assert!(!host.heard.lock().unwrap().iter().any(|heard| heard.contains("resources/read")));
        let read = |uri| call(&servers, "ReadMcpResourceTool", json!({"server": "s", "uri": uri}));
        match problem {
            None => assert_eq!(read(URI).await.to_text(), format!("[Resource {URI}]\n{TEXT}")),
            Some(problem) => assert_error(&read(URI).await, problem),
        }
        assert_error(&read("skill://deploy/unlisted.md").await, problem.unwrap_or("has no file"));
    }
}

#[tokio::test]
async fn a_dropped_call_is_cancelled() {
    let (servers, host) = start(json!({}));
    tokio::select! {
        output = call(&servers, "mcp__s__hang", json!({})) => panic!("{output:?}"),
        () = host.hanging.notified() => {}
    }
    tokio::time::timeout(std::time::Duration::from_secs(170), host.cancelled.notified()).await.unwrap();
}

#[tokio::test]
async fn a_server_can_be_turned_off_and_on_and_reconnected() {
    let (servers, host) = start(json!({}));
    let (echo, ping) = (servers.tools().await.remove(0), ToolUse::new("call", "mcp__s__echo", said("hi")));
    servers.set_enabled("s", false).await.unwrap();
    assert_eq!(servers.status()[0].state.to_string(), "disabled");
    assert!(names(&servers).await.is_empty() && servers.reconnect("s").await.is_err());
    assert_error(&echo.run(&ping, &context()).await, "turned off");

    servers.set_enabled("s", true).await.unwrap();
    servers.reconnect("s").await.unwrap();
    assert_eq!(echo.run(&ping, &context()).await.to_text(), "hi");
    assert_eq!(host.heard.lock().unwrap().iter().filter(|heard| *heard == "s initialize").count(), 3);
    assert_eq!(servers.reconnect("t").await, Err(McpError::UnknownServer("t".to_owned())));
}

#[tokio::test(start_paused = true)]
async fn a_silent_host_holds_up_only_the_tool_list() {
    let (servers, _) = start(json!({"initialize": "hang"}));
    assert!(servers.commands().await.is_empty());
    assert_eq!(servers.status()[0].state, McpState::Pending);
    assert!(names(&servers).await.is_empty());
    assert_eq!(servers.status()[0].error.as_deref(), Some("it gave no answer in 170s"));
}
