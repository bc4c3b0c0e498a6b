//! Where each task works, and which tasks must run one at a time.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    path::{Path, PathBuf},
};

use agent_runtime::Options;

use crate::{
    BadLine, Error,
    task::Task,
    worktree::{Git, WorktreeSource},
};

pub(crate) enum Workspace {
    /// The task changes `folder` itself. Its patch covers all of `top`, which is the folder's repository if it has one.
    InPlace {
        folder: PathBuf,
        top: PathBuf,
    },
    Worktree(WorktreeSource),
}

pub(crate) struct PlannedTask {
    pub task: Task,
    pub workspace: Workspace,
}

/// Tasks that run one after another.
pub(crate) type TaskQueue = Vec<PlannedTask>;

/// Sorts the tasks into queues that can run in parallel. Fails with every line whose folder or revision is missing.
pub(crate) async fn queues(
    tasks: Vec<Task>,
    options: &Options,
    base: &Path,
    git: &Git,
) -> Result<Vec<TaskQueue>, Error> {
    let (mut planned, mut bad, mut sources) = (Vec::new(), Vec::new(), HashMap::new());
    for task in tasks {
        match workspace(&task, base, git, &mut sources).await {
            Ok(_)
                if task.attempts.as_ref().or(options.attempts.as_ref()).is_some()
                    && task.until.is_empty()
                    && options.until.is_empty() =>
            {
                bad.push(BadLine { number: task.line, problem: "attempts need `until`, which judges each".to_owned() });
            }
            Ok(workspace) => planned.push(PlannedTask { task, workspace }),
            Err(problem) => bad.push(BadLine { number: task.line, problem }),
        }
    }
    // The repeats of a task share its line.
    bad.sort_by_key(|line| line.number);
    bad.dedup();
    if bad.is_empty() { Ok(group(planned)) } else { Err(Error::BadLines(bad)) }
}

async fn workspace(
    task: &Task,
    base: &Path,
    git: &Git,
    sources: &mut HashMap<(PathBuf, String), Result<WorktreeSource, String>>,
) -> Result<Workspace, String> {
    let folder = base.join(&task.dir).canonicalize().map_err(|error| format!("`dir`: {:?}: {error}", task.dir))?;
    if !folder.is_dir() {
        return Err(format!("`dir`: {:?} is not a folder", task.dir));
    }
    let Some(revision) = &task.worktree else {
        let top = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&folder).to_owned();
        return Ok(Workspace::InPlace { folder, top });
    };
    let source = match sources.entry((folder.clone(), revision.clone())) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(git.source(&folder, revision).await.map_err(|error| error.to_string())),
    };
    source.clone().map(Workspace::Worktree).map_err(|why| format!("`worktree`: {:?}: {why}", task.dir))
}

/// Puts tasks that share files in one queue. In parallel, their patches would hold each other's changes.
fn group(planned: Vec<PlannedTask>) -> Vec<TaskQueue> {
    let top_of = |planned: &PlannedTask| match &planned.workspace {
        Workspace::InPlace { top, .. } => Some(top.clone()),
        Workspace::Worktree(_) => None,
    };
    let tops: HashSet<_> = planned.iter().filter_map(top_of).collect();
    let outermost = |top: PathBuf| tops.get(top.ancestors().filter(|folder| tops.contains(*folder)).last()?);
    let (mut queues, mut queue_of) = (Vec::<TaskQueue>::new(), HashMap::new());
    for next in planned {
        let index = top_of(&next).and_then(outermost).map(|top| *queue_of.entry(top).or_insert(queues.len()));
        match index.and_then(|index| queues.get_mut(index)) {
            Some(queue) => queue.push(next),
            None => queues.push(vec![next]),
        }
    }
    queues
}
