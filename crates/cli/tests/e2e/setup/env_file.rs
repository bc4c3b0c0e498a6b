use agent_testkit::{Server, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, hook_settings},
    support::Project,
};

#[test]
fn commands_and_checks_get_what_the_caller_and_the_start_hooks_export() {
    let project = Project::new();
    project.write_home("env.sh", "export ORDER=caller\nunset GONE\n");
    let hook = |word| json!({"command": format!(r#"echo 'export ORDER="$ORDER {word}"' > "$CLAUDE_ENV_FILE""#)});
    let settings = json!({"hooks": {"SessionStart": [{"hooks": [hook("one"), hook("two")]}]}}).to_string();
    let server = Server::start([bash("echo $ORDER ${GONE-unset}"), bash("echo $ORDER"), say("Done.")]);
    let agent = project.agent(&server).prompt("Go").allow_all().env("CLAUDE_ENV_FILE", "~/env.sh").env("GONE", "here");
    let run = agent.args(["--settings", &settings, "--until", r#"test "$ORDER" = "caller one two""#]).run();
    assert_eq!(run.assert_success().stderr, "");
    assert_eq!(server.request(1).result_texts(), ["caller one two unset"]);
    assert_eq!(server.request(2).result_texts(), ["caller one two"]);
}

#[test]
fn an_exported_secret_is_masked_and_a_broken_script_is_named() {
    let write = r#"printf 'NPM_TOKEN=npm-dummy-%s\nif' 0123456789 > "$CLAUDE_ENV_FILE""#;
    let settings = hook_settings(&[("SessionStart", write)]).to_string();
    for (flags, length) in [(&[][..], "20"), (&["--sandbox", "workspace"], "0")] {
        let (project, server) = (Project::new(), Server::start([bash("echo ${#NPM_TOKEN} $NPM_TOKEN"), say("Done.")]));
        let run = project.agent(&server).prompt("Go").allow_all().args(["--settings", &settings]).args(flags).run();
        assert_has(&run.assert_success().stderr, "syntax error");
        assert!(server.request(1).result_texts()[0].starts_with(length) && !server.request(1).contains("npm-dummy"));
    }
}

#[test]
fn a_command_that_runs_without_a_rule_gets_no_exported_secret() {
    let write = r#"printf 'NPM_TOKEN=npm-dummy-%s' 0123456789 > "$CLAUDE_ENV_FILE""#;
    let settings = hook_settings(&[("SessionStart", write)]).to_string();
    let (project, server) = (Project::new(), Server::start([bash("echo \"$NPM_TOKEN\" | wc -c"), say("Done.")]));
    project.agent(&server).prompt("Go").args(["--settings", &settings]).run().assert_success();
    assert!(!server.request(1).result_texts()[0].contains("21"));
}
