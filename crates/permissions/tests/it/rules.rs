use agent_core::{Access, Behavior, PermissionMode::*, PermissionPolicy, ToolUse};
use serde_json::json;

use crate::world::{Outcome::*, World, call, outcome};

#[test]
fn a_malformed_rule_is_named_and_is_an_error_unless_it_allows() {
    let world = World::new();
    let malformed = ["Bash(ls", "Bash()", "(ls)", "", "Bash ls", "Bash(a) b", "Bash)", "Read([a)", "Read(*/../a)"];
    for rule in malformed.into_iter().chain(["WebFetch(a.com)", "WebFetch(domain:)", "WebFetch(https://a.com)"]) {
        let skipping = world.allowing(&["Read", rule]).build().unwrap();
        assert!(skipping.notices()[0].starts_with(&format!("the allow rule `{rule}`")));
        for behavior in [Behavior::Ask, Behavior::Deny] {
            let error = world.builder().rules(behavior, ["Read", rule], "settings.json").build().unwrap_err();
            assert!(
                error.to_string().starts_with(&format!("the permission rule `{rule}` in settings.json")),
                "{error}"
            );
        }
    }
    // Without its exception, the first rule would allow more.
    assert!(world.allowing(&["Edit(**)", "Edit(![a)"]).build().is_err());
}

#[test]
fn unknown_tools_are_tolerated_and_rules_without_effect_are_reported() {
    let world = World::new();
    let builder = world.allowing(&["LS", "NotebookRead", "PowerShell(ls *)", "Write(src/**)", "mcp__*"]);
    assert_eq!(builder.clone().build().unwrap().notices().len(), 2);
    world.writes(&builder, Ask, &["src/lib.rs"]);
    world.check(&builder, Ask, [("mcp__s__t", Access::Unknown)]);
}

#[test]
fn tools_are_named_alone_by_server_or_by_pattern() {
    let world = World::new();
    let builder = world.with(Default, &["mcp__a", "mcp__b__*", "mcp__c__t"], &["mcp__*__drop*", "Task", "Bash(rm *)"]);
    let calls = |tools: [&'static str; 3]| tools.map(|tool| (tool, Access::Unknown));
    world.check(&builder, Allow, calls(["mcp__a__x", "mcp__b__y", "mcp__c__t"]));
    world.check(&builder, Ask, calls(["mcp__ab__x", "mcp__c__t2", "WebSearch"]));
    world.check(&builder, Deny, calls(["mcp__a__drop_all", "Agent", "Task"]));
    let policy = builder.build().unwrap();
    assert_eq!(
        ["mcp__a__drop", "Agent", "Bash", "mcp__a__x"].map(|tool| policy.hides(tool)),
        [true, true, false, false]
    );
}

#[test]
fn names_and_parameters_can_be_refused() {
    let world = World::new();
    let deny =
        ["Task(Explore)", "Skill(deploy *)", "Agent(model:op*)", "Bash(run_in_background:true)", "Bash(command:*)"];
    let builder = world.with(Default, &[], &deny);
    let named = |tool, name: &str| (tool, Access::Named(name.to_owned()));
    world.check(&builder, Deny, [named("Agent", "Explore"), named("Skill", "deploy")]);
    world.check(
        &builder,
        Allow,
        [named("Agent", "Plan"), named("Skill", "Explore"), ("TodoWrite", Access::Conversation)],
    );
    let policy = builder.build().unwrap();
    let judge = |tool, input, access| outcome(&policy.judge(&ToolUse::new("t", tool, input), &access, &world.root));
    assert_eq!(judge("Agent", json!({"model": "opus"}), Access::Named("Plan".into())), Deny);
    assert_eq!(judge("Bash", json!({"run_in_background": true}), Access::Command("ls".into())), Deny);
    assert_eq!(
        judge("Bash", json!({"command": "ls", "run_in_background": false}), Access::Command("ls".into())),
        Allow
    );
}

#[test]
fn domains_match_by_label() {
    let world = World::new();
    let builder = world.allowing(&["WebFetch(domain:*.a.test)", "WebFetch(domain:B.test)", "WebFetch(domain:[::1])"]);
    let fetches = |hosts: [&str; 4]| hosts.map(|host| ("WebFetch", Access::Fetch(host.to_owned())));
    world.check(&builder, Allow, fetches(["x.a.test", "x.y.a.test", "b.TEST.", "[::1]"]));
    world.check(&builder, Ask, fetches(["a.test", "xa.test", "x.b.test", "b.test.c.test"]));
    assert!(builder.build().unwrap().names_host("x.a.test"));
    let anywhere = world.allowing(&["WebFetch", "WebFetch(domain:*)"]);
    world.check(&anywhere, Allow, [("WebFetch", Access::Fetch("localhost".into()))]);
    assert!(!anywhere.build().unwrap().names_host("localhost"));
}

#[test]
fn one_rule_can_be_tested_against_a_call() {
    let world = World::new();
    let policy = world.builder().build().unwrap();
    let matches =
        |rule, tool, access| policy.matcher(rule, "a hook").unwrap().matches(&call(tool), &access, &world.root);
    let command = |text: &str| Access::Command(text.to_owned());
    assert!(matches("Bash(git push *)", "Bash", command("ls && X=1 git push")));
    assert!(matches("Bash(git push *)", "Bash", command("ls '")));
    assert!(!matches("Bash(git push *)", "Bash", command("echo git push > .git/m")));
    assert!(matches("Write(*.rs)", "Write", Access::Write(world.root.join("src/lib.rs"))));
    assert!(matches("Edit(*.rs)", "Write", Access::Write(world.root.join("src/lib.rs"))));
    assert!(!matches("Edit(*.rs)", "Read", Access::Read(world.root.join("src/lib.rs"))));
    assert_eq!(policy.matcher("Bash(", "a hook").unwrap_err().place, "a hook");
}

#[test]
fn a_refusal_covers_a_server_whose_name_holds_the_separator() {
    let world = World::new();
    let tool = || [("mcp__db__prod__drop", Access::Unknown)];
    world.check(&world.with(BypassPermissions, &[], &["mcp__db__prod"]), Deny, tool());
    world.check(&world.allowing(&["mcp__db__prod"]), Ask, tool());
}

#[test]
fn rules_hold_under_a_relative_root() {
    let policy =
        agent_permissions::Policy::builder(".").rules(Behavior::Deny, ["Read(/Cargo.toml)"], "a test").build().unwrap();
    let here = std::env::current_dir().unwrap();
    for (cwd, file, expected) in
        [(&*here, "Cargo.toml", Deny), (".".as_ref(), "Cargo.toml", Deny), (&here, "src", Allow)]
    {
        assert_eq!(outcome(&policy.judge(&call("Read"), &Access::Read(file.into()), cwd)), expected);
    }
}

#[test]
fn every_short_text_survives_its_escape_in_a_list_of_rules() {
    let letters = ['a', '(', ')', '\\', ' ', ','];
    let mut texts = vec![String::new()];
    for _ in 0..5 {
        texts = texts.iter().flat_map(|text| letters.map(|letter| format!("{text}{letter}"))).collect();
        for text in &texts {
            let written = agent_core::permission::escape_rule_content(text);
            assert_eq!(&agent_core::permission::unescape_rule_content(&written), text);
            let rule = format!("Bash({written})");
            assert_eq!(agent_core::permission::split_rule_list(&format!("{rule} Read")), [&rule, "Read"]);
        }
    }
}

#[test]
fn an_allow_rule_means_its_unescaped_text_alone_and_a_deny_rule_both() {
    let world = World::new();
    let run = |text: &str| [("Bash", Access::Command(text.to_owned()))];
    let allowing = world.allowing(&[r"Bash(make \\; deploy)"]);
    world.check(&allowing, Allow, run(r"make \; deploy"));
    world.check(&allowing, Ask, run(r"make \\; deploy"));
    let denying = world.with(BypassPermissions, &[], &[r"Bash(grep 'a\(b\)' *)"]);
    world.check(&denying, Deny, run("grep 'a(b)' x"));
    world.check(&denying, Deny, run(r"grep 'a\(b\)' x"));
    assert!(world.allowing(&[r"Bash(make \)"]).build().unwrap().notices()[0].contains("is skipped"));
}

#[test]
fn a_suggested_rule_allows_a_call_that_needs_escapes() {
    let world = World::new();
    let commands = [r"make a\\b", r"find . \( -name a \) -delete", "find . -name ')(' -delete"];
    let commands = commands.map(|text| ("Bash", Access::Command(text.to_owned())));
    let files = [r"a\b", "(a)/b)", r"[a]\("].map(|name| ("Write", Access::Write(world.root.join(name))));
    for (tool, access) in commands.into_iter().chain(files) {
        let decision = world.builder().build().unwrap().judge(&call(tool), &access, &world.root);
        let agent_core::Decision::Ask(question) = decision else { panic!("{access:?}: {decision:?}") };
        let rules = agent_core::permission::split_rule_list(&question.allow_rules.join(" "));
        assert!(rules.iter().all(|rule| rule.ends_with(')') && !rule.contains("**")), "{rules:?}");
        world.check(&world.builder().rules(Behavior::Allow, rules, "a test"), Allow, [(tool, access)]);
    }
}
