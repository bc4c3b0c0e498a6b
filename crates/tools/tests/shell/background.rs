use std::fs;

use agent_core::{
    CheckOutcome, EventKind, StateChange, StopCheck,
    event::{BackgroundTask, TaskReport, TaskStatus},
};
use agent_tools::{TaskOutput, TaskStop, Tasks};
use serde_json::json;

use crate::support::{Bench, eventually, is_alive, pid_in};

const SERVER: &str = "sleep 600 & echo $! > pid; wait";

async fn start(bench: &mut Bench, command: &str) -> BackgroundTask {
    bench.context.scope.secrets.add("TOKEN", "dummy-secret-value");
    let bash = bench.bash();
    let output = bench.call(&bash, json!({ "command": command, "run_in_background": true })).await;
    let EventKind::TaskStarted(task) = bench.event().await else { panic!("no start: {output:?}") };
    assert!(output.to_text().contains(&task.id));
    assert!(matches!(&output.changes[..], [StateChange::TaskStarted { id, .. }] if *id == task.id));
    task
}

async fn report(bench: &mut Bench) -> TaskReport {
    let EventKind::TaskFinished(_, report) = bench.event().await else { panic!("no end") };
    report
}

#[tokio::test]
async fn a_finished_command_is_told_once_and_its_output_is_in_a_file() {
    let mut bench = Bench::new();
    let task = start(&mut bench, "cd /; echo dummy-secret-value; echo bad >&2; exit 2").await;
    let report = report(&mut bench).await;
    assert_eq!(report.status, TaskStatus::Failed);
    assert_eq!(fs::read_to_string(report.output_file.unwrap()).unwrap(), "[masked:TOKEN]\nbad\n");

    let news = bench.news().await;
    assert!(news.len() == 1 && news[0].contains(&task.id) && news[0].contains("exited with code 2"), "{news:?}");
    assert!(bench.news().await.is_empty());
}

#[tokio::test]
async fn a_command_outlasts_its_turn_until_it_is_stopped() {
    let mut bench = Bench::new();
    let task = start(&mut bench, SERVER).await;
    let pid = pid_in(&bench.root.join("pid")).await;
    let told = bench.tasks.check(&bench.context.scope).await;
    assert!(matches!(&told, CheckOutcome::Advise(news) if news.contains(&task.id)), "{told:?}");
    assert_eq!(bench.tasks.check(&bench.context.scope).await, CheckOutcome::Pass);
    std::mem::take(&mut bench.context.scope.cancel).cancel();

    let stop = TaskStop::new(bench.tasks.clone());
    let unknown = bench.call(&stop, json!({ "task_id": "b0" })).await;
    assert!(unknown.is_error && unknown.to_text().contains(&task.id));
    assert!(is_alive(&pid));

    assert!(!bench.call(&stop, json!({ "shell_id": task.id })).await.is_error);
    assert_eq!(report(&mut bench).await.status, TaskStatus::Stopped);
    eventually(|| !is_alive(&pid)).await;
    assert!(bench.news().await.is_empty());
    assert!(!bench.tasks.stop(&task.id).await);
}

#[tokio::test]
async fn shutdown_ends_commands_and_refuses_more() {
    let mut bench = Bench::new();
    start(&mut bench, SERVER).await;
    let pid = pid_in(&bench.root.join("pid")).await;
    bench.tasks.shutdown().await;
    eventually(|| !is_alive(&pid)).await;
    assert!(bench.call(&bench.bash(), json!({ "command": "true", "run_in_background": true })).await.is_error);
}

#[tokio::test]
async fn dropping_the_registry_ends_commands() {
    let mut bench = Bench::new();
    start(&mut bench, SERVER).await;
    let pid = pid_in(&bench.root.join("pid")).await;
    bench.tasks = Tasks::new();
    eventually(|| !is_alive(&pid)).await;
}

#[tokio::test]
async fn a_slow_command_moves_to_the_background_and_can_be_awaited() {
    let mut bench = Bench::new();
    let bash = bench.bash().default_timeout(std::time::Duration::from_millis(20));
    let command = "echo early; echo $$ > pid; until test -e go; do sleep 0.01; done; echo late; exit 3";
    let moved = bench.call(&bash, json!({ "command": command })).await;
    let id = moved.details["backgroundTaskId"].clone();
    assert!(!moved.is_error && moved.to_text().contains("Still running after 20 ms"), "{moved:?}");
    std::mem::take(&mut bench.context.scope.cancel).cancel();
    pid_in(&bench.root.join("pid")).await;

    let wait = TaskOutput::new(bench.tasks.clone());
    let looked = bench.call(&wait, json!({ "task_id": id, "block": false })).await;
    assert!(looked.to_text().contains("still running") && looked.changes.is_empty());
    fs::write(bench.root.join("go"), "").unwrap();
    let ended = bench.call(&wait, json!({ "task_id": id })).await;
    assert!(ended.to_text().contains("exited with code 3") && ended.to_text().ends_with("\nlate"), "{ended:?}");
    let shown = [moved, looked, ended].map(|output| output.to_text()).join("\n");
    assert_eq!(shown.lines().filter(|line| *line == "early").count(), 1, "{shown}");
    assert!(bench.news().await.is_empty());
    assert!(bench.call(&wait, json!({ "task_id": "b0" })).await.to_text().contains(id.as_str().unwrap()));
}

#[tokio::test]
async fn a_slow_command_that_cannot_become_a_task_is_ended() {
    let mut bench = Bench::new();
    fs::remove_dir(&bench.store.0).unwrap();
    let bash = bench.bash().default_timeout(std::time::Duration::from_millis(20));
    let output = bench.call(&bash, json!({ "command": "sleep 600" })).await;
    assert!(output.is_error && output.to_text().starts_with("The command timed out after 20 ms"));
}
