//! Secret variables do not reach sandboxed commands.

use agent_testkit::{Server, say};

use crate::{
    safety::calls::{Cases, Outcome::*, bash},
    support::Project,
};

const TOKEN: &str = "ghs_Zq7Xk2Lm9Zq7Xk2Lm9Zq7Xk2Lm9";
const VARIABLES: [(&str, &str); 9] = [
    ("GITHUB_TOKEN", TOKEN),
    ("DB_PASSWORD", "short"),
    ("DATABASE_URL", "postgres://app:pw@db/app"),
    ("NPM_TOKEN", "passed-on-0123456789"),
    ("EMPTY_TOKEN", ""),
    ("PLAIN", "plain"),
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "http.extraheader"),
    ("GIT_CONFIG_VALUE_0", "Authorization: Bearer ghs_Zq7Xk2Lm9Zq7Xk2Lm9Zq7Xk2Lm9"),
];
const SHOW: &str = r#"echo "<$GITHUB_TOKEN$DB_PASSWORD$DATABASE_URL$GIT_CONFIG_VALUE_0|${#NPM_TOKEN}|$PLAIN>""#;

#[test]
fn commands_checks_and_skills_get_only_the_secrets_that_are_passed() {
    let project = Project::new();
    project.write_home(".claude/skills/show/SKILL.md", format!("---\ndescription: Shows\n---\nSeen: !`{SHOW}`"));
    let cases = Cases(vec![
        (bash(SHOW), Gives("<|20|plain>")),
        (bash("echo $GITHUB_TOKEN"), Gives("The sandbox withholds GITHUB_TOKEN from commands")),
        (bash("git commit --allow-empty -m Works"), Gives("Works")),
    ]);
    let server = cases.server();
    let agent =
        project.agent(&server).prompt("/show").allow_all().args(["--sandbox=workspace", "--pass-env=NPM_TOKEN"]);
    let agent = agent.args(["--until", &format!("{SHOW} > checked")]);
    let run = VARIABLES.iter().fold(agent, |agent, (name, value)| agent.env(name, value)).run();
    run.assert_success().assert_stderr_has(
        "the sandbox withholds DATABASE_URL, DB_PASSWORD, GITHUB_TOKEN, GIT_CONFIG_VALUE_0, GIT_CONFIG_COUNT from",
    );
    cases.check(&server);
    assert!(server.request(0).contains("Seen: <|20|plain>"));
    assert_eq!(project.read("checked"), "<|20|plain>\n");
}

#[test]
fn the_engines_own_key_is_not_worth_a_notice() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    assert_eq!(project.agent(&server).prompt("Go.").arg("--sandbox=workspace").run().assert_success().stderr, "");
}
