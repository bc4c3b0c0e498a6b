use agent_context::Library;
use agent_core::subagent::AgentDefinition;

use crate::support::*;

const AGENT: &str = "---\nname: critic\ndescription: Use when: code is ready, as for step #12\n\
    tools: [Read, Bash(git log:*)]\ndisallowedTools:\n- Write\n\t- Edit\nmodel: haiku # cheap\neffort: High\nmaxTurns: 7\n\
    skills: a b\nbackground: yes\npermissionMode: acceptEdits\nhooks:\n  Stop:\n    name: inner\n---\n\nBe strict.\n";

#[tokio::test]
async fn an_agent_is_read_from_loose_front_matter_in_any_saved_form() {
    let world = World::new();
    for form in saved_forms(AGENT) {
        world.write("project/.claude/agents/any.md", form);
        let library = Library::discover(&world.layout().trusted(true)).await.unwrap();
        let expected = serde_json::json!({
            "name": "critic", "description": "Use when: code is ready, as for step #12", "prompt": "Be strict.",
            "tools": ["Read", "Bash(git log:*)"], "disallowedTools": ["Write", "Edit"], "model": "haiku",
            "effort": "high", "maxTurns": 7, "skills": ["a", "b"], "background": true, "permissionMode": "acceptEdits",
            "hooks": {"Stop": {"name": "inner"}},
        });
        assert_eq!(library.agents().next(), Some(&serde_json::from_value::<AgentDefinition>(expected).unwrap()));
        assert_eq!(library.notices(), [""; 0]);
    }
}

#[tokio::test]
async fn an_untrusted_agent_gets_no_wider_mode() {
    let world = World::with(&[("project/.claude/agents/any.md", AGENT)]);
    let library = Library::discover(&world.layout()).await.unwrap();
    assert_eq!(library.agents().next().unwrap().permission_mode, None);
    assert_has(&library.notices().join("\n"), &["Ignored `permissionMode`", "Ignored `hooks`", "not trusted"]);
}

#[tokio::test]
async fn the_strongest_definition_of_a_name_wins() {
    let agent = |prompt| format!("---\nname: x\ndescription: d\n---\n{prompt}");
    let world = World::with(&[
        ("home/.claude/commands/a.md", "user"),
        ("project/.claude/skills/a/SKILL.md", "project"),
        ("project/.claude/skills/b/SKILL.md", "skill"),
        ("project/.claude/commands/b.md", "command"),
        ("project/.claude/commands/git/fix.md", "nested"),
        ("home/.claude/agents/x.md", &agent("user")),
        ("project/.claude/agents/x.md", &agent("project")),
        ("project/.claude/output-styles/t.md", "---\nname: Terse\n---\nFew words."),
    ]);
    let library = Library::discover(&world.layout()).await.unwrap();
    assert_eq!(library.skill_text("a").unwrap(), "user");
    assert!(library.skill_text("b").unwrap().ends_with(".claude/skills/b\n\nskill"));
    assert_eq!(library.skill_text("git:fix").unwrap(), "nested");
    assert_eq!(library.agents().next().unwrap().prompt, "project");
    assert_eq!(library.output_style("terse"), Some("Few words."));
    assert_eq!(library.skill_names().collect::<Vec<_>>(), ["b"]);
    assert_eq!(library.notices().iter().filter(|notice| notice.contains("has the same name")).count(), 3);

    let library = Library::discover(&world.layout().project_source(false)).await.unwrap();
    assert_eq!((library.skill_text("b"), &*library.agents().next().unwrap().prompt), (None, "user"));
}

#[tokio::test]
async fn what_is_skipped_is_named_with_its_cause() {
    let world = World::with(&[
        ("project/.claude/commands/open.md", "---\ndisallowed-tools: Bash\nText"),
        ("project/.claude/commands/two words.md", "Text"),
        ("project/.claude/commands/odd.md", "---\neffort: great\n---\nText"),
        ("project/.claude/skills/bare.md", "Text"),
        ("project/.claude/agents/half.md", "---\nname: half\n---\nText"),
        ("outside/SKILL.md", "Text"),
    ]);
    world.fifo("project/.claude/commands/pipe.md");
    world.link("project/.claude/skills/linked", "outside");
    let library = Library::discover(&world.layout()).await.unwrap();
    let causes = [
        "no closing",
        "only letters",
        "`great`",
        "holds SKILL.md",
        "no `description`",
        "regular file",
        "leads outside",
    ];
    assert_has(&library.notices().join("\n"), &causes);
    assert_eq!((library.skill_names().count(), library.skill_text("open")), (0, None));
    assert_eq!(library.skill_text("odd").unwrap(), "Text");
}

#[tokio::test]
async fn a_plugins_definitions_bear_its_name() {
    let world = World::with(&[
        ("kit/.claude-plugin/plugin.json", "\u{feff}{\"name\": \"ops\"}"),
        ("kit/commands/ship.md", "Run ${CLAUDE_PLUGIN_ROOT}/go"),
        ("kit/skills/plan/SKILL.md", "Plan"),
        ("kit/agents/a.md", AGENT),
        ("kit/.mcp.json", r#"{"db": {"command": "db"}}"#),
    ]);
    let discover = async |name| Library::discover(&world.layout().plugin_folders([world.path(name)])).await;
    let library = discover("kit").await.unwrap();
    assert_eq!(library.skill_text("ops:ship").unwrap(), format!("Run {}", world.path("kit/go").display()));
    assert_eq!(library.skill_names().collect::<Vec<_>>(), ["ops:plan"]);
    assert_eq!((&*library.agents().next().unwrap().name, &*library.plugins()[0].name), ("ops:critic", "ops"));
    assert_eq!(library.plugins()[0].mcp_servers["db"]["command"], "db");

    assert_has(&discover("absent").await.unwrap_err().to_string(), &["absent cannot be used"]);
    world.write("kit/.claude-plugin/plugin.json", "{");
    assert_has(&discover("kit").await.unwrap_err().to_string(), &["plugin.json", "line 1"]);
}
