//! The skills of subfolders, which are read when the model first enters one.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use agent_core::{StateChange, event::EventSender, off_thread};
use parking_lot::Mutex;

use super::{Skill, scan::scan_subfolder};
use crate::{Layout, files::report, layout::ResolvedLayout, visited::Visited};

/// The most skills that subfolders add to a run.
const MAX_SKILLS: usize = 500;

pub(crate) struct Subfolders {
    layout: Layout,
    resolved: Arc<ResolvedLayout>,
    /// Held while folders are read, so that no conversation sees a folder before its skills.
    entered: tokio::sync::Mutex<HashSet<PathBuf>>,
    skills: Mutex<Arc<Vec<Skill>>>,
}

impl Subfolders {
    pub(super) fn new(layout: &Layout, resolved: ResolvedLayout) -> Self {
        let (entered, skills) = Default::default();
        Self { layout: layout.clone(), resolved: Arc::new(resolved), entered, skills }
    }

    /// The skills that have been found so far.
    pub(super) fn skills(&self) -> Arc<Vec<Skill>> {
        self.skills.lock().clone()
    }

    /// The skills of the folders that these changes lead through.
    pub(crate) async fn enter(&self, changes: &[StateChange], events: &EventSender) -> Vec<Skill> {
        let mut folders = Visited::by(changes, &self.layout, &self.resolved).folders;
        // An installed package's skills are not the project's.
        folders.retain(|folder| !folder.iter().any(|part| part == "node_modules"));
        let mut entered = self.entered.lock().await;
        let new: Vec<_> = folders.iter().filter(|folder| !entered.contains(*folder)).cloned().collect();
        let mut notices = Vec::new();
        if !new.is_empty() {
            let resolved = self.resolved.clone();
            let scan = move || new.iter().map(|folder| scan_subfolder(folder, &resolved)).collect::<Vec<_>>();
            for (found, said) in off_thread(scan).await {
                notices.extend(said);
                found.into_iter().for_each(|skill| self.add(skill, &mut notices));
            }
            entered.extend(folders.iter().cloned());
        }
        drop(entered);
        report(notices, events).await;
        // A skill lies in FOLDER/.claude/skills/NAME.
        let is_here = |skill: &&Skill| skill.folder.ancestors().nth(3).is_some_and(|top| folders.contains(top));
        self.skills().iter().filter(is_here).cloned().collect()
    }

    fn add(&self, mut skill: Skill, notices: &mut Vec<String>) {
        let mut skills = self.skills.lock();
        let cause = match skills.iter().find(|other| other.name == skill.name) {
            Some(other) => format!("{} has the same name", other.file.display()),
            None if skills.len() == MAX_SKILLS => format!("subfolders may add {MAX_SKILLS} skills at most"),
            None => {
                skill.restrict(&self.layout);
                return Arc::make_mut(&mut skills).push(skill);
            }
        };
        notices.push(format!("Skipped {}: {cause}.", skill.file.display()));
    }
}
