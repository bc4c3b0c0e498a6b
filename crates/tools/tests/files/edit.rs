use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use crate::support::{Bench, Saved, assert_fails, text};

fn seeded() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn pieces(choices: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(choices), 0..12).prop_map(|pieces| pieces.concat())
}

/// What lies around the match. It never holds `<` or `>`.
fn surroundings() -> impl Strategy<Value = String> {
    pieces(&["a", "b", " ", "\t", "é", "€", "😀", "\n", "\r\n", "\r", "\u{2028}", "\u{1a}"])
}

fn ascii_lines() -> impl Strategy<Value = String> {
    pieces(&["a", "b", " ", "\n", "$1", "\\"])
}

fn any_encoding() -> impl Strategy<Value = Saved> {
    select([&Saved::UNICODE[..], &[Saved::Latin1]].concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn only_the_matched_bytes_change(
        saved in any_encoding(),
        gaps in prop::collection::vec(surroundings(), 2..5),
        (old, new) in (ascii_lines(), ascii_lines()),
        line_end in select(&["\n", "\r\n"][..]),
    ) {
        // Each holds a line end, so that the new text's is that of the match whatever lies around it.
        let (old, new) = (format!("<\n{old}>"), format!("[{new}]"));
        let file = |middle: &str| saved.bytes(&gaps.join(&middle.replace('\n', line_end)));
        let mut bench = Bench::having_read(file(&old));
        let input = json!({"file_path": "f", "old_string": old, "new_string": new, "replace_all": gaps.len() > 2});
        text(bench.call("Edit", input));
        prop_assert_eq!(bench.bytes("f"), file(&new));
    }

    #[test]
    fn a_refused_edit_changes_nothing(saved in any_encoding(), content in surroundings(), old in surroundings()) {
        let bytes = saved.bytes(&format!("{content}<twice>{content}<twice>"));
        let mut bench = Bench::having_read(&bytes);
        assert_fails(bench.edit(&format!("{old}absent{old}"), "new"), "not found");
        assert_fails(bench.edit("<twice>", "new"), "2 places");
        prop_assert_eq!(bench.bytes("f"), bytes);
    }
}

#[test]
fn new_text_takes_the_encoding_and_line_ends_of_the_file() {
    for saved in Saved::UNICODE {
        for (before, old, new, after) in [
            ("a\r\nb\r\n", "a", "é\n😀", "é\r\n😀\r\nb\r\n"),
            ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
            ("a\r\nb\r\n", "\nb\n", "", "a"),
            ("a\nb\n", "a\r\nb", "b\r\na", "b\na\n"),
            ("a\r\nb\nc\r\n", "b", "b\nb", "a\r\nb\nb\nc\r\n"),
        ] {
            let mut bench = Bench::having_read(saved.bytes(before));
            text(bench.edit(old, new));
            assert_eq!(bench.bytes("f"), saved.bytes(after), "{saved:?} {before:?}");
        }
    }
}

#[test]
fn a_miss_says_what_to_try_next() {
    let content = "fn main() {\n\tlet answer = 42;\n}\naaa\n";
    let mut bench = Bench::having_read(content);
    for (old, advice) in [
        ("    let answer = 42;", "only in whitespace"),
        ("2\t\tlet answer = 42;", "Leave out the number"),
        ("fn main() {\n\tlet answer = 43;", "From line 1 the file has:\nfn main() {\n\tlet answer = 42;"),
        ("aa", "matches in 2 places"),
        ("", "old_string is empty"),
        ("new", "are the same"),
    ] {
        assert_fails(bench.edit(old, "new"), advice);
    }
    assert_eq!(bench.bytes("f"), content.as_bytes());
}

#[test]
fn an_edit_needs_only_a_match_and_does_not_count_as_a_read() {
    let mut bench = Bench::new();
    assert_fails(bench.edit("one", "two"), "does not exist");
    bench.put("f", "one");
    text(bench.edit("one", "two"));
    assert_fails(bench.write("f", "all new"), "have not read it");
    text(bench.read("f"));
    bench.put("f", "two, formatted");
    text(bench.edit("two", "three\nfour"));
    assert_fails(bench.write("f", "all new"), "has changed since");
    assert_eq!(bench.bytes("f"), b"three\nfour, formatted");
    assert_eq!((bench.state.lines_added, bench.state.lines_removed), (3, 2));
}

#[test]
fn a_file_that_may_not_be_read_is_not_shown_by_a_miss_or_named_as_a_near_one() {
    let mut bench = Bench::new();
    bench.tools = bench.tools.clone().policy(std::sync::Arc::new(agent_testkit::FixedPolicy::allow_all().deny("Read")));
    bench.put("f", "password = hunter2");
    assert_fails(bench.edit("password =  ", "x"), "have not read it");
    assert!(
        !bench
            .call("Edit", json!({"file_path": "f.txt", "old_string": "a", "new_string": "b"}))
            .to_text()
            .contains("mean")
    );
}

#[test]
fn a_miss_on_look_alike_characters_shows_the_real_line() {
    for (real, typed, code) in [
        ("a\u{a0}b", "a b", "U+00A0"),
        ("It\u{2019}s \u{201c}fine\u{201d}", "It's \"fine\"", "U+2019, U+201C, U+201D"),
        ("cafe\u{301}", "caf\u{e9}", "U+0301"),
        ("zero\u{200b}width", "zerowidth", "U+200B"),
    ] {
        let mut bench = Bench::having_read(format!("first\n{real} end\n"));
        assert_fails(bench.edit(typed, "new"), &format!("(it has {code})"));
        assert_fails(bench.edit(typed, "new"), &format!("From line 2 the file has:\n{real} end"));
    }
}

#[test]
fn a_missing_file_names_a_near_one() {
    let mut bench = Bench::new();
    ["src/parser.rs", "re\u{301}sume\u{301}.txt", "app.tsx", "node_modules/far.js"]
        .iter()
        .for_each(|file| drop(bench.put(file, "")));
    for (typed, near) in [
        ("src/praser.rs", "src/parser.rs?"),
        ("Src/parser.rs", "src/parser.rs?"),
        ("lib/parser.rs", "src/parser.rs?"),
        ("app.ts", "app.tsx?"),
        ("r\u{e9}sum\u{e9}.txt", "re\u{301}sume\u{301}.txt (it has U+0301)?"),
    ] {
        assert_fails(bench.read(typed), &format!("Did you mean {near}"));
    }
    assert_fails(bench.read("far.js"), "does not exist. The working folder");
}
