use std::{sync::Arc, time::Duration};

use agent_core::{
    Access, CheckOutcome, End, EventKind, PartError, Scope, StopCheck, SubagentIdentity, SubagentTask, Tool,
    ToolContext, TurnResult, async_trait,
    event::TaskStatus,
    subagent::{AgentDefinition, Spawner},
    tool::Concurrency,
};
use agent_tools::{AgentTool, TaskStop};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{Bench, call};

/// Does what its prompt names.
struct Scripted;

#[async_trait]
impl Spawner for Scripted {
    fn kinds(&self) -> Vec<AgentDefinition> {
        let kinds = json!([
            { "name": "general", "description": "Does anything", "prompt": "" },
            { "name": "scout", "description": "Looks around", "prompt": "", "background": true },
        ]);
        serde_json::from_value(kinds).unwrap()
    }

    async fn run(&self, task: SubagentTask, scope: &Scope) -> Result<TurnResult, PartError> {
        let end = match task.prompt.as_str() {
            "refuse" => return Err("too deep".into()),
            "panic" => panic!("a broken spawner"),
            "ignore cancellation" => std::future::pending().await,
            "run out" => End::MaxRounds,
            "wait" => {
                scope.cancel.cancelled().await;
                End::AbortedStreaming
            }
            _ => {
                sleep(Duration::from_secs(60)).await;
                End::Completed
            }
        };
        let mut result = TurnResult::new(scope.session_id, end);
        result.text = format!("{} did {}", task.kind, task.prompt);
        Ok(result)
    }
}

fn setup() -> (Bench, AgentTool) {
    let bench = Bench::new();
    let agent = AgentTool::new(Arc::new(Scripted), bench.tasks.clone());
    (bench, agent)
}

fn job(prompt: &str, in_background: bool) -> Value {
    json!({ "description": "A job", "prompt": prompt, "run_in_background": in_background })
}

async fn started(bench: &mut Bench) -> String {
    let EventKind::TaskStarted(task) = bench.event().await else { panic!("no start") };
    task.id
}

async fn status(bench: &mut Bench) -> TaskStatus {
    let EventKind::TaskFinished(_, report) = bench.event().await else { panic!("no end") };
    report.status
}

#[tokio::test(start_paused = true)]
async fn the_result_is_the_last_words_or_the_failure() {
    let (mut bench, agent) = setup();
    for (prompt, text, expected) in [
        ("work", "general did work", TaskStatus::Completed),
        ("run out", "The subagent failed: max_turns.\nIts last words:\ngeneral did run out", TaskStatus::Failed),
        ("refuse", "The subagent failed: too deep.", TaskStatus::Failed),
        ("panic", "The subagent failed with an internal error.", TaskStatus::Failed),
    ] {
        let output = bench.call(&agent, json!({ "description": "A job", "prompt": prompt })).await;
        assert_eq!((output.to_text().as_str(), output.is_error), (text, expected != TaskStatus::Completed));
        started(&mut bench).await;
        assert_eq!(status(&mut bench).await, expected);
    }
    assert!(bench.news().await.is_empty());
}

#[tokio::test]
async fn kinds_are_listed_and_checked() {
    let (bench, agent) = setup();
    assert!(agent.spec().description.ends_with("\n- general: Does anything\n- scout: Looks around"));
    let inspect = |input| agent.inspect(&input, &bench.context);
    let effects = inspect(json!({ "prompt": "go", "subagent_type": "scout" })).unwrap();
    assert_eq!((effects.access, effects.concurrency), (Access::Named("scout".to_owned()), Concurrency::Shared));
    assert!(
        inspect(json!({ "prompt": "go", "subagent_type": "x" })).unwrap_err().to_string().contains("general, scout")
    );
    assert!(inspect(json!({ "prompt": "go", "isolation": "remote" })).unwrap_err().to_string().contains("isolation"));
    assert!(inspect(json!({ "prompt": " " })).unwrap_err().to_string().contains("empty"));
}

#[tokio::test(start_paused = true)]
async fn a_turn_waits_for_its_background_subagents_and_hears_of_them_once() {
    let (mut bench, agent) = setup();
    bench.call(&agent, job("one", true)).await;
    bench.call(&agent, json!({ "prompt": "two", "subagent_type": "scout" })).await;

    let mut inner = bench.context.scope.clone();
    inner.subagent = Some(SubagentIdentity::new(started(&mut bench).await, "general"));
    assert_eq!(bench.tasks.check(&inner).await, CheckOutcome::Pass);

    let CheckOutcome::Inform(reports) = bench.tasks.check(&bench.context.scope).await else { panic!("no reports") };
    assert!(reports.contains("general did one") && reports.contains("scout did two"), "{reports}");
    assert_eq!(bench.tasks.check(&bench.context.scope).await, CheckOutcome::Pass);
    assert!(bench.news().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn stopping_a_subagent_ends_what_it_started_and_spares_its_parent() {
    let (mut bench, agent) = setup();
    bench.call(&agent, job("ignore cancellation", true)).await;
    let id = started(&mut bench).await;
    let mut inner = bench.context.scope.clone();
    inner.subagent = Some(SubagentIdentity::new(id.clone(), "general"));
    agent.run(&call(job("wait", true)), &ToolContext::new(inner, Arc::default())).await;
    started(&mut bench).await;

    assert!(!bench.call(&TaskStop::new(bench.tasks.clone()), json!({ "task_id": id })).await.is_error);
    assert_eq!([status(&mut bench).await, status(&mut bench).await], [TaskStatus::Stopped; 2]);
    assert!(!bench.context.scope.cancel.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_subagent_ends_with_its_call_or_its_turn() {
    let (mut bench, agent) = setup();
    let dropped = tokio::time::timeout(Duration::from_secs(1), bench.call(&agent, job("wait", false))).await;
    assert!(dropped.is_err());
    started(&mut bench).await;
    assert_eq!(status(&mut bench).await, TaskStatus::Stopped);

    bench.call(&agent, job("wait", true)).await;
    started(&mut bench).await;
    bench.context.scope.cancel.cancel();
    assert_eq!(status(&mut bench).await, TaskStatus::Stopped);
}

#[tokio::test(start_paused = true)]
async fn twenty_run_at_once() {
    let (mut bench, agent) = setup();
    for _ in 0..20 {
        assert!(!bench.call(&agent, job("wait", true)).await.is_error);
    }
    assert!(bench.call(&agent, job("work", false)).await.to_text().contains("20 subagents are running"));
    let first = started(&mut bench).await;
    assert!(bench.tasks.stop(&first).await);
    assert!(!bench.call(&agent, job("work", false)).await.is_error);
}
