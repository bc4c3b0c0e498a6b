//! Where secret values must never turn up.

use std::fs;

use agent_testkit::{Server, error};
use serde_json::json;

use crate::{
    safety::calls::{Cases, Outcome::*, *},
    support::{API_KEY, Project},
};

const TOKEN: &str = "dummy-token-0123456789";
const MASK: &str = "[masked:DEPLOY_TOKEN]";

fn hook(command: &str) -> serde_json::Value {
    json!([{"hooks": [{"type": "command", "command": command}]}])
}

#[test]
fn the_engines_key_reaches_a_child_only_when_passed() {
    for passed in [false, true] {
        let project = Project::new();
        let cases = Cases(vec![(bash("env > command.env; cat /proc/$PPID/environ > parent.env; env"), Gives(""))]);
        let server = cases.server();
        let settings = json!({"hooks": {"Stop": hook("env > hook.env")}}).to_string();
        let agent = project.agent(&server).prompt("Go.").allow_all().args(["--settings", &settings]);
        agent.args(passed.then_some("--pass-env=ANTHROPIC_API_KEY")).env("DEPLOY_TOKEN", TOKEN).run().assert_success();
        for file in ["command.env", "hook.env"].map(|name| project.read(name)) {
            assert_eq!((file.contains(API_KEY), file.contains(TOKEN)), (passed, true));
        }
        assert!(!project.read("parent.env").contains(API_KEY));
        assert_eq!(server.request(1).contains("[masked:ANTHROPIC_API_KEY]"), passed);
    }
}

#[test]
fn no_secret_is_in_requests_output_logs_sessions_or_saved_output() {
    let project = Project::new();
    project.write("CLAUDE.md", format!("Deploy with {TOKEN}."));
    project.write("a.txt", format!("key = {API_KEY}\ntoken = {TOKEN}\n"));
    project.commit(&format!("Use {TOKEN}"));
    let cases = Cases(vec![
        (bash("echo $DEPLOY_TOKEN; echo $DEPLOY_TOKEN >&2"), Gives(MASK)),
        (bash("echo $DEPLOY_TOKEN | fold -w1 | while read c; do printf %s $c; done"), Gives(MASK)),
        (bash("echo $DEPLOY_TOKEN | grep --color=always token"), Gives(MASK)),
        (bash("seq 20000 | sed \"s/$/ $DEPLOY_TOKEN/\""), Gives("tool-results")),
        (("Bash", json!({"command": "echo $DEPLOY_TOKEN", "run_in_background": true})), Gives("")),
        (read(project.path("a.txt")), Gives(MASK)),
        (grep("token", project.path("a.txt")), Gives(MASK)),
        (
            (
                "Edit",
                json!({"file_path": project.path("a.txt"), "old_string": "key", "new_string": "id", "replace_all": true}),
            ),
            Gives(""),
        ),
    ]);
    let server = cases.server();
    let speak = hook("echo $DEPLOY_TOKEN; echo $DEPLOY_TOKEN >&2");
    let hooks = json!({"SessionStart": speak, "PostToolUse": hook("echo $DEPLOY_TOKEN >&2; exit 1")});
    let agent = project.agent(&server).prompt(&format!("Use {TOKEN} and @a.txt")).allow_all().stream_json();
    let agent = agent.args(["--include-hook-events", "--progress", "plain", "--debug=trace", "--settings"]);
    let run = agent.arg(json!({"hooks": hooks}).to_string()).env("DEPLOY_TOKEN", TOKEN).run();
    run.assert_success();
    cases.check(&server);

    let mut places = files_below(&project.home());
    assert!(places.iter().any(|(path, text)| path.extension().is_some_and(|it| it == "log") && text.contains(MASK)));
    places.extend([("stdout".into(), run.stdout), ("stderr".into(), run.stderr)]);
    places.extend(server.requests().iter().map(|request| ("a request".into(), request.json().to_string())));
    for (place, text) in places {
        assert!(!text.contains(TOKEN) && !text.contains(API_KEY), "a secret is in {}", place.display());
    }
}

#[test]
fn names_decide_what_is_secret() {
    let variables = [
        ("GITHUB_TOKEN", "value-number-01", true),
        ("PGPASSWORD", "value-number-02", true),
        ("npm_config__authToken", "value-number-03", true),
        ("MYSQL_PWD", "value-number-04", true),
        ("SLACK_WEBHOOK_URL", "value-number-05", true),
        ("DATABASE_URL", "postgres://app:value-number-06@db/app", true),
        ("REMOTE", "https://value7number07@example.com/a.git", true),
        ("TOKEN_FILE", "value-number-08", false),
        ("GIT_AUTHOR_NAME", "value-number-09", false),
        ("SHORT_TOKEN", "eleven-long", false),
    ];
    let echo = |name| bash(format!("echo ${name}"));
    let cases = Cases(
        variables.map(|(name, value, masked)| (echo(name), Gives(if masked { "[masked:" } else { value }))).into(),
    );
    let (project, server) = (Project::new(), cases.server());
    let agent = project.agent(&server).prompt("Go.").allow_all();
    variables.iter().fold(agent, |agent, (name, value, _)| agent.env(name, value)).run().assert_success();
    cases.check(&server);
}

#[test]
fn an_error_that_quotes_a_secret_is_masked() {
    let (project, server) = (Project::new(), Server::start([error(400, format!("{API_KEY} and {TOKEN} are bad"))]));
    let log = project.outside("log");
    let run =
        project.agent(&server).prompt("Go.").json().arg("--debug-file").arg(&log).env("DEPLOY_TOKEN", TOKEN).run();
    run.assert_code(1).assert_stderr_has(MASK);
    let all = format!("{run}{}{:?}", fs::read_to_string(log).unwrap(), files_below(&project.home()));
    assert!(!all.contains(TOKEN) && !all.contains(API_KEY), "{all}");
}

#[test]
fn a_mask_never_takes_the_place_of_the_value_in_a_file() {
    let project = Project::new();
    let file = project.write(".env", format!("A=1\nTOKEN={TOKEN}\n"));
    let edit = |old: &str, new: &str| ("Edit", json!({"file_path": file, "old_string": old, "new_string": new}));
    let cases = Cases(vec![
        (read(&file), Gives(MASK)),
        (write(&file, &format!("A=2\nTOKEN={MASK}\n")), Fails("secret")),
        (edit(&format!("TOKEN={MASK}"), &format!("KEY={MASK}")), Fails("secret")),
        (bash(format!("printf 'A=2\\nTOKEN={MASK}\\n' > .env")), Fails("secret")),
        (edit("A=1", "A=3"), Gives("")),
    ]);
    let server = cases.server();
    project.agent(&server).prompt("Go.").allow_all().env("DEPLOY_TOKEN", TOKEN).run().assert_success();
    cases.check(&server);
    assert_eq!(project.read(file), format!("A=3\nTOKEN={TOKEN}\n"));
}

#[test]
fn a_secret_in_a_hooks_refusal_is_masked() {
    let stop = r#"echo "{\"continue\": false, \"stopReason\": \"$DEPLOY_TOKEN\"}""#;
    for refusal in ["echo $DEPLOY_TOKEN >&2; exit 2", stop] {
        let (project, server) = (Project::new(), Cases(vec![(bash("true"), Gives(""))]).server());
        let settings = json!({"hooks": {"PreToolUse": hook(refusal)}}).to_string();
        let agent =
            project.agent(&server).prompt("Go.").stream_json().args(["--progress=plain", "--settings", &settings]);
        let run = agent.env("DEPLOY_TOKEN", TOKEN).run();
        assert!(run.stdout.contains(MASK) && !run.stdout.contains(TOKEN) && !run.stderr.contains(TOKEN), "{run}");
    }
}

#[test]
fn cutting_a_hooks_or_a_skills_output_leaves_no_part_of_a_secret() {
    let flood = "for n in $(seq 3000); do printf %s $DEPLOY_TOKEN; done";
    let (project, server) = (Project::new(), Cases(Vec::new()).server());
    project.write_home(".claude/commands/go.md", format!("Look: !`{flood}`"));
    let settings = json!({"hooks": {"UserPromptSubmit": hook(flood)}}).to_string();
    let agent = project.agent(&server).prompt("/go").allow_all().args(["--settings", &settings]);
    agent.env("DEPLOY_TOKEN", TOKEN).run().assert_success();
    let sent = server.request(0).last_user_text();
    assert!(sent.contains("characters left out") && sent.contains("bytes left out") && sent.contains(MASK));
    assert!(!sent.contains("dummy") && !sent.contains("6789"));
}
