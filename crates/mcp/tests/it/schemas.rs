//! Schemas as servers write them, and as the model sees them.

use agent_core::{ToolSource, ToolSpec};
use agent_mcp::McpServers;
use serde_json::{Value, json};

use crate::{
    stub::Stub,
    support::{builder, call, notices},
};

async fn offered(schema: Value) -> (ToolSpec, McpServers, Stub) {
    let stub = Stub::start(move |asked| match asked.method() {
        "tools/list" => asked.result("", json!({"tools": [{"name": "t", "inputSchema": schema}]})),
        _ => asked.as_older_server(),
    })
    .await;
    let servers = builder(json!({"url": stub.url})).start();
    (servers.tools().await[0].spec().clone(), servers, stub)
}

#[tokio::test]
async fn an_argument_with_a_name_that_the_api_rejects_has_an_alias() {
    let properties = json!({"$top": {"description": "How many."}, "_top": {}, "ids[]": true, "": {}});
    let (spec, servers, stub) = offered(json!({"properties": properties, "required": ["$top"]})).await;
    let shown: Vec<_> = spec.input_schema["properties"].as_object().unwrap().keys().collect();
    assert_eq!(shown, ["_top_2", "_top", "ids__", "_2"]);
    assert_eq!(spec.input_schema["required"], json!(["_top_2"]));
    assert_eq!(spec.input_schema["properties"]["_top_2"]["description"], "Stands for `$top`. How many.");

    call(&servers, "mcp__s__t", json!({"_top_2": 1, "_top": 2, "ids__": [{"ids__": 3}]})).await;
    let sent = &stub.asked("tools/call")[0].json["params"]["arguments"];
    assert_eq!(*sent, json!({"$top": 1, "_top": 2, "ids[]": [{"ids__": 3}]}));
}

#[tokio::test]
async fn combinators_at_the_top_are_merged_and_described() {
    let variant = |kind: &str, key: &str| json!({"properties": {"kind": {"const": kind}, key: {}}, "required": [key]});
    let base = json!({"base": {"properties": {"id": {}}, "required": ["id"]}});
    let schema =
        json!({"$defs": base, "allOf": [{"$ref": "#/$defs/base"}], "oneOf": [variant("a", "x"), variant("b", "y")]});
    let (spec, ..) = offered(schema).await;
    let properties = json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": {}, "y": {}, "id": {}});
    assert_eq!(
        spec.input_schema,
        json!({"$defs": base, "type": "object", "properties": properties, "required": ["id"]})
    );
    assert!(spec.description.contains(r#""oneOf":[{"properties":{"kind":{"const":"a"}"#), "{}", spec.description);
}

#[tokio::test]
async fn older_drafts_are_upgraded_and_malformed_keywords_are_named() {
    let properties = json!({
        "pair": {"type": "array", "items": [{"type": "string"}], "additionalItems": false},
        "size": {"minimum": 0, "exclusiveMinimum": true, "required": true},
        "list": {"type": "array"},
        "odd": {"type": "int", "description": "Kept."},
    });
    let (spec, servers, _) =
        offered(json!({"$schema": "http://json-schema.org/draft-04/schema#", "properties": properties})).await;
    let properties = json!({
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": false},
        "size": {"exclusiveMinimum": 0},
        "list": {"type": "array", "items": {}},
        "odd": {"description": "Kept."},
    });
    assert_eq!(spec.input_schema, json!({"type": "object", "properties": properties, "required": ["size"]}));
    let notices = notices(&servers).await;
    assert!(notices.len() == 1 && notices[0].ends_with("schema: /properties/odd/type"), "{notices:?}");
}
