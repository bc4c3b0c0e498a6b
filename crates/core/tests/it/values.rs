use std::{error::Error, io};

use agent_core::{
    Block, Catalog, Money, PartError, StateChange, WorkState, context::parse_slash_command, journal::FileStamp,
    permission::split_rule_list,
};
use serde_json::json;

#[test]
fn unknown_blocks_and_fields_survive() {
    for block in [
        json!({"type": "hologram", "data": [1, 2]}),
        json!({"type": "text", "text": "a", "citations": [{"url": "u"}]}),
        json!({"type": "tool_use", "id": "1", "name": "T", "input": {"z": 1, "a": 0.1}, "caller": {"type": "direct"}}),
        json!({"type": "redacted_thinking", "data": "x"}),
    ] {
        let read: Block = serde_json::from_value(block.clone()).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), block.to_string());
    }
}

#[test]
fn models_are_found_by_any_of_their_names_with_exact_prices() {
    let catalog = Catalog::default();
    for name in ["claude-haiku-4-5", "claude-haiku-4-5@20251001", "global.anthropic.claude-haiku-4-5-20251001-v1:0"] {
        assert_eq!(catalog.facts(name).id, "claude-haiku-4-5-20251001");
    }
    assert_eq!(catalog.facts("haiku").prices.as_ref().unwrap().standard.cache_write_5m, Money::from_picos(125_000));
    assert!(catalog.models().all(|facts| facts.prices.is_some() && !facts.thinking_modes.is_empty()));
    assert_eq!(catalog.facts("llama").prices, None);
}

#[test]
fn rule_lists_keep_parentheses_whole() {
    assert_eq!(
        split_rule_list("Read, Bash(git log *),Edit(a,b)  Glob"),
        ["Read", "Bash(git log *)", "Edit(a,b)", "Glob"]
    );
}

#[test]
fn a_path_is_no_slash_command() {
    assert_eq!(parse_slash_command(" /a:b  one\ntwo "), Some(("a:b", "one\ntwo")));
    assert_eq!(parse_slash_command("/usr/bin is full"), None);
}

#[test]
fn paths_move_with_the_root() {
    let changed = |path: &str| StateChange::FileChanged { path: path.into(), added: 1, removed: 0 };
    let mut state = WorkState::default();
    [StateChange::Root("/old".into()), changed("/old/a"), changed("/etc/b"), StateChange::Root("/new".into())]
        .iter()
        .for_each(|change| state.apply(change));
    assert_eq!(state.files_changed, ["/etc/b".into(), "/new/a".into()].into());
}

#[test]
fn a_files_hash_is_the_fnv_1a_that_stored_sessions_hold() {
    let metadata = std::fs::metadata(".").unwrap();
    assert_eq!(FileStamp::new(&metadata, Some(b"foobar")).hash, Some(0x8594_4171_f739_67e8));
}

#[test]
fn a_part_error_keeps_its_source() {
    let error = PartError::from_source(io::Error::new(io::ErrorKind::StorageFull, "The disk is full."));
    assert_eq!(error.to_string(), "The disk is full.");
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::StorageFull);
}

#[test]
fn a_name_that_contains_a_known_id_has_its_limits_but_no_price() {
    let catalog = Catalog::default();
    for (name, window) in [
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5-6", 1_000_000),
        ("anthropic/claude-opus-5.6", 1_000_000),
        ("team-claude-sonnet-5-prod", 1_000_000),
        ("openai/gpt-6.2-sol", 922_000),
        ("gpt-5.5-2026-04-23", 922_000),
        ("claude-opus-5-7", 200_000),
        ("gpt-5.4-mini", 200_000),
    ] {
        let facts = catalog.facts(name);
        assert_eq!((&*facts.id, facts.context_window, &facts.prices), (name, window, &None));
    }
}

#[test]
fn a_lock_ends_when_it_is_dropped_though_a_copy_of_its_file_is_open() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("core.lock");
    let lock = || agent_core::FileLock::try_new(std::fs::File::create(&path).unwrap()).unwrap();
    let held = lock().unwrap();
    let _childs_copy = held.try_clone().unwrap();
    assert!(lock().is_none());
    drop(held);
    assert!(lock().is_some());
}
