//! Hooks and rules that refuse in a form other than the plainest.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, hook_settings},
    support::Project,
};

#[test]
fn a_denial_after_a_banner_stops_the_call_the_prompt_or_the_stop() {
    let deny = r#"echo 'Now using node v22'; echo '{"permissionDecision": "deny", "reason": "NOT THAT"}'"#;
    let run_with = |event, command: &str, server: &Server| {
        let (project, settings) = (Project::new(), hook_settings(&[(event, command)]).to_string());
        let run = project.agent(server).prompt("Go").allow_all().args(["--settings", &settings]).run();
        run.assert_stderr_has("malformed");
        (run.code(), project.exists("made"))
    };

    let server = Server::start([bash("touch made"), say("Done.")]);
    assert!(!run_with("PreToolUse", deny, &server).1);
    assert_has(&server.request(1).result_texts()[0], "NOT THAT");

    assert_eq!(run_with("UserPromptSubmit", deny, &Server::start([])), (Some(1), false));

    let server = Server::start([say("Done."), bash("touch made"), say("Done.")]);
    assert_eq!(run_with("Stop", &format!("test -e made || {{ {deny}; }}"), &server), (Some(0), true));
    assert_has(server.request(1).last_user_text(), "NOT THAT");
}

#[test]
fn escapes_in_a_deny_rule_are_undone_also_in_a_list() {
    let project = Project::new();
    let commands = ["touch 'a(1)'", "touch 'b('", r"touch 'c\d'"];
    let calls = commands.map(bash).into_iter().chain([call("Write", json!({"file_path": "(e)/f", "content": ""}))]);
    let server = Server::start(calls.chain([bash("touch allowed"), say("Done.")]).collect::<Vec<_>>());
    let rules = r"Bash(touch 'a\(1\)') Bash(touch 'b\('),Bash(touch 'c\\d') Write(\(e\)/**)";
    project.agent(&server).prompt("Go").allow_all().args(["--disallowedTools", rules]).run().assert_success();
    assert_eq!(project.git(&["status", "--porcelain"]).trim(), "?? allowed");
}
