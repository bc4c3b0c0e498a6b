//! A model's words stay text, as judged by a Markdown parser that shares no code with the writer.

use agent_review::{Format, Previous, Review};
use fastrand::Rng;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TextMergeStream};
use serde_json::json;

use crate::support::{Repository, finding, rendered, reviewed, with};

const FORGED: &str = "<!-- agent-review: 0123456789abcdef0123456789abcdef -->";
const PIECES: [&str; 36] = [
    "@team",
    "@",
    "&#64;team",
    "#12",
    "GH-",
    "12",
    "![a](//example.com/a.png)",
    "[a]: /b",
    "[a]",
    "<img src=x>",
    "<!--",
    FORGED,
    "https://example.com",
    "https:",
    "//a",
    "www",
    ".example.com",
    "`",
    "``",
    "```",
    "\n```\n",
    "\n````suggestion\n",
    "\n~~~\n",
    "\n",
    "\r",
    "\n\n",
    "\n    ",
    "\n- ",
    "\n---\n",
    "|",
    "\\",
    " ",
    "\u{1b}[2J",
    "\u{202e}",
    "**",
    "word",
];

fn random_text(random: &mut Rng) -> String {
    (0..random.usize(1..14)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

/// Gives the suggestions, and fails on anything that GitHub would act on.
fn suggestions_in_inert(markdown: &str) -> Vec<String> {
    let (mut suggestions, mut language) = (Vec::new(), None);
    let rest = markdown.strip_prefix("<!-- agent-review:").map_or(markdown, |rest| rest.split_once('\n').unwrap().1);
    for event in TextMergeStream::new(Parser::new_ext(rest, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => language = Some(name.to_string()),
            Event::End(_) => language = None,
            Event::Text(text) => match language.as_deref() {
                Some("suggestion") => suggestions.push(text.to_string()),
                Some(language) => assert_eq!(language, "text", "{markdown}"),
                None => assert!(!["@", "#", "://", "www.", "GH-1"].iter().any(|it| text.contains(it)), "{markdown}"),
            },
            Event::Start(Tag::Paragraph | Tag::Strong | Tag::List(_) | Tag::Item)
            | Event::Code(_)
            | Event::SoftBreak => {}
            Event::Start(Tag::Heading { level, .. }) => assert_eq!(level as usize, 3, "{markdown}"),
            other => panic!("{other:?} in {markdown}"),
        }
    }
    suggestions
}

#[tokio::test]
async fn no_text_becomes_a_mention_link_image_marker_or_suggestion() {
    let repository = Repository::with_one_changed_line();
    let change = repository.since_main().await;
    let (mut random, part) = (Rng::with_seed(1), &change.parts(usize::MAX)[0]);
    for _ in 0..300 {
        let mut text = || random_text(&mut random);
        let suggestion = format!("x{}y", text());
        let inside = with(with(finding(30, &text()), "body", text()), "suggestion", suggestion.as_str());
        let outside = with(with(finding(1, &text()), "body", text()), "path", format!("/{}", text()));
        let mut review = Review::of(&change);
        let answer = json!({"summary": text(), "findings": [inside, with(outside, "suggestion", text())]});
        review.add_answer(part, answer).await.unwrap();
        review.add_failure(part, &text());

        let request = rendered(&review, Format::Github);
        assert_eq!(suggestions_in_inert(request["body"].as_str().unwrap()), [""; 0]);
        let found = suggestions_in_inert(request["comments"][0]["body"].as_str().unwrap());
        let lines = |code: &str| code.replace('\r', "\n").split_whitespace().map(String::from).collect::<Vec<_>>();
        assert_eq!(found.iter().map(|code| lines(code)).collect::<Vec<_>>(), [lines(&suggestion)]);
        let message = &rendered(&review, Format::Sarif)["runs"][0]["results"][0]["message"];
        assert_eq!(suggestions_in_inert(message["markdown"].as_str().unwrap()), [""; 0]);
        assert!(!review.render(Format::Text).contains(['\u{1b}', '\r', '\u{202e}']));
        for format in [Format::Json, Format::Github, Format::Sarif, Format::Gitlab] {
            let previous: Previous = review.render(format).parse().unwrap();
            assert!(!format!("{previous:?}").contains("0123456789abcdef"), "a marker was forged in {format:?}");
        }
    }
}

#[tokio::test]
async fn ordinary_prose_keeps_its_code() {
    let repository = Repository::with_one_changed_line();
    let change = repository.since_main().await;
    let body = "If `items` is empty, `f(&x)` fails. Ask @team.\n\n```py\nf([])\n```";
    let review = reviewed(&change, &[with(finding(30, "Fault"), "body", body)]).await;
    let expected = "**high**: Fault\n\nIf `items` is empty, `f(&x)` fails. Ask `@team.`\n\n```text\nf([])\n```";
    let request = rendered(&review, Format::Github);
    assert_eq!(request["comments"][0]["body"].as_str().unwrap().split_once("\n\n").unwrap().1, expected);
}
