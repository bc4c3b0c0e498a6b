use proptest::prelude::*;

use crate::support::*;

async fn run(body: &str, arguments: &str, trusted: bool, policy: Policy) -> (World, Result<String, String>) {
    let world = World::with(&[("project/.claude/commands/c.md", body)]);
    let skills = world.skills(world.layout().trusted(trusted), policy).await;
    let result = expanded(&skills, &world, &format!("/c {arguments}")).await;
    (world, result)
}

fn anything() -> Policy {
    Policy::allowing("Bash(*)")
}

#[tokio::test]
async fn the_policy_or_the_skills_own_rules_must_allow_every_command() {
    let granting = "---\nallowed-tools: Bash(echo *)\n---\nSaid !`echo $0`.";
    assert_eq!(run(granting, "hi", true, Policy::default()).await.1.unwrap(), "Said hi.");
    assert_has(&run(granting, "forbidden", true, Policy::default()).await.1.unwrap_err(), &["A rule denies it."]);

    let (world, result) = run("!`touch m` !`echo a`", "", true, Policy::allowing("Bash(touch *)")).await;
    assert_has(&result.unwrap_err(), &["/c failed", "`echo a` is not allowed"]);
    assert!(!world.path("project/m").exists());
}

#[tokio::test]
async fn an_untrusted_checkout_runs_nothing() {
    let (world, result) = run("---\nallowed-tools: Bash(*)\n---\nA !`touch m`", "", false, anything()).await;
    assert_eq!(result.unwrap(), "A [`touch m` was not run]");
    assert!(!world.path("project/m").exists());
    assert_has(&world.notices(), &["not trusted"]);
}

#[tokio::test]
async fn output_and_arguments_are_not_scanned_again() {
    let body = "$ARGUMENTS !`printf '\\044ARGUMENTS !\\140touch m\\140'` wow!`code`";
    let (world, result) = run(body, "!`touch m`", true, anything()).await;
    assert_eq!(result.unwrap(), "!`touch m` $ARGUMENTS !`touch m` wow!`code`");
    assert!(!world.path("project/m").exists());
}

#[tokio::test]
async fn commands_behave_as_their_authors_expect() {
    let cases = [
        ("!`printf '<%s>' $ARGUMENTS`", "a 'b c' *", "<a><b c><*>"),
        ("!`printf '<%s>' x $ARGUMENTS $3`", "", "<x>"),
        ("A\n```!\n# don't split\nprintf '<%s>' $0\necho $((1 << 2))\n```\nB", "'a b'", "A\n<a b>4\nB"),
        ("```!\ncat <<END\nit's $ARGUMENTS\nEND\necho $0\n```", "a\nEND\n$(id)", "it's a\nEND\n$(id)\na"),
        ("````md\n```!\nfalse\n```\n````", "", "````md\n```!\nfalse\n```\n````"),
        ("!`echo p q | awk '{print $2}'`", "", "q"),
        ("!`echo out; echo err >&2; exit 3`", "", "out\nerr\n[The command exited with code 3.]"),
    ];
    for (body, arguments, expected) in cases {
        assert_eq!(run(body, arguments, true, anything()).await.1.unwrap(), expected);
    }
    let quoted = run("```!\ncat <<'END'\n$ARGUMENTS\nEND\n```", "a", true, anything()).await.1;
    assert_has(&quoted.unwrap_err(), &["quoted here-document"]);
    let long = run("!`seq 100000`", "", true, anything()).await.1.unwrap();
    assert!(long.len() < 31_000 && long.contains("left out"));
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn arguments_are_data_in_any_quoting(middle in r#"(;touch m;|\$\(touch m\)|`touch m`|\$0|['"\\ \n*|&<>#é])*"#) {
        let arguments = format!("a{middle}z");
        let body = r#"!`printf '<%s>' "$ARGUMENTS" '$ARGUMENTS' "$(printf %s "$ARGUMENTS")"; : $ARGUMENTS $0`"#;
        let (world, result) = block_on(run(body, &arguments, true, anything()));
        prop_assert_eq!(result.unwrap(), format!("<{arguments}>").repeat(3));
        prop_assert!(!world.path("project/m").exists());
    }
}
