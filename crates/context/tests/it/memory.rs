use std::{sync::Arc, time::Duration};

use agent_context::{Library, Recall, consolidate_memories, extract_memories, suggest_prompt};
use agent_core::*;
use serde_json::json;

use crate::support::*;

/// A model that answers with what this function makes of the request's text.
struct Scripted<F>(F);

#[async_trait]
impl<F: Fn(String) -> String + Send + Sync> Model for Scripted<F> {
    async fn call(&self, request: Request, _: &dyn Observer) -> Result<Reply, ModelError> {
        assert_eq!((request.purpose, &*request.model), (RequestPurpose::Background, "small"));
        Ok(Reply::new("small", vec![Block::text(self.0(request.messages[0].text()))]))
    }
}

fn conversation() -> Request {
    let result = Block::ToolResult(ToolResult::new("1", vec![Block::text("from a web page")], false));
    Request::new(
        "large",
        Arc::default(),
        vec![Message::user("Always use pnpm"), Message::new(Role::User, vec![result])],
    )
}

fn crowded() -> World {
    let world = World::with(&[("memory/MEMORY.md", "# Mine\n- [a](n0.md): zero\n- n1.md: one\n- n10.md: ten\n")]);
    (0..30).for_each(|number| world.write(&format!("memory/n{number}.md"), format!("fact {number}")));
    world
}

fn merge() -> String {
    json!([{"name": "both", "description": "d", "body": "fact 0, fact 1", "replaces": ["n0.md", "n1.md", "../x.md"]}])
        .to_string()
}

#[tokio::test]
async fn the_index_is_cut_at_200_lines_or_25_kb() {
    let world = World::with(&[("memory/MEMORY.md", &(1..=300).map(|line| format!("#{line}\n")).collect::<String>())]);
    let context = world.context(world.layout()).memory_folder(world.path("memory"));
    assert!(markers(&context.gather(&world.scope).await.attachments).ends_with("199 200"));
    world.write("memory/MEMORY.md", "€".repeat(50_000));
    let text = context.gather(&world.scope).await.attachments.remove(0).text;
    assert!(text.matches('€').count() == 25_000 / 3 && text.contains("is cut"));
}

#[tokio::test]
async fn recall_tells_what_bears_on_the_prompt_once() {
    let world = World::with(&[
        ("memory/db.md", "---\ndescription: Running database migrations\n---\n#db"),
        ("memory/style.md", "Tabs, not spaces, in the database code #style"),
        ("memory/MEMORY.md", "database migrations #index"),
        ("secret.md", "database migrations #secret"),
        ("project/.claude/skills/deploy/SKILL.md", "---\ndescription: Ships it #deploy\n---\nSteps"),
    ]);
    world.link("memory/linked.md", "secret.md");
    let recall =
        Recall::new().memory_folder(world.path("memory")).skills(Library::discover(&world.layout()).await.unwrap());
    let mut state = WorkState::default();
    for (prompt, expected) in
        [("Migrate the database and deploy", "db deploy"), ("Migrate the database, with tabs", "style")]
    {
        recall.prefetch(prompt);
        let wait = async {
            loop {
                match recall.collect(&world.round(&state, Vec::new())).await {
                    found if found.is_empty() => tokio::time::sleep(Duration::from_millis(2)).await,
                    found => break found,
                }
            }
        };
        let found = tokio::time::timeout(Duration::from_secs(120), wait).await.unwrap();
        assert_eq!(markers(&found), expected);
        record(&mut state, &found);
    }
}

#[tokio::test]
async fn a_suggestion_is_one_line_or_nothing() {
    for (reply, expected) in [("\"Run the tests\"\n", Some("Run the tests")), ("NONE", None), ("Well,\nperhaps", None)]
    {
        let model = Scripted(|shown: String| {
            assert!(shown.contains("Always use pnpm") && !shown.contains("web page"));
            reply.to_owned()
        });
        assert_eq!(suggest_prompt(&model, &conversation(), "small").await.unwrap().as_deref(), expected);
    }
}

#[tokio::test]
async fn extraction_uses_safe_names_and_overwrites_nothing() {
    let world = World::with(&[("memory/tools.md", "old")]);
    let notes =
        ["../../Escape", "MEMORY.md", "tools"].map(|name| json!({"name": name, "description": "a\nb", "body": name}));
    let model = Scripted(|_| format!("Here:\n```json\n{}\n```", json!(notes)));
    let extract = async || extract_memories(&model, &conversation(), "small", &world.path("memory")).await.unwrap();
    assert_eq!(extract().await, ["escape", "note", "tools-2"].map(|name| world.path(&format!("memory/{name}.md"))));
    assert_eq!(extract().await.len(), 0);
    assert_eq!((&*world.read("memory/tools.md"), world.read("memory/MEMORY.md").lines().count()), ("old", 3));
}

#[tokio::test]
async fn fifty_runs_extract_at_once() {
    let world = World::new();
    let runs: tokio::task::JoinSet<_> = (0..50)
        .map(|run| {
            let model =
                Scripted(move |_| json!([{"name": "fact", "description": "d", "body": run.to_string()}]).to_string());
            let folder = world.path("memory");
            async move { extract_memories(&model, &conversation(), "small", &folder).await.unwrap() }
        })
        .collect();
    let (files, index) = (runs.join_all().await.concat(), world.read("memory/MEMORY.md"));
    assert_eq!((files.len(), index.lines().count()), (50, 50));
    assert!(files.iter().all(|file| index.contains(&format!("({})", file.file_name().unwrap().display()))));
}

#[tokio::test]
async fn consolidation_merges_archives_and_then_rests() {
    let world = crowded();
    assert_eq!(consolidate_memories(&Scripted(|_| merge()), "small", &world.path("memory")).await.unwrap(), 2);
    assert_eq!(world.read("memory/MEMORY.md"), "# Mine\n- n10.md: ten\n- [both](both.md): d\n");
    assert_eq!(world.read("memory/archive/n1.md"), "fact 1");
    assert!(!world.path("memory/n1.md").exists());

    (0..5).for_each(|number| world.write(&format!("memory/new{number}.md"), "new"));
    for folder in ["memory", "absent"] {
        let model = Scripted(|_| -> String { panic!("the folder has not grown") });
        assert_eq!(consolidate_memories(&model, "small", &world.path(folder)).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn a_failed_or_overtaken_consolidation_loses_nothing() {
    let world = crowded();
    let (folder, index) = (world.path("memory"), world.read("memory/MEMORY.md"));
    assert!(consolidate_memories(&Scripted(|_| merge()[..40].to_owned()), "small", &folder).await.is_err());
    world.write("memory/archive", "in the way");
    assert!(consolidate_memories(&Scripted(|_| merge()), "small", &folder).await.is_err());
    let overtaken = Scripted(|_| {
        world.write("memory/n1.md", "newer");
        merge()
    });
    assert_eq!(consolidate_memories(&overtaken, "small", &folder).await.unwrap(), 0);
    assert_eq!(
        [world.read("memory/n0.md"), world.read("memory/n1.md"), world.read("memory/MEMORY.md")],
        ["fact 0", "newer", &index]
    );
}
