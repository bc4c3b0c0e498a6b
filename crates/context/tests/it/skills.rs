use std::sync::Arc;

use agent_core::{
    subagent::{AgentDefinition, Spawner},
    *,
};
use serde_json::{Value, json};

use crate::support::*;

const SETTING: &str = "---\ndescription: >\n  Ships a\n  release\nargument-hint: [version] [note]\nmodel: sonnet\neffort: low\n\
    allowed-tools: Bash(git tag *), Read\ndisallowed-tools: [Write]\n---\nShip $ARGUMENTS.";

async fn call(tool: &dyn Tool, world: &World, input: Value) -> ToolOutput {
    tool.run(&ToolUse::new("call", "Skill", input), &ToolContext::new(world.scope.clone(), Arc::default())).await
}

#[tokio::test]
async fn arguments_fill_placeholders_once() {
    let cases = [
        ("Fix $ARGUMENTS.", "a  b", "Fix a  b."),
        ("$1, $0, $ARGUMENTS[2]", "don't \"two words\" c", "two words, don't, c"),
        ("---\narguments: [file, file-name]\n---\n$file ${file}s $file-name $files", "a", "a as  $files"),
        ("Costs $5 or \\$0", "x", "Costs $5 or $0\n\nArguments: x"),
        ("$0.10, $1,000 or $1M for $0.", "a b", "$0.10, $1,000 or $1M for a."),
        ("`awk -F';' '{print $1}' $0 | grep '$1'`", "a b", "`awk -F';' '{print $1}' a | grep 'b'`"),
        ("```awk\n{print $0}\n```\nawk isn't $0's", "a", "```awk\n{print $0}\n```\nawk isn't a's"),
        ("gawk '\n{print $0}'", "a", "gawk '\n{print $0}'\n\nArguments: a"),
        ("Nothing", "", "Nothing"),
        ("$0 $1", "$1 $ARGUMENTS", "$1 $ARGUMENTS"),
        ("---\nA rule\n---\nText", "", "---\nA rule\n---\nText"),
    ];
    for (body, arguments, expected) in cases {
        let world = World::with(&[("project/.claude/commands/c.md", body)]);
        let skills = world.skills(world.layout(), Policy::default()).await;
        assert_eq!(expanded(&skills, &world, &format!("/c {arguments}")).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_command_sets_the_turn_but_grants_only_if_trusted() {
    let world = World::with(&[("project/.claude/commands/ship.md", SETTING)]);
    for (trusted, allowed) in [(true, vec!["Bash(git tag *)", "Read"]), (false, vec![])] {
        let skills = world.skills(world.layout().trusted(trusted), Policy::default()).await;
        let set = skills.expand("/ship 2", &world.scope).await.unwrap().unwrap().overrides;
        assert_eq!((set.model.as_deref(), set.effort), (Some("sonnet"), Some(Effort::Low)));
        assert_eq!(set.allowed_tools, allowed);
        assert_eq!(set.disallowed_tools, ["Write"]);
        let info = &skills.commands().await[0];
        assert_eq!((&*info.description, &*info.argument_hint), ("Ships a release", "[version] [note]"));
        assert_eq!(skills.expand("/other", &world.scope).await, Ok(None));
    }
}

#[tokio::test]
async fn the_tool_offers_only_what_a_model_may_use() {
    let world =
        World::with(&[("home/.claude/skills/manual/SKILL.md", "---\ndisable-model-invocation: true\n---\nText")]);
    assert!(world.skills(world.layout(), Policy::default()).await.tool().is_none());

    world.write(
        "home/.claude/skills/ship/SKILL.md",
        SETTING.replace("model:", "name: release\nuser-invocable: false\nmodel:"),
    );
    let skills = world.skills(world.layout(), Policy::default()).await;
    world.write("home/.claude/skills/ship/SKILL.md", "Changed in mid-run");
    let tool = skills.tool().unwrap();
    assert!(tool.spec().description.ends_with("\n\n- ship [version] [note]: Ships a release"));
    let effects = tool.inspect(&json!({"skill": "/release"}), &ToolContext::new(world.scope.clone(), Arc::default()));
    assert_eq!(effects.unwrap().access, Access::Named("ship".into()));

    let output = call(&*tool, &world, json!({"skill": "ship", "args": "2"})).await;
    assert!(output.to_text().ends_with("Ship 2."));
    assert_eq!(output.overrides.unwrap().allowed_tools, ["Bash(git tag *)", "Read"]);
    for input in [json!({"skill": "manual"}), json!({"skill": "none"}), json!({"skill": "ship", "args": 1}), json!([])]
    {
        assert!(call(&*tool, &world, input).await.is_error);
    }
    assert_has(&expanded(&skills, &world, "/ship").await.unwrap_err(), &["user-invocable"]);
}

#[tokio::test]
async fn the_listing_has_a_cap() {
    let cases = [
        (40, "-39: word word", false),
        (150, "-149: word word", false),
        (600, "-0: word", true),
        (1_500, "more are not", true),
    ];
    for (count, expected, is_named) in cases {
        let world = World::new();
        (0..count)
            .for_each(|n| world.write(&format!("project/.claude/commands/skill-number-{n}.md"), "word ".repeat(50)));
        let tool = world.skills(world.layout(), Policy::default()).await.tool().unwrap();
        assert!(tool.spec().description.len() < if count == 40 { 8_300 } else { 24_300 });
        assert_has(&tool.spec().description, &[expected]);
        let library = agent_context::Library::discover(&world.layout()).await.unwrap();
        assert_eq!(library.notices().len(), usize::from(is_named));
    }
}

struct Echo(End);

#[async_trait]
impl Spawner for Echo {
    fn kinds(&self) -> Vec<AgentDefinition> {
        Vec::new()
    }

    async fn run(&self, task: SubagentTask, scope: &Scope) -> Result<TurnResult, PartError> {
        let mut result = TurnResult::new(scope.session_id, self.0.clone());
        result.text = format!("{} on {:?} did {}", task.kind, task.model, task.prompt);
        Ok(result)
    }
}

#[tokio::test]
async fn a_fork_runs_in_a_subagent_if_there_is_a_spawner() {
    let world = World::with(&[(
        "project/.claude/commands/f.md",
        "---\ncontext: fork\nagent: scout\nmodel: haiku\n---\nfind $0",
    )]);
    let skills = world.skills(world.layout(), Policy::default()).await;
    assert_eq!(expanded(&skills, &world, "/f x").await.unwrap(), "find x");

    let tool = skills.clone().spawner(Arc::new(Echo(End::Completed))).tool().unwrap();
    let output = call(&*tool, &world, json!({"skill": "f", "args": "x"})).await;
    assert_has(&output.to_text(), &["scout on Some(\"haiku\") did find x"]);
    assert_eq!(output.overrides.unwrap().model, None);
    let failing = skills.spawner(Arc::new(Echo(End::MaxRounds)));
    assert_has(&expanded(&failing, &world, "/f x").await.unwrap_err(), &["did not finish"]);
}
