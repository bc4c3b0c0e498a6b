use std::sync::Arc;

use agent_context::{Layout, Library};
use agent_core::{journal::FileStamp, *};
use proptest::prelude::*;

use crate::support::*;

async fn told(world: &World, layout: Layout) -> String {
    markers(&world.context(layout).system_context(false).gather(&world.scope).await.attachments)
}

fn read_of(world: &World, file: &str) -> Vec<StateChange> {
    vec![StateChange::FileRead(world.path(file), FileStamp { size: 0, modified: 0, hash: None })]
}

#[tokio::test]
async fn files_come_from_general_to_particular_as_the_sources_say() {
    let world = World::with(&[
        ("etc/CLAUDE.md", "#managed"),
        ("home/.claude/CLAUDE.md", "#user"),
        ("home/.claude/rules/a.md", "#user-rule"),
        ("CLAUDE.md", "#above"),
        ("project/CLAUDE.md", "#project"),
        ("project/.claude/CLAUDE.md", "#hidden"),
        ("project/.claude/rules/deep/b.md", "---\ndescription: x\n---\n#rule"),
        ("project/CLAUDE.local.md", "#local"),
        ("project/AGENTS.md", "#agents"),
        ("extra/CLAUDE.md", "#extra"),
    ]);
    let layout = || world.layout().extra_folders([world.path("extra")]);
    assert_eq!(told(&world, layout()).await, "managed user user-rule above project hidden rule local extra");
    assert_eq!(told(&world, layout().user_source(false).project_source(false)).await, "managed local extra");
    let excluded = layout().excludes(["**/CLAUDE.md", ".claude/rules/**"]).unwrap();
    assert_eq!(told(&world, excluded).await, "managed user-rule local");
    assert_eq!(told(&world, world.layout_at("home").user_source(false)).await, "managed above");
    assert!(layout().excludes(["a["]).is_err());
}

#[tokio::test]
async fn agents_md_stands_in_only_where_there_is_no_claude_md() {
    let world = World::with(&[("home/.claude/CLAUDE.md", "#user"), ("home/p/AGENTS.md", "#agents")]);
    assert_eq!(told(&world, world.layout_at("home/p")).await, "user agents");
    world.write("CLAUDE.local.md", "#local");
    assert_eq!(told(&world, world.layout_at("home/p")).await, "user local");
}

#[tokio::test]
async fn imports_go_four_hops_and_skip_code_and_comments() {
    let main = "#main see @docs/1.md, and @my\\ notes.md (@CLAUDE.md) me@no.md @nobody\n`a @no.md` ``b ` @no.md ``\n\
        <!-- #comment\n@no.md -->\n````\n```\n@no.md\n<!-- #code -->\n````\n<!-- #unclosed";
    let world =
        World::with(&[("project/CLAUDE.md", main), ("project/no.md", "#no"), ("project/my notes.md", "#spaced")]);
    (1..=5).for_each(|hop| world.write(&format!("project/docs/{hop}.md"), format!("#{hop} @{}.md @1.md", hop + 1)));
    assert_eq!(told(&world, world.layout()).await, "main code unclosed 1 2 3 4 spaced");
    assert_eq!(world.notices(), "Skipped @5.md in docs/4.md: imports go 4 deep at most.\n");
}

#[tokio::test]
async fn code_is_recognised_inside_tags_and_lists_and_not_inside_comments() {
    let main = "#main\n<example>\n`a @no.md`\n```\n@no.md\n```\n</example>\n\n1. Run:\n    ~~~\n    @no.md\n    ~~~\n\n\
        <!--\n```\n-->\n\n    @yes.md\n<!-- é\n```é\n@no.md";
    let world = World::with(&[("project/CLAUDE.md", main), ("project/no.md", "#no"), ("project/yes.md", "#yes")]);
    assert_eq!(told(&world, world.layout()).await, "main yes");
}

#[tokio::test]
async fn an_untrusted_checkout_stays_inside_itself() {
    let world = World::with(&[
        ("project/app/CLAUDE.md", "#own @../top.md @../../out.md @~/mine.md @../.git/config @.env"),
        ("project/top.md", "#top"),
        ("project/.git/config", "#token"),
        ("project/app/.env", "#env"),
        ("out.md", "#out"),
        ("home/mine.md", "#home"),
        ("linked.md", "#linked"),
        ("rules/a.md", "#rule"),
    ]);
    world.link("project/app/CLAUDE.local.md", "linked.md");
    world.link("project/app/.claude/rules", "rules");
    let layout = world.layout_at("project/app").read_filter(Some(Arc::new(|path| !path.ends_with(".env"))));
    assert_eq!(told(&world, layout.clone()).await, "own top");
    assert_has(
        &world.notices(),
        &["out.md: it leads outside", "CLAUDE.local.md: it leads outside", "config: it leads to git"],
    );
    assert_eq!(told(&world, layout.trusted(true)).await, "own top out home token env rule linked");
}

#[tokio::test]
async fn odd_files_neither_hang_nor_flood() {
    let world =
        World::with(&[("project/CLAUDE.md", "#own @huge @binary @part1 @part2 @part3"), ("project/binary", "\0")]);
    world.fifo("project/CLAUDE.local.md");
    world.fifo("project/.claude/CLAUDE.md");
    world.link("project/.claude/rules/loop", "project/.claude/rules");
    std::fs::File::create(world.path("project/huge")).unwrap().set_len(1 << 32).unwrap();
    (1..=3).for_each(|part| world.write(&format!("project/part{part}"), format!("#{part} {}", "x".repeat(200_000))));
    assert_eq!(told(&world, world.layout()).await, "own 1 2");
    assert_has(&world.notices(), &["larger than 256 KiB", "not text", "Skipped part3"]);
    world.write("project/CLAUDE.md", "#own");
    assert_eq!(told(&world, world.layout()).await, "own");
    assert_has(&world.notices(), &["CLAUDE.local.md: it is not a regular file"]);
}

#[tokio::test]
async fn every_saved_form_gives_the_same_opening() {
    let text = "# Règles\n<!-- x -->\n@more.md\nend\n";
    let world = World::with(&[("project/CLAUDE.md", text), ("project/more.md", "more")]);
    let first_two = async || world.context(world.layout()).gather(&world.scope).await.attachments[..2].to_vec();
    let clean = first_two().await;
    for form in saved_forms(text) {
        world.write("project/CLAUDE.md", form);
        assert_eq!(first_two().await, clean);
    }
}

#[tokio::test]
async fn folders_are_told_once_when_entered_even_after_a_move() {
    let files =
        [("project/CLAUDE.md", "#root"), ("project/a/CLAUDE.md", "#a @../CLAUDE.md"), ("project/a/b/CLAUDE.md", "#b")];
    let (world, mut state) = (World::with(&files), WorkState::default());
    let context = world.context(world.layout());
    record(&mut state, &context.gather(&world.scope).await.attachments);
    assert_eq!(context.collect(&world.round(&state, read_of(&world, "project/a/../x"))).await, []);
    let entered = context.collect(&world.round(&state, read_of(&world, "project/a/b/x"))).await;
    assert_eq!(markers(&entered), "a b");
    assert!(entered.iter().all(|attachment| attachment.pinned));
    record(&mut state, &entered);

    let moved = World::with(&files);
    moved.write("project/a/b/c/CLAUDE.local.md", "#c");
    moved.link("alias", "project");
    let round = moved.round(&state, vec![StateChange::Cwd(moved.path("alias/a/b/c"))]);
    assert_eq!(markers(&moved.context(moved.layout_at("alias")).collect(&round).await), "c");
}

#[tokio::test]
async fn files_read_in_mid_run_stay_inside_even_a_trusted_checkout() {
    let world = World::with(&[("project/a/AGENTS.md", "#a @../../out.md"), ("out.md", "#out")]);
    let round = world.round(&WorkState::default(), read_of(&world, "project/a/x"));
    assert_eq!(markers(&world.context(world.layout().trusted(true)).collect(&round).await), "a");
}

#[tokio::test]
async fn rules_with_paths_wait_for_a_matching_file() {
    let world = World::with(&[
        ("project/.claude/rules/web.md", "---\npaths:\n  - \"src/**/*.{ts,tsx}\"\n---\n#web"),
        ("project/.claude/rules/loose.md", "---\npaths: *.sql, docs/\n---\n#loose"),
        ("project/lib/.claude/rules/own.md", "---\npaths: [src/*.rs]\n---\n#own"),
    ]);
    let context = world.context(world.layout());
    assert_eq!(markers(&context.gather(&world.scope).await.attachments), "");
    let cases = [
        ("a.ts", ""),
        ("src/a/b.tsx", "web"),
        ("db/1.sql", "loose"),
        ("docs/a/b", "loose"),
        ("lib/a.rs", ""),
        ("lib/src/a.rs", "own"),
    ];
    for (file, expected) in cases {
        let round = world.round(&WorkState::default(), read_of(&world, &format!("project/{file}")));
        assert_eq!(markers(&context.collect(&round).await), expected, "{file}");
    }
}

#[tokio::test]
async fn a_rule_whose_globs_cannot_be_used_always_applies() {
    for (depth, cause) in [(500, "applies to every file"), (50_000, "1024 bytes at most")] {
        let rule = format!("---\npaths: '{}a[{}'\n---\n#rule", "{".repeat(depth), "}".repeat(depth));
        let world = World::with(&[("project/.claude/rules/a.md", &rule)]);
        assert_eq!(told(&world, world.layout()).await, "rule");
        assert_has(&world.notices(), &[cause]);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_markup_reaches_outside_or_loses_what_follows(
        head in r#"(---\n|paths: |tools: |name: |\n|  - |[\[\]{}"'`*&|>#é:\\ ]|<!--|-->|```|@|@\.\./out|\$1|!`){0,24}"#
    ) {
        let text = format!("{head}\n #end");
        let files = ["CLAUDE.md", ".claude/rules/a.md", ".claude/commands/a.md", ".claude/agents/a.md"];
        let world = World::with(&[("out", "#secret")]);
        files.iter().for_each(|file| world.write(&format!("project/{file}"), &text));
        let words = block_on(told(&world, world.layout()));
        prop_assert!(words.contains("end") && !words.contains("secret"));
        let library = block_on(Library::discover(&world.layout())).unwrap();
        let skipped = library.notices().iter().any(|notice| notice.contains("commands/a.md"));
        prop_assert!(skipped || library.skill_text("a").unwrap().ends_with("#end"));
    }
}
