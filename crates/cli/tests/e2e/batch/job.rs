//! A tasks file, an output folder, and a model that does such tasks.

use std::{fs, ops::Deref, path::PathBuf};

use agent_testkit::{Answer, Received, Script, Server, call, say};
use serde_json::{Value, json};

use crate::support::{Agent, Project};

/// A project with a tasks file and an output folder beside it.
pub(crate) struct Job(Project);

impl Job {
    pub(crate) fn new(tasks: impl IntoIterator<Item = Value>) -> Self {
        let job = Self(Project::new());
        job.set_tasks(tasks);
        job
    }

    /// Tasks with these ids, each in its own working tree.
    pub(crate) fn of(ids: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::new(ids.into_iter().map(|id| task(id.as_ref(), json!({}))))
    }

    pub(crate) fn set_tasks(&self, tasks: impl IntoIterator<Item = Value>) {
        self.write(self.tasks_file(), tasks.into_iter().map(|task| format!("{task}\n")).collect::<String>());
    }

    pub(crate) fn tasks_file(&self) -> PathBuf {
        self.outside("tasks.jsonl")
    }

    pub(crate) fn out(&self, path: &str) -> PathBuf {
        self.outside("out").join(path)
    }

    pub(crate) fn batch<'a>(&self, server: &'a Server) -> Agent<'a> {
        self.agent(server).arg("batch").arg(self.tasks_file()).arg("--out").arg(self.out("")).allow_all()
    }

    pub(crate) fn merge<'a>(&self, server: &'a Server) -> Agent<'a> {
        self.agent(server).args(["batch", "merge"]).arg(self.tasks_file()).arg("--out").arg(self.out(""))
    }

    /// The whole lines of the results in this subfolder of the output folder.
    pub(crate) fn results_in(&self, folder: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.out(folder).join("results.jsonl")).unwrap_or_default();
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(|line| line.parse().unwrap()).collect()
    }

    pub(crate) fn results(&self) -> Vec<Value> {
        self.results_in("")
    }

    /// Each result as `ID STATUS REASON`.
    pub(crate) fn outcomes(&self) -> Vec<String> {
        let words = |result: &Value| ["id", "status", "terminal_reason"].map(|key| text(&result[key])).join(" ");
        self.results().iter().map(words).collect()
    }

    /// The lines that the task's patch adds.
    pub(crate) fn added_by(&self, id: &str) -> Vec<String> {
        let patch = self.read(self.out(&format!("patches/{id}.patch")));
        let added = patch.lines().filter(|line| !line.starts_with("+++")).filter_map(|line| line.strip_prefix('+'));
        added.map(str::to_owned).collect()
    }
}

impl Deref for Job {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// A task in its own working tree, but for what `fields` change.
pub(crate) fn task(id: &str, fields: Value) -> Value {
    let mut task = json!({"id": id, "prompt": format!("Do <<{id}>>."), "worktree": true});
    task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    task
}

pub(crate) fn id_of(request: &Received) -> String {
    request.first_user_text().split_once("<<").unwrap().1.split_once(">>").unwrap().0.to_owned()
}

pub(crate) fn has_worked(request: &Received) -> bool {
    !request.all_tool_results().is_empty()
}

pub(crate) fn shell(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}

/// Adds the task's id to `ID.txt` and then stops, so work that was done twice shows in the patch.
pub(crate) fn work(request: &Received) -> Answer {
    let id = id_of(request);
    if has_worked(request) { say(format!("Did {id}.")) } else { shell(&format!("echo {id} >> {id}.txt")) }
}

pub(crate) fn worker() -> Script {
    Script::from_fn(work)
}

/// The same, but this task gets `answer` once it has done its work.
pub(crate) fn worker_until(id: &'static str, answer: Answer) -> Script {
    worker().when(move |request| id_of(request) == id && has_worked(request), Script::always(answer))
}

pub(crate) fn asked_ids(server: &Server) -> Vec<String> {
    let mut ids: Vec<_> = server.requests().iter().map(id_of).collect();
    ids.sort();
    ids.dedup();
    ids
}
