//! A Rust caller has the host's powers without the protocol. Its own MCP servers are tested with the others.

use std::sync::{Arc, Mutex};

use agent_core::{
    Approver, CancellationToken, End, PartError, PermissionMode, Question, Scope, ToolUse, async_trait,
    hook::HookPoint, permission::Approval,
};
use agent_runtime::{Builder, CallbackHook, Environment, HookCallback, Options, Prompt, Resume};
use agent_testkit::{FnTool, ScriptedModel, Server, call, hang, say};
use serde_json::{Value, json};

use crate::{
    host::driver::{assert_has, bash},
    support::{API_KEY, Project},
};

fn builder(project: &Project, server: &Server) -> Builder {
    let path = std::env::var("PATH").unwrap();
    let variables = [("ANTHROPIC_API_KEY", API_KEY), ("ANTHROPIC_BASE_URL", server.url()), ("PATH", &path)];
    let mut builder = Builder::new(project.root(), Environment::from_iter(variables));
    builder.options_mut().session_dir = Some(project.outside("sessions"));
    builder
}

/// Says yes; or, given a token, fires it and never answers.
struct Person(Option<CancellationToken>);

#[async_trait]
impl Approver for Person {
    async fn approve(&self, _: &ToolUse, _: &Question, _: &Scope) -> Approval {
        if let Some(asked) = &self.0 {
            asked.cancel();
            std::future::pending::<()>().await;
        }
        Approval::allow()
    }
}

struct Reminder;

#[async_trait]
impl HookCallback for Reminder {
    async fn call(&self, input: Value) -> Result<Value, PartError> {
        let context = format!("AFTER {}", input["tool_name"].as_str().unwrap());
        Ok(json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": context}}))
    }
}

#[tokio::test]
async fn a_caller_steers_hooks_and_mirrors_a_conversation() {
    let write = call("Write", json!({"file_path": "a", "content": "x"}));
    let (project, server) = (Project::new(), Server::start([hang(), write, say("Done.")]));
    let mirrored = Arc::new(Mutex::new(String::new()));
    let copy = mirrored.clone();
    let builder = builder(&project, &server).session_mirror(move |_, lines| copy.lock().unwrap().push_str(lines));
    let mut agent = builder.build().await.unwrap();
    let controls = agent.controls();
    let interrupting = async {
        while server.request_count() == 0 {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        controls.interrupt();
    };
    assert_eq!(tokio::join!(agent.submit("First").result(), interrupting).0.end, End::AbortedStreaming);

    controls.set_model(Some("haiku".to_owned()));
    controls.set_permission_mode(PermissionMode::AcceptEdits).unwrap();
    controls.add_hook(CallbackHook::new(HookPoint::PostToolUse, Arc::new(Reminder)));
    controls.queue("QUEUED");
    assert!(agent.ask("Second").await.is_success() && project.exists("a"));
    let last = server.request(2);
    assert!(last.model().contains("haiku") && last.contains("AFTER Write") && last.contains("QUEUED"));
    assert_eq!(controls.context_usage().model, last.model());
    assert_has(mirrored.lock().unwrap(), "QUEUED");
}

#[tokio::test]
async fn a_caller_suspends_at_a_question_and_answers_it_after_a_resume() {
    let (project, server) = (Project::new(), Server::start([bash("echo ran >> count"), say("Done.")]));
    let asked = CancellationToken::new();
    let mut agent = builder(&project, &server).approver(Person(Some(asked.clone()))).build().await.unwrap();
    let controls = agent.controls();
    tokio::join!(agent.submit("Go").result(), async {
        asked.cancelled().await;
        controls.suspend();
    });
    agent.close(|_| {}).await.unwrap();
    drop(controls);

    let mut again = builder(&project, &server).approver(Person(None));
    again.options_mut().resume = Some(Resume::Latest);
    let mut agent = again.build().await.unwrap();
    assert_eq!(agent.open_question().unwrap().name, "Bash");
    assert_eq!(agent.submit(Prompt::default()).result().await.text, "Done.");
    assert!(agent.open_question().is_none());
    assert_eq!(project.read("count"), "ran\n");
}

#[tokio::test]
async fn a_caller_brings_a_model_and_a_tool_and_needs_no_key() {
    let (project, model) = (Project::new(), ScriptedModel::new([call("Ticket", json!({})), say("Done.")]));
    let mut builder = Builder::new(project.root(), Environment::default()).model(model.clone());
    builder.options_mut().allowed_tools = vec!["Ticket".to_owned()];
    let agent =
        builder.tool(FnTool::new("Ticket", |_| agent_core::ToolOutput::text("Number 7"))).build().await.unwrap();
    assert!(agent.ask("Go").await.is_success());
    assert_eq!(model.request(1).result_texts(), ["Number 7"]);
}

#[tokio::test]
async fn options_that_the_command_line_refuses_are_refused_here_too() {
    let (project, server) = (Project::new(), Server::start([]));
    let cases: [(fn(&mut Options), _); 4] = [
        (|options| options.resume_session_at = Some(agent_core::Id::random()), "--resume-session-at"),
        (|options| options.replay_exact = true, "--replay-exact"),
        (|options| options.max_turns = Some(0), "--max-turns"),
        (
            |options| (options.resume, options.no_session_persistence) = (Some(Resume::OrStart("a".into())), true),
            "--session",
        ),
    ];
    for (spoil, flag) in cases {
        let mut builder = builder(&project, &server);
        spoil(builder.options_mut());
        assert_eq!(builder.build().await.unwrap_err().subject, flag);
    }
}

#[tokio::test]
async fn one_hosts_leaving_does_not_end_another_with_the_same_options() {
    let (project, server) = (Project::new(), Server::start(agent_testkit::Script::always(say("Done."))));
    let (options, input) = (agent_headless::HostOptions::default(), format!("{}\n", crate::host::driver::prompt("Go")));
    let session = || agent_headless::HostSession::new(builder(&project, &server), options.clone());
    let (closed, _) = tokio::io::duplex(1);
    assert!(session().run(input.as_bytes(), closed, |_, _| {}).await.unwrap().failure.is_some());
    let ending = session().run(input.as_bytes(), tokio::io::sink(), |_, _| {}).await.unwrap();
    assert_eq!(ending.result.unwrap().text, "Done.");
}
