use std::sync::Arc;

use agent_context::FileMentions;
use agent_core::*;

use crate::support::*;

async fn attached(world: &World, prompt: &str) -> Vec<Attachment> {
    let mentions = FileMentions::new(Arc::new(Policy::default())).home(world.path("home"));
    mentions.expand(prompt, &world.scope).await.unwrap().unwrap_or_default().attachments
}

#[tokio::test]
async fn named_files_and_folders_are_attached_once() {
    let world =
        World::with(&[("project/a.rs", "#a"), ("project/b c.txt", "#b"), ("home/n", "#n"), ("project/src/lib.rs", "")]);
    let files = attached(&world, "Compare @a.rs, @\"b c.txt\" and @~/n with @./a.rs in @src. Ask @someone.").await;
    assert_eq!(markers(&files), "a b n");
    assert_has(&files[3].text, &["<folder>\nlib.rs\n</folder>"]);
    assert_eq!(attached(&world, "Mail me@a.rs about `see @a.rs`").await, []);
    assert_eq!(world.notices(), "");
}

#[tokio::test]
async fn what_is_denied_odd_or_too_much_is_left_out_with_a_notice() {
    let large = format!("#large {}", "x".repeat(200_000));
    let world = World::with(&[("project/forbidden", "#no"), ("project/1", &large), ("project/2", &large)]);
    world.fifo("project/pipe");
    assert_eq!(markers(&attached(&world, "@forbidden @pipe @1 @2").await), "large");
    assert_has(&world.notices(), &["@forbidden was not attached: A rule denies it.", "regular file", "@2 was not"]);
}

#[tokio::test]
async fn an_untrusted_command_attaches_only_the_checkouts_files() {
    let world = World::with(&[
        ("project/.claude/commands/c.md", "See @$0 and @../out"),
        ("project/in", "#in"),
        ("out", "#out"),
    ]);
    for (trusted, expected) in [(false, "in"), (true, "in out")] {
        let skills = world.skills(world.layout().trusted(trusted), Policy::default()).await;
        assert_eq!(markers(&skills.expand("/c in", &world.scope).await.unwrap().unwrap().attachments), expected);
    }
}
