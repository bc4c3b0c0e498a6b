//! Where each task works, and which must take turns.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    path::{Path, PathBuf},
};

use crate::{
    BadLine, Error,
    task::Task,
    worktree::{Git, Source},
};

pub(crate) enum Place {
    /// The folder itself. Its patch covers all of `top`: its repository, if it lies in one.
    Folder {
        folder: PathBuf,
        top: PathBuf,
    },
    Worktree(Source),
}

pub(crate) struct Planned {
    pub task: Task,
    pub place: Place,
}

/// Tasks that run one after another.
pub(crate) type Lane = Vec<Planned>;

/// Fails with every line whose folder or revision is not there.
pub(crate) async fn lanes(tasks: Vec<Task>, base: &Path, git: &Git) -> Result<Vec<Lane>, Error> {
    let (mut planned, mut bad, mut sources) = (Vec::new(), Vec::new(), HashMap::new());
    for task in tasks {
        match place(&task, base, git, &mut sources).await {
            Ok(place) => planned.push(Planned { task, place }),
            Err(problem) => bad.push(BadLine { number: task.line, problem }),
        }
    }
    if bad.is_empty() { Ok(group(planned)) } else { Err(Error::BadLines(bad)) }
}

async fn place(
    task: &Task,
    base: &Path,
    git: &Git,
    sources: &mut HashMap<(PathBuf, String), Result<Source, String>>,
) -> Result<Place, String> {
    let folder = base.join(&task.dir).canonicalize().map_err(|error| format!("`dir`: {:?}: {error}", task.dir))?;
    if !folder.is_dir() {
        return Err(format!("`dir`: {:?} is not a folder", task.dir));
    }
    let Some(revision) = &task.worktree else {
        let top = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&folder).to_owned();
        return Ok(Place::Folder { folder, top });
    };
    let source = match sources.entry((folder.clone(), revision.clone())) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(git.source(&folder, revision).await.map_err(|error| error.to_string())),
    };
    source.clone().map(Place::Worktree).map_err(|why| format!("`worktree`: {:?}: {why}", task.dir))
}

/// Side by side, tasks that change the same files would have each other's changes in their patches.
fn group(planned: Vec<Planned>) -> Vec<Lane> {
    let top_of = |planned: &Planned| match &planned.place {
        Place::Folder { top, .. } => Some(top.clone()),
        Place::Worktree(_) => None,
    };
    let tops: HashSet<_> = planned.iter().filter_map(top_of).collect();
    let outermost = |top: PathBuf| tops.get(top.ancestors().filter(|folder| tops.contains(*folder)).last()?);
    let (mut lanes, mut lane_of) = (Vec::<Lane>::new(), HashMap::new());
    for next in planned {
        let index = top_of(&next).and_then(outermost).map(|top| *lane_of.entry(top).or_insert(lanes.len()));
        match index.and_then(|index| lanes.get_mut(index)) {
            Some(lane) => lane.push(next),
            None => lanes.push(vec![next]),
        }
    }
    lanes
}
