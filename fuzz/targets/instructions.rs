//! Front matter, comments and imports: an untrusted checkout never brings in a file from outside, and a byte-order
//! mark and CRLF change nothing.

#![no_main]

use agent_context::{Context, Layout};
use agent_core::{ContextSource, Scope};
use agent_fuzz::{block_on, scratch, two_texts, write};
use agent_process::Launcher;

fn attachments_for(instructions: &str, rule: &str) -> Vec<String> {
    write("project/CLAUDE.md", instructions);
    write("project/.claude/rules/rule.md", rule);
    let root = scratch("project");
    let layout = Layout::new(&root).home(scratch(""));
    let context = Context::new(layout, Launcher::new([("PATH", "")])).system_context(false);
    let mut attachments = block_on(context.gather(&Scope::new(root))).attachments;
    // The last is the date.
    attachments.pop();
    attachments.into_iter().map(|attachment| attachment.text).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let marker = format!("outside {}", std::process::id());
    write("outside.md", &marker);
    write("project/inside.md", "Imported. @CLAUDE.md");
    let (instructions, rule) = two_texts(input);
    let [instructions, rule] = [instructions, rule].map(|text| text.replace(['\r', '\u{feff}'], ""));

    let clean = attachments_for(&instructions, &rule);
    assert!(
        clean.iter().all(|text| !text.contains(&marker)) || instructions.contains(&marker) || rule.contains(&marker)
    );
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(attachments_for(&as_on_windows(&instructions), &as_on_windows(&rule)), clean);
});
