use agent_mcp::ServerConfig;
use serde_json::{Value, json};

fn parsed(entry: Value) -> String {
    let variable = |name: &str| [("HOST", "example.com"), ("EMPTY", "")].into_iter().find(|(known, _)| *known == name);
    match ServerConfig::parse(&entry, |name| variable(name).map(|(_, value)| value.to_owned())) {
        Ok(config) => config.to_string(),
        Err(error) => format!("error: {error}"),
    }
}

#[test]
fn entries_are_read_and_shown_without_secrets() {
    for (entry, shown) in [
        (json!({"command": "x", "args": null, "note": 1}), "stdio x"),
        (json!({"command": "x", "args": [80, true], "env": {"N": 1}, "timeout": 6e4}), "stdio x 80 true, N=[masked]"),
        (
            json!({"command": "${HOST}", "args": ["${EMPTY:-d}", "<${EMPTY}>", "${NO}", "${"]}),
            "stdio example.com d <> ${NO} ${",
        ),
        (
            json!({"command": "x", "args": ["pg://me:pw@db/app?k=v", "Authorization: B t"]}),
            "stdio x pg://db/app Authorization:[masked]",
        ),
        (json!({"url": "https://me:pw@${HOST}/mcp?k=v"}), "http https://example.com/mcp"),
        (json!({"type": "streamable-http", "url": "http://h", "headers": {"K": "v"}}), "http http://h/, k=[masked]"),
        (json!({"type": "sdk", "name": "n"}), "sdk"),
    ] {
        assert_eq!(parsed(entry), shown);
    }
}

#[test]
fn a_bad_entry_names_its_fault() {
    for (entry, fault) in [
        (json!("x"), "a JSON object with `command` or `url`"),
        (json!({"type": "http"}), "no `url`"),
        (json!({"command": " "}), "no `command`"),
        (json!({"type": "sse", "url": "http://h"}), "HTTP+SSE"),
        (json!({"type": "ws", "url": "ws://h"}), "the type `ws`"),
        (json!({"url": "${NO}/mcp"}), "not an http:// or https:// address"),
        (json!({"url": "http://h", "headers": {"K": "a\r\nb: c"}}), "the header \"K\""),
        (json!({"command": "x", "timeout": 0}), "nonzero"),
        (json!({"command": "x", "required": "true"}), "its `required`: invalid type"),
        (json!({"url": "http://h", "oauth": {"clientSecret": "s"}}), "needs `clientId`"),
        (json!({"url": "http://h", "oauth": {"clientId": "i", "clientSecret": "${NO}"}}), "is not set"),
        (json!({"url": "http://h", "oauth": {"clientId": "i", "privateKey": "none"}}), "PKCS #8"),
        (json!({"command": "x", "args": "-y"}), "its `args`: invalid type"),
    ] {
        let shown = parsed(entry);
        assert!(shown.starts_with("error") && shown.contains(fault), "{shown}");
    }
}
