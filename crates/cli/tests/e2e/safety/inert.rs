//! Text from a model, a tool or a server cannot drive a terminal or a CI runner through progress, logs or stdout.

use std::fs::File;

use agent_testkit::{Server, error, say};
use serde_json::{Value, json};

use crate::{
    safety::calls::{bash, read, reply},
    support::Project,
};

const HOSTILE: &str = "a\x1b[2J\x1b]0;t\x07\u{9b}1m\r\n::error::x\n ::stop-commands::y\u{202e}###[group]##vso[z]";

#[test]
fn progress_and_logs_hold_no_codes_or_workflow_commands() {
    for logging in ["--debug=debug", "--debug-file=../outside/log"] {
        let project = Project::new();
        project.write("hostile", HOSTILE);
        let server = Server::start([
            error(529, HOSTILE).header("retry-after", 0),
            reply([bash(HOSTILE), read(HOSTILE), bash("cat hostile")]).say(HOSTILE),
            error(400, HOSTILE),
        ]);
        let hook = json!([{"hooks": [{"type": "command", "command": "cat hostile >&2; exit 1"}]}]);
        let settings = json!({"hooks": {"PostToolUse": hook}}).to_string();
        let agent = project.agent(&server).prompt("Go.").json().args([logging, "--settings", &settings]);
        let run = agent.env("CI", "true").run();
        run.assert_code(1);
        for source in ["retry 1", "denied Bash", "PostToolUse hook"] {
            assert!(run.stderr.lines().any(|line| line.contains(source) && line.contains("::error::x")), "{run}");
        }
        let log = run.stderr + &std::fs::read_to_string(project.outside("log")).unwrap_or_default();
        for line in log.split('\n') {
            let is_command = line.trim_start().starts_with("::") || line.contains("##");
            assert!(!is_command && !line.contains(|c: char| c.is_control() || c == '\u{202e}'), "{line:?}");
        }
    }
}

const COMMANDS: &str = "## Title\nstd::cout\n::set-output name=a::b\n \t::add-mask::c\r\u{200b}::stop-commands::d\n\
    x ###[error]e ##vso[task.complete]f ##teamcity[buildStatus] section_end:1:g";
const DEFUSED: &str = "## Title\nstd::cout\n: :set-output name=a::b\n \t: :add-mask::c\r\u{200b}: :stop-commands::d\n\
    x ## #[error]e # #vso[task.complete]f # #teamcity[buildStatus] section_end :1:g";

#[track_caller]
fn assert_no_command(output: &str) {
    let is_inline = ["##[", "##vso[", "##teamcity[", "section_end:1"].iter().any(|command| output.contains(command));
    assert!(!is_inline && !output.split(['\n', '\r']).any(|line| line.trim_start().starts_with("::")), "{output}");
}

#[test]
fn the_answer_is_defused_for_a_runner_and_for_nobody_else() {
    let project = Project::new();
    for runner in ["GITHUB_ACTIONS", "FORGEJO_ACTIONS", "GITLAB_CI", "TF_BUILD", "TEAMCITY_VERSION", "CI", "OTHER"] {
        let server = Server::start([say(COMMANDS), say(COMMANDS)]);
        let agent = || project.agent(&server).prompt("Go.").env(runner, "True");
        assert_eq!(
            agent().run().assert_success().stdout.trim_end(),
            if runner == "OTHER" { COMMANDS } else { DEFUSED }
        );
        agent().stdout(File::create(project.outside("answer")).unwrap()).run().assert_success();
        assert_eq!(project.read(project.outside("answer")).trim_end(), COMMANDS);
    }
}

#[test]
fn json_keeps_its_value_and_holds_no_command() {
    let (project, document) = (Project::new(), json!({"text": COMMANDS}));
    let run = |answer, flags: &[&str]| {
        let server = Server::start([answer]);
        let run = project.agent(&server).prompt("Go.").args(flags).env("GITHUB_ACTIONS", "true").run();
        assert_no_command(&run.assert_success().stdout);
        run
    };
    for format in ["--output-format=json", "--output-format=stream-json"] {
        assert_eq!(run(say(COMMANDS), &[format]).result()["result"], COMMANDS);
    }
    let structured = reply([("StructuredOutput", document.clone())]);
    for run in [run(say(format!("{document:#}")), &[]), run(structured, &["--json-schema", r#"{"type":"object"}"#])] {
        assert_eq!(serde_json::from_str::<Value>(&run.stdout).unwrap(), document);
    }
}

#[test]
fn no_subcommand_prints_a_command() {
    let (project, server) = (Project::new(), Server::start([say(COMMANDS), say(COMMANDS)]));
    let run = |arguments: &[&str]| {
        let run = project.agent(&server).args(arguments).env("GITHUB_ACTIONS", "true").run();
        assert_no_command(&run.assert_success().stdout);
        assert_no_command(&run.stderr);
        run
    };
    run(&["-p", "Explain ##vso[this].", "--session", "job"]);
    assert!(run(&["report", "job"]).stdout.contains("task.complete"));
    assert!(run(&["report", "job", "--format", "html"]).stdout.contains("task.complete"));
    assert!(run(&["sessions"]).stdout.contains("Explain"));
    assert_eq!(run(&["sessions", "--json"]).lines()[0]["first_prompt"], "Explain ##vso[this].");
    project.write(project.outside("tasks.jsonl"), r#"{"id": "a", "prompt": "Go."}"#);
    assert_eq!(run(&["batch", "../outside/tasks.jsonl"]).lines()[0]["result"], COMMANDS);
}
