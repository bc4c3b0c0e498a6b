//! Whatever the text, a report has the structure that it has for plain words.

use agent_core::{
    Timestamp,
    turn::{CheckRun, DenialRecord, FailedAttempt},
};
use proptest::{prelude::*, test_runner::RngSeed};
use pulldown_cmark::{Event, Options, Parser};

use super::*;

const PIECES: [&str; 24] = [
    "`",
    "```",
    "~~~",
    "\n",
    "\r",
    "\n\n",
    " ",
    "    ",
    "\\",
    "|",
    "\"",
    "'",
    "&amp;",
    "<script>",
    "</details>",
    "</pre>",
    "![a](//b)",
    "# ",
    "**",
    "@user",
    "\u{1b}[2J",
    "\u{202e}",
    "$x$",
    "é",
];

/// A session with this text in every place where text from outside can be.
fn report_full_of(text: &str) -> Report {
    let (owned, one_line) = (|| text.to_owned(), text.replace('\n', ""));
    let reply = Reply::new(text, vec![Block::ToolUse(ToolUse::new("b", text, json!({text: text})))]);
    let ended = end(End::CheckFailed, |end| {
        let mut check = CheckRun::default();
        (check.command, check.at) = (owned(), Timestamp::MAX);
        (end.reason, end.error, end.checks) = (owned(), Some(owned()), vec![check]);
        end.denials = vec![DenialRecord::new("a", owned(), owned())];
        end.retries = vec![FailedAttempt::new(Timestamp::MAX, owned(), Some(owned()))];
        end.diff = Some(format!("diff --git a/x b/{one_line}\n@@ -0,0 +1 @@\n+{one_line}\n"));
    });
    let opening = [prompt(&format!("Title {one_line}\n{text}")), Entry::Reply(reply)];
    let mut report = report(opening.into_iter().chain(turn("a", text, 10, true)).chain([ended]));
    report.note(text);
    report
}

/// All that a reader of the Markdown finds, less the content of code.
fn markdown_structure(markdown: &str) -> Vec<String> {
    let events = Parser::new_ext(markdown, Options::all()).map(|event| match event {
        Event::Code(_) => "code".to_owned(),
        Event::Text(_) => "text".to_owned(),
        other => format!("{other:?}"),
    });
    let mut events: Vec<_> = events.collect();
    events.dedup_by(|a, b| a == "text" && b == "text");
    events
}

fn tags(page: &str) -> Vec<&str> {
    page.split('<').map(|tag| tag.split([' ', '>']).next().unwrap()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

    #[test]
    fn text_never_becomes_markup(
        before in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..8),
        after in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..8),
    ) {
        let (plain, odd) = (report_full_of("word"), report_full_of(&format!("{}word{}", before.concat(), after.concat())));
        prop_assert_eq!(markdown_structure(&odd.markdown()), markdown_structure(&plain.markdown()));
        let (odd_page, plain_page) = (odd.html(), plain.html());
        prop_assert_eq!(tags(&odd_page), tags(&plain_page));
        prop_assert_eq!(odd_page.matches('"').count(), plain_page.matches('"').count());
        let steering = ['\u{1b}', '\r', '\u{202e}'];
        prop_assert!(!(odd_page + &odd.markdown()).contains(steering));
    }
}
