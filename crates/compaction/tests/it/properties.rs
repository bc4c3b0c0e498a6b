use agent_compaction::Planner;
use agent_core::{compaction::CompactedItem, message::Media, *};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use crate::fixture::*;

#[derive(Clone, Debug)]
enum Step {
    Say(ItemKind, usize),
    Round { words: usize, calls: Vec<(usize, Option<usize>)> },
    ServerWork(usize),
    Change(usize),
    Compact,
}

fn step() -> impl Strategy<Value = Step> {
    let size = || prop_oneof![6 => 0..30_usize, 3 => 0..400_usize, 1 => 0..6_000_usize];
    let call = move || (size(), prop::option::weighted(0.9, size()));
    let calls = prop_oneof![12 => prop::collection::vec(call(), 0..3), 1 => prop::collection::vec(call(), 0..40)];
    let kind = prop::sample::select(vec![ItemKind::Prompt, ItemKind::Rules, ItemKind::Note, ItemKind::Note]);
    prop_oneof![
        4 => (kind, size()).prop_map(|(kind, size)| Step::Say(kind, size)),
        12 => (size(), calls).prop_map(|(words, calls)| Step::Round { words, calls }),
        1 => size().prop_map(Step::ServerWork),
        1 => (0..300_usize).prop_map(Step::Change),
        1 => Just(Step::Compact),
    ]
}

fn text(size: usize) -> String {
    "wörd 語\n".repeat(size)
}

fn talk(steps: Vec<Step>, window: u64) -> Talk {
    let mut talk = Talk::new();
    for step in steps {
        match step {
            Step::Say(kind, size) => talk.say(kind, &text(size)),
            Step::Round { words, calls } => {
                let image = || Block::Image(Media::base64("image/png", "AAAA".into()));
                let result = |size: Option<usize>| size.map_or_else(image, |size| Block::text(text(size)));
                let calls = calls.into_iter().map(|(input, size)| ("Read", json!({"a": text(input)}), result(size)));
                talk.round(&text(words), calls.collect());
            }
            Step::ServerWork(size) => {
                talk.record(Entry::Reply(Reply::new(MODEL, vec![Block::Other(json!({"type": "x", "a": text(size)}))])));
            }
            Step::Change(files) => {
                let change = |n| StateChange::FileChanged { path: format!("/src/{n}.rs").into(), added: 1, removed: 1 };
                talk.record(Entry::State((0..files).map(change).collect()));
            }
            Step::Compact => {
                if let Ok(plan) = Planner::new(talk.history.items(), window).state(talk.history.state()).plan() {
                    talk.apply_compaction(plan.parts);
                }
            }
        }
    }
    talk
}

fn kept_words(talk: &Talk) -> Vec<Message> {
    let items = talk.history.items().iter().filter(|item| matches!(item.kind, ItemKind::Prompt | ItemKind::Rules));
    items.map(|item| item.message.clone()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_plan_fits_or_says_why_and_keeps_what_it_must(
        steps in prop::collection::vec(step(), 0..30),
        window in prop_oneof![0..6_000_u64, 0..120_000_u64],
        prefix in 0..2_000_u64,
        summary in prop::option::of(1..8_000_usize),
    ) {
        let mut talk = talk(steps, window);
        let (items, state, words) = (talk.history.items().clone(), talk.history.state().clone(), kept_words(&talk));
        let fixed = prefix + words.iter().map(Message::estimated_tokens).sum::<u64>();
        let summary = summary.map(text);
        let planner = Planner::new(&items, window).prefix_tokens(prefix).state(&state).archive_path("/old".as_ref());
        let plan = match summary.as_ref().map_or(planner, |summary| planner.summary(summary)).plan() {
            Ok(plan) => plan,
            Err(error) => {
                let said_why = matches!(error, ShrinkError::CannotFit { needed, .. } if needed > window);
                prop_assert!(said_why && fixed + 500 > window);
                return Ok(());
            }
        };
        prop_assert!(plan.tokens <= window);
        prop_assert!(plan.tokens <= window / 2 || fixed + 1_000 > window / 2);
        prop_assert!(!matches!(plan.parts.last(), Some(CompactedItem::Digest(_))));
        prop_assert_eq!(plan.messages.last().map(Message::role), items.last().map(|item| item.message.role()));

        let mut open = Vec::new();
        for block in plan.messages.iter().flat_map(Message::content) {
            match block {
                Block::ToolUse(call) => open.push(&call.id),
                Block::ToolResult(result) => prop_assert_eq!(open.remove(0), &result.tool_use_id),
                _ => prop_assert!(open.is_empty() && !block.is_thinking() && !block.is_blank()),
            }
        }
        prop_assert!(open.is_empty());

        talk.apply_compaction(plan.parts);
        prop_assert_eq!(talk.history.messages(), plan.messages);
        prop_assert_eq!(talk.history.size().total() + prefix, plan.tokens);
        prop_assert_eq!(kept_words(&talk), words);
    }
}
