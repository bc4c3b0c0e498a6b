//! A command's output enters history without terminal codes and within its limit.

#![no_main]

use agent_compaction::Compaction;
use agent_core::{Compactor, OutputKind, ToolOutput, ToolUse};
use agent_fuzz::block_on;

const LIMIT: usize = 600;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut output = ToolOutput::text(text);
    output.kind = OutputKind::Command;
    let (compaction, call) = (Compaction::default().result_limit(LIMIT), ToolUse::new("call", "Bash", ().into()));
    let shown = block_on(compaction.cap_output(&call, output, 100_000)).to_text();
    assert!(!shown.contains('\x1b') && shown.chars().count() <= LIMIT, "{shown:?}");
    if text.len() <= LIMIT && !text.contains('\x1b') && text.lines().count() < 5 && !text.trim().is_empty() {
        assert_eq!(shown, text);
    }
});
