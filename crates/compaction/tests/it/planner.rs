use agent_compaction::{Plan, Planner};
use agent_core::{
    journal::{Todo, TodoStatus},
    *,
};
use serde_json::json;

use crate::fixture::*;

fn plan(talk: &Talk, window: u64) -> Plan {
    Planner::new(talk.history.items(), window).state(talk.history.state()).archive_path("/old".as_ref()).plan().unwrap()
}

/// The lines of the archive that the first `A-B` after `mark` points to.
fn follow(plan: &Plan, mark: &str) -> String {
    let text = visible(&plan.messages);
    let range = text.split_once(mark).unwrap().1.split([']', ' ']).next().unwrap();
    let (first, last) = range.split_once('-').unwrap();
    plan.archive.lines().collect::<Vec<_>>()[first.parse::<usize>().unwrap() - 1..last.parse().unwrap()].join("\n")
}

#[test]
fn the_digest_tells_what_was_done_and_where_the_whole_is() {
    let mut talk = Talk::with_steps(5, 30);
    talk.say(ItemKind::Prompt, "Now the parser too.");
    (5..30).for_each(|number| talk.step(number, 30));
    let task = Todo::new("Write the test", TodoStatus::InProgress);
    let changed = StateChange::FileChanged { path: "/src/lexer.rs".into(), added: 1, removed: 0 };
    talk.record(Entry::State(vec![changed, StateChange::Todos(vec![task])]));

    let plan = plan(&talk, 100_000);
    let digest = plan.messages[3].text();
    for told in
        ["begins \"Now the parser too.\"", "You: Looking at 7.", "/src/lexer.rs", "(in progress) Write the test"]
    {
        assert!(digest.contains(told), "{told}: {digest}");
    }
    assert!(!digest.to_lowercase().contains("summar"));
    assert!(follow(&plan, "Bash(show 7) [").ends_with(&output(7, 30)));
    let text = visible(&plan.messages);
    assert!((0..30).all(|number| text.contains(&output(number, 30)) == (number >= 20)));
}

#[test]
fn the_newest_results_stay_as_far_as_they_fit() {
    let plan = plan(&Talk::with_steps(12, 300), 40_000);
    let text = visible(&plan.messages);
    assert!((0..12).all(|number| text.contains(&output(number, 300)) == (number >= 8)));
    assert!(follow(&plan, "See lines ").ends_with(&output(2, 300)));
}

#[test]
fn spent_notes_superseded_reads_and_large_inputs_go_before_any_result() {
    let mut talk = Talk::with_steps(1, 300);
    talk.say(ItemKind::Note, "a passing word");
    let read = |version| vec![("Read", json!({"file_path": "a"}), Block::text(output(version, 300)))];
    talk.round("", read(1));
    talk.round("", vec![("Write", json!({"file_path": "a", "content": output(9, 2_000)}), Block::text("ok"))]);
    talk.round("", read(2));

    let plan = plan(&talk, 24_000);
    let text = visible(&plan.messages);
    assert!(text.contains(&output(0, 300)) && text.contains(&output(2, 300)) && text.contains("\"file_path\":\"a\""));
    for removed in ["a passing word", &output(1, 300), "output 0009 line 1000"] {
        assert!(!text.contains(removed) && plan.archive.contains(removed));
    }
}

#[test]
fn results_that_the_model_has_not_seen_are_cut_last_and_evenly() {
    let mut talk = Talk::new();
    let lines = |number| if number == 0 { 5 } else { 200 };
    talk.round("", (0..15).map(|number| ("Bash", json!({}), Block::text(output(number, lines(number))))).collect());
    let roomy = visible(&plan(&talk, 200_000).messages);
    let tight = visible(&plan(&talk, 20_000).messages);
    assert!(tight.contains(&output(0, 5)));
    for number in 1..15 {
        assert!(roomy.contains(&output(number, 200)));
        assert!(tight.contains(&output(number, 10)) && !tight.contains(&output(number, 200)));
    }
}

#[test]
fn digests_fold_in_without_growing_and_keep_the_summary() {
    let mut talk = Talk::with_steps(20, 5);
    talk.apply_compaction(
        Planner::new(talk.history.items(), 900_000).summary("The cause is in `scan`.").plan().unwrap().parts,
    );
    let mut last = Plan::default();
    for epoch in 1..=30 {
        (0..50).for_each(|number| talk.step(epoch * 100 + number, 5));
        last = plan(&talk, 900_000);
        talk.apply_compaction(last.parts.clone());
        assert!(last.tokens < 8_500, "{}", last.tokens);
    }
    let text = visible(&last.messages);
    assert_eq!(text.matches("The cause is in `scan`.").count(), 1);
    assert!(last.steps_left_out && text.contains("left out)\nSaved in /old\n") && text.contains("Bash(show 2900)"));
}

#[test]
fn a_server_call_stays_with_its_result() {
    let mut talk = Talk::with_steps(3, 5);
    let asks = Block::Other(json!({"type": "server_tool_use", "id": "server_1"}));
    let call = Block::ToolUse(ToolUse::new("beside", "Bash", json!({})));
    let answers = Block::Other(json!({"type": "web_search_tool_result", "tool_use_id": "server_1"}));
    talk.record(Entry::Reply(Reply::new(MODEL, vec![asks.clone(), call])));
    talk.record(Entry::User(UserEntry::result(ToolResult::new("beside", Vec::new(), false))));
    let call = Block::ToolUse(ToolUse::new("tenth", "Bash", json!({})));
    talk.record(Entry::Reply(Reply::new(MODEL, vec![answers, call])));
    talk.record(Entry::User(UserEntry::result(ToolResult::new("tenth", Vec::new(), false))));
    (3..12).for_each(|number| talk.step(number, 5));
    assert_eq!(plan(&talk, 100_000).messages[3].content()[0], asks);
}

#[test]
fn dense_text_lowers_the_aim() {
    let talk = Talk::with_steps(12, 100);
    let planner = Planner::new(talk.history.items(), 30_000).measured_tokens(talk.history.size().total() * 2);
    assert!(planner.plan().unwrap().tokens <= 7_500);
}

#[test]
fn large_instructions_leave_as_little_beside_them_as_is_useful_or_cannot_fit() {
    let mut talk = Talk::with_steps(12, 300);
    talk.say(ItemKind::Prompt, &output(99, 2_000));
    talk.step(12, 100);
    let plan = plan(&talk, 40_000);
    assert!(plan.tokens < 31_000 && visible(&plan.messages).contains(&output(12, 100)));
    let error = Planner::new(talk.history.items(), 20_000).plan().unwrap_err();
    assert!(matches!(error, ShrinkError::CannotFit { needed: 27_000.., window: 20_000 }));
}
