//! Instruction files: those given at the start, and those given once the model touches a matching file or folder.

mod load;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use agent_core::{Attachment, RoundContext, StateChange, event::EventSender, off_thread};
use tokio::sync::{Mutex, OnceCell};

use self::load::{Instruction, Loader, MAX_TOTAL_BYTES};
use crate::{Layout, files::report, layout::ResolvedLayout};

/// Reads each folder's files once, for all the conversations of a run.
pub(crate) struct Instructions {
    layout: Layout,
    start: OnceCell<InitialFiles>,
    entered: Mutex<HashMap<PathBuf, Vec<Instruction>>>,
}

struct InitialFiles {
    resolved: Arc<ResolvedLayout>,
    files: Vec<Instruction>,
    use_agents: bool,
}

impl Instructions {
    pub(crate) fn new(layout: Layout) -> Self {
        Self { layout, start: OnceCell::new(), entered: Mutex::default() }
    }

    pub(crate) async fn initial(&self, events: &EventSender) -> Vec<Attachment> {
        self.start(events).await.files.iter().filter(|file| file.condition.is_none()).map(attachment).collect()
    }

    /// The instruction files that newly apply, given the files and folders that this round touched.
    pub(crate) async fn newly_applicable(&self, round: &RoundContext) -> Vec<Attachment> {
        let start = self.start(&round.scope.events).await;
        let (mut files, mut folders) = (Vec::new(), BTreeSet::new());
        for change in &round.changes {
            match change {
                StateChange::FileRead(path, _) | StateChange::FileChanged { path, .. } => {
                    let file = self.as_resolved(path, &start.resolved);
                    folders
                        .extend(file.parent().into_iter().flat_map(|folder| folders_down_to(folder, &start.resolved)));
                    files.push(file);
                }
                StateChange::Cwd(folder) => {
                    folders.extend(folders_down_to(&self.as_resolved(folder, &start.resolved), &start.resolved));
                }
                _ => {}
            }
        }
        let mut entered = self.entered.lock().await;
        let new: Vec<_> = folders.iter().filter(|folder| !entered.contains_key(*folder)).cloned().collect();
        let mut notices = Vec::new();
        if !new.is_empty() {
            let (resolved, use_agents) = (start.resolved.clone(), start.use_agents);
            for (folder, found, said) in off_thread(move || load_entered(new, &resolved, use_agents)).await {
                entered.insert(folder, found);
                notices.extend(said);
            }
        }
        let waiting = start.files.iter().filter(|file| file.condition.is_some());
        let (mut keys, mut bytes) = (HashSet::new(), 0);
        let due = waiting
            .chain(folders.iter().filter_map(|folder| entered.get(folder)).flatten())
            .filter(|file| !round.state.told.contains(&file.key))
            .filter(|file| file.condition.as_ref().is_none_or(|when| files.iter().any(|path| when.matches(path))))
            .filter(|file| keys.insert(&file.key))
            // A file that does not fit is given the next time that it applies.
            .take_while(|file| {
                let fits = bytes < MAX_TOTAL_BYTES;
                bytes += file.text.len();
                fits
            })
            .map(attachment)
            .collect();
        drop(entered);
        report(notices, &round.scope.events).await;
        due
    }

    async fn start(&self, events: &EventSender) -> &InitialFiles {
        let load = || async {
            let layout = self.layout.clone();
            let (start, notices) = off_thread(move || {
                let resolved = layout.resolve();
                let mut loader = Loader::new(&resolved);
                let use_agents = loader.load_start();
                let Loader { found: files, notices, .. } = loader;
                (InitialFiles { resolved: Arc::new(resolved), files, use_agents }, notices)
            })
            .await;
            report(notices, events).await;
            start
        };
        self.start.get_or_init(load).await
    }

    /// This path without `..`, and under the real name of its working folder. It touches no file.
    fn as_resolved(&self, path: &Path, resolved: &ResolvedLayout) -> PathBuf {
        let mut plain = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => _ = plain.pop(),
                _ => plain.push(part),
            }
        }
        let mut names = working_folders(&self.layout).zip(working_folders(&resolved.layout));
        names.find_map(|(given, real)| Some(real.join(plain.strip_prefix(given).ok()?))).unwrap_or(plain)
    }
}

fn working_folders(layout: &Layout) -> impl Iterator<Item = &PathBuf> {
    std::iter::once(&layout.root).chain(&layout.extra_folders)
}

/// The folders below a working folder that lead to this one, itself included.
fn folders_down_to(folder: &Path, resolved: &ResolvedLayout) -> Vec<PathBuf> {
    let Some(top) = working_folders(&resolved.layout).find(|top| folder.starts_with(top)) else { return Vec::new() };
    folder.ancestors().take_while(|above| above != top).map(Path::to_path_buf).collect()
}

fn load_entered(
    folders: Vec<PathBuf>,
    resolved: &ResolvedLayout,
    use_agents: bool,
) -> Vec<(PathBuf, Vec<Instruction>, Vec<String>)> {
    let load = |folder: PathBuf| {
        let in_root = folder.starts_with(&resolved.layout.root);
        let mut loader = Loader::new(resolved);
        // A sandboxed command may have written these files, so even a trusted project's stay inside it.
        let boundary = resolved.confined(&folder);
        loader.load_folder(&folder, boundary, resolved.layout.project_source || !in_root, use_agents || !in_root);
        (folder, loader.found, loader.notices)
    };
    folders.into_iter().map(load).collect()
}

fn attachment(file: &Instruction) -> Attachment {
    Attachment::rules(&file.text).with(StateChange::Told(file.key.clone()))
}
