use agent_context::{SUBAGENT_PROMPT, SYSTEM_PROMPT};
use agent_core::{message::estimate_tokens, model::SystemPrompt, *};

use crate::support::*;

#[tokio::test]
async fn the_fixed_prompt_is_short_and_the_same_everywhere() {
    let world = World::new();
    let context = world.context(world.layout()).memory_folder("/m");
    let system = context.gather(&world.scope).await.system;
    assert_eq!(system.fixed, SYSTEM_PROMPT);
    assert!(estimate_tokens(system.fixed.len()) < 600);
    assert!(estimate_tokens(system.appended.len()) < 120);
    assert_has(&system.snapshot, &[world.scope.root.to_str().unwrap(), "Platform: "]);
    assert_eq!(context.chosen_prompt(), None);
}

#[tokio::test]
async fn the_callers_parts_come_in_order() {
    let world = World::new();
    let context = world.context(world.layout()).system_prompt("");
    let context = context.append_system_prompt("Last.").output_style("Terse.").memory_folder("/notes");
    let system = context.gather(&world.scope).await.system;
    assert_eq!(system.fixed, "");
    assert!(system.appended.starts_with("Notes in /notes") && system.appended.ends_with("\n\nTerse.\n\nLast."));
    assert_eq!(context.chosen_prompt(), Some(system.with_snapshot("")));
}

#[tokio::test]
async fn rules_come_first_and_then_the_date() {
    let world = World::with(&[("project/CLAUDE.md", "#rule")]);
    let before = Timestamp::now();
    let attachments = world.context(world.layout()).gather(&world.scope).await.attachments;
    let [rules, date] = &attachments[..] else { panic!("{attachments:?}") };
    assert!(rules.pinned);
    assert_eq!(rules.changes, [StateChange::Announced("instructions:CLAUDE.md".into())]);
    assert!([before, Timestamp::now()].iter().any(|now| date.text.contains(&now.to_string()[..10])));
}

#[tokio::test]
async fn each_context_has_its_own_switch() {
    let world = World::with(&[("project/CLAUDE.md", "#rule"), ("project/a/CLAUDE.md", "#a")]);
    let opening = world.context(world.layout()).system_context(false).gather(&world.scope).await;
    assert_eq!((&*opening.system.snapshot, &*markers(&opening.attachments)), ("", "rule"));

    let context = world.context(world.layout()).user_context(false);
    let opening = context.gather(&world.scope).await;
    assert!(opening.attachments.is_empty() && !opening.system.snapshot.is_empty());
    let round = world.round(&WorkState::default(), vec![StateChange::Cwd(world.path("project/a"))]);
    assert_eq!(context.collect(&round).await, []);
}

#[tokio::test]
async fn a_subagent_gets_what_was_read_at_the_start() {
    let world = World::with(&[("project/CLAUDE.md", "#first")]);
    world.sh("git init -qb main");
    let context = world.context(world.layout()).append_system_prompt("Mine alone.");
    let main = context.gather(&world.scope).await;
    world.write("project/CLAUDE.md", "#second");
    world.write("project/new", "");
    let opening = context.for_subagent(SUBAGENT_PROMPT).gather(&world.scope).await;
    assert_eq!(opening.system, SystemPrompt::new(SUBAGENT_PROMPT).with_snapshot(main.system.snapshot));
    assert_eq!(markers(&opening.attachments), "first");
}
