use agent_core::{Hooks, hook::HookPoint};
use agent_hooks::HookConfig;
use serde_json::json;

use crate::setup::*;

#[test]
fn an_error_names_its_place() {
    let stop = |hook| json!({"Stop": [{"hooks": [shell("true"), hook]}]});
    for (hooks, place) in [
        (json!([]), "hooks"),
        (json!({"Stop": {}}), "hooks.Stop"),
        (json!({"Stop": [shell("true")]}), "hooks.Stop[0].hooks"),
        (json!({"PreToolUse": [{"matcher": "(", "hooks": []}]}), "hooks.PreToolUse[0].matcher"),
        (json!({"PreToolUse": [{"hooks": [{"type": "http"}]}]}), "hooks.PreToolUse[0].hooks[0].type"),
        (stop(json!("true")), "hooks.Stop[0].hooks[1]"),
        (stop(shell(" ")), "hooks.Stop[0].hooks[1].command"),
        (stop(json!({"command": "x", "timeout": -1})), "hooks.Stop[0].hooks[1].timeout"),
        (stop(json!({"command": "x", "args": "y"})), "hooks.Stop[0].hooks[1].args"),
        (stop(json!({"command": "x", "onFailure": "shrug"})), "hooks.Stop[0].hooks[1].onFailure"),
        (json!({"Stop": [{"hooks": vec![shell("true"); 1_001]}]}), "hooks.Stop[0].hooks[1000]"),
    ] {
        assert_eq!(HookConfig::parse(&hooks).unwrap_err().place, place);
    }
}

#[test]
fn the_unknown_is_accepted_and_what_will_not_run_is_told() {
    let mut config = HookConfig::parse(&json!({
        "TeammateIdle": "anything",
        "Notification": [{"hooks": [shell("say done")]}],
        "PostCompact": [{"hooks": [shell("true")]}],
        "preToolUse": [],
        "Stop": [{"hooks": [{"type": "prompt"}, {"command": "x", "if": "Bash"}]}],
        "PreToolUse": [{"matcher": null, "hooks": [{"type": "http", "onFailure": "continue"}]}],
    }))
    .unwrap();
    assert!(config.is_empty());
    assert_eq!(config.notices().len(), 5);

    let more = json!({"PostToolUse": [{"note": 1, "hooks": [{"command": "x", "if": "Edit(*.rs)", "colour": 1}]}]});
    config.merge(HookConfig::parse(&more).unwrap());
    assert_eq!(config.conditions().collect::<Vec<_>>(), ["Edit(*.rs)"]);
}

#[test]
fn a_matcher_is_all_a_list_or_a_pattern() {
    for (matcher, tool, expected) in [
        ("", "Bash", true),
        ("*", "Bash", true),
        ("Edit|Write", "Write", true),
        ("Edit, Write", "Write", true),
        ("Edit", "NotebookEdit", false),
        ("Edit.*", "NotebookEdit", true),
        ("mcp__my-db__.*", "mcp__my-db__query", true),
        ("^(?!Read$)", "Read", false),
        ("^(?!Read$)", "Bash", true),
        ("Task", "Agent", true),
        ("^Task$", "Agent", true),
    ] {
        let hooks = runner(&json!({"PreToolUse": [{"matcher": matcher, "hooks": [shell("true")]}]}));
        assert_eq!(hooks.watches(HookPoint::PreToolUse, tool), expected, "{matcher} on {tool}");
        assert!(!hooks.watches(HookPoint::PostToolUse, tool));
    }
    assert!(runner(&json!({"Stop": [{"matcher": "x", "hooks": [shell("true")]}]})).watches(HookPoint::Stop, ""));
}
