//! Undoes the session's changes since one of its records.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use agent_core::turn::Rewind;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::{
    delta::MAX_CONTENT,
    record::{self, Change, ChangeKind, checkpoints},
    repo_path::RepoPath,
    resume::WriteAccess,
    tracked_tree::{MAX_FILE, TrackedTree},
    version::Version,
};

/// Each file that the session changed after the first `kept` records, as it was just before that. What others changed
/// between turns is in the records too, and is not undone.
fn earlier_versions(records: &[Arc<Value>], kept: usize) -> Result<BTreeMap<RepoPath, Option<Version>>, String> {
    let (mut files, mut earlier, mut is_working) = (BTreeMap::<_, Change>::new(), BTreeMap::new(), false);
    for (index, checkpoint) in checkpoints(records) {
        let checkpoint = checkpoint.map_err(|_| "the session's record of its changes is damaged")?;
        for (name, change) in checkpoint.files {
            if index >= kept && is_working && change.kind.is_own() {
                let last = files.get(&name).filter(|last| last.kind != ChangeKind::Missing);
                earlier.entry(name.clone()).or_insert_with(|| last.map_or(&change.base, |last| &last.now).clone());
            }
            record::set(&mut files, name, change);
        }
        is_working = checkpoint.working.unwrap_or(is_working);
    }
    Ok(earlier)
}

impl TrackedTree {
    /// Rewinds every file, or on an error none. The error names a file and the cause.
    pub(crate) fn rewind(
        &self,
        records: &[Arc<Value>],
        kept: usize,
        dry_run: bool,
        access: &WriteAccess<'_>,
    ) -> Result<Rewind, String> {
        let changes = earlier_versions(records, kept)?.into_iter().filter_map(|(name, base)| {
            let now = self.tree.version(&name, self.git.format, MAX_FILE);
            Some((name, Change { base, now, ..Change::default() })).filter(|(_, change)| !change.is_none())
        });
        let changes: BTreeMap<_, _> = changes.collect();
        let mut contents = self.earlier_contents(&changes).map_err(|error| error.to_string())?;
        let (mut rewind, mut writes) = (Rewind::default(), Vec::new());
        for (name, Change { base, now, .. }) in changes {
            let found = self.tree.stamp(&name).and_then(|stamp| stamp.mode).zip(self.tree.read(&name, MAX_FILE));
            let obstacles = [
                (now.is_some() && found.is_none(), "it cannot be read, or is too large"),
                (self.mixed.contains_key(&name), "somebody else has changed it as well"),
                (!(access.may_write)(&self.tree.path(&name)), "it may not be written here"),
                (base.is_some() && !contents.contains_key(&name), "its earlier content was not stored"),
            ];
            if let Some((_, why)) = obstacles.into_iter().find(|(holds, _)| *holds) {
                return Err(format!("{name} cannot be rewound: {why}"));
            }
            let content = contents.remove(&name).unwrap_or_default();
            let (found_mode, found) = found.unzip();
            let found = found.unwrap_or_default();
            count_lines(if found.len() as u64 <= MAX_CONTENT { &found } else { &[] }, &content, &mut rewind);
            rewind.files.push(self.tree.path(&name));
            writes.push((name, (base.map(|version| version.mode), content), (found_mode, found)));
        }
        // Removals come first, since a file may have to make way for a folder.
        writes.sort_by_key(|(_, (mode, _), _)| mode.is_some());
        for (done, (name, (mode, content), _)) in writes.iter().enumerate().filter(|_| !dry_run) {
            if let Err(why) = self.write(name, *mode, content, access) {
                // The first error is the one to report, and each file that can be put back is.
                for (name, _, (mode, content)) in writes[..done].iter().rev() {
                    let _ = self.write(name, *mode, content, access);
                }
                return Err(format!("{name} cannot be rewound: {why}"));
            }
        }
        Ok(rewind)
    }
}

fn count_lines(old: &[u8], new: &[u8], rewind: &mut Rewind) {
    let (Ok(old), Ok(new)) = (str::from_utf8(old), str::from_utf8(new)) else { return };
    for change in TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new).iter_all_changes() {
        rewind.insertions += u64::from(change.tag() == ChangeTag::Insert);
        rewind.deletions += u64::from(change.tag() == ChangeTag::Delete);
    }
}
