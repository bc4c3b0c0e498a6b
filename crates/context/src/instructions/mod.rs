//! Instruction files: those given at the start, and those given once the model touches a matching file or folder.

mod load;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use agent_core::{Attachment, RoundContext, StateChange, event::EventSender, off_thread};
use tokio::sync::{Mutex, OnceCell};

use self::load::{Instruction, Loader, MAX_TOTAL_BYTES};
use crate::{Layout, files::report, layout::ResolvedLayout, visited::Visited};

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
        let Visited { files, folders } = Visited::by(&round.changes, &self.layout, &start.resolved);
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
            .filter(|file| !round.state.announced.contains(&file.key))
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
    Attachment::rules(&file.text).with(StateChange::Announced(file.key.clone()))
}
