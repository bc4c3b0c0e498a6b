//! The session's change, file by file.

use std::{fmt::Write, path::Path};

use agent_core::{StateChange, UserEntry};

use crate::{
    text,
    timeline::{LINE_BYTES, relative},
};

/// The limit on all files' diff lines together. Files past it keep their names and counts.
const DIFF_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Diff {
    pub files: Vec<FileDiff>,
    /// Whether it is the change of the whole tree, and not only what the file tools did.
    pub is_whole: bool,
    bytes: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FileDiff {
    pub path: String,
    /// Hunks in the unified format.
    pub lines: String,
    pub added: u64,
    pub removed: u64,
    pub is_cut: bool,
}

impl Diff {
    pub(crate) const PARTIAL_NOTE: &str = "The session holds no diff, so this one is pieced together from the file tools' \
        calls, edit by edit. What commands and subagents changed is missing, and long edits are cut.";

    /// Reads the output of `git diff`.
    pub(crate) fn of_git(output: &str) -> Self {
        let (mut diff, mut in_hunks) = (Self { is_whole: true, ..Self::default() }, false);
        for line in output.lines() {
            if let Some(names) = line.strip_prefix("diff --git ") {
                let path = names.rsplit_once(" b/").map_or(names, |(_, path)| path);
                diff.files.push(FileDiff { path: text::line(path, LINE_BYTES), ..FileDiff::default() });
                in_hunks = false;
                continue;
            }
            in_hunks |= line.starts_with("@@");
            let repeats_the_name = !in_hunks && ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start));
            if let Some(last) = diff.files.len().checked_sub(1).filter(|_| !repeats_the_name) {
                diff.files[last].added += u64::from(line.starts_with('+'));
                diff.files[last].removed += u64::from(line.starts_with('-'));
                diff.push(last, line);
            }
        }
        diff
    }

    /// Adds the file changes that a tool result reports.
    pub(crate) fn add_result(&mut self, entry: &UserEntry, root: Option<&Path>) {
        for change in &entry.changes {
            let StateChange::FileChanged { path, added, removed } = change else { continue };
            let path = text::line(&relative(&path.to_string_lossy(), root), LINE_BYTES);
            let index = self.files.iter().position(|file| file.path == path).unwrap_or_else(|| {
                self.files.push(FileDiff { path, ..FileDiff::default() });
                self.files.len() - 1
            });
            let file = &mut self.files[index];
            (file.added, file.removed) = (file.added.saturating_add(*added), file.removed.saturating_add(*removed));
            let hunks = hunks_in(&entry.details);
            file.is_cut |= hunks.is_empty() && (*added, *removed) != (0, 0);
            hunks.lines().for_each(|line| self.push(index, line));
        }
    }

    fn push(&mut self, index: usize, line: &str) {
        let file = &mut self.files[index];
        if self.bytes + line.len() >= DIFF_BYTES {
            self.bytes = DIFF_BYTES;
            file.is_cut = true;
            return;
        }
        self.bytes += line.len() + 1;
        let _ = writeln!(file.lines, "{}", text::sanitize(line));
    }

    /// Lines added and removed.
    pub(crate) fn totals(&self) -> (u64, u64) {
        self.files.iter().fold((0, 0), |(added, removed): (u64, u64), file| {
            (added.saturating_add(file.added), removed.saturating_add(file.removed))
        })
    }
}

/// A file tool's details hold hunks for a file that was there, and the content of a new one.
fn hunks_in(details: &serde_json::Value) -> String {
    let mut text = String::new();
    for hunk in details["structuredPatch"].as_array().into_iter().flatten() {
        let [old_start, old_lines, new_start, new_lines] =
            ["oldStart", "oldLines", "newStart", "newLines"].map(|key| hunk[key].as_u64().unwrap_or(0));
        let _ = writeln!(text, "@@ -{old_start},{old_lines} +{new_start},{new_lines} @@");
        let lines = hunk["lines"].as_array().into_iter().flatten().filter_map(|line| line.as_str());
        text.extend(lines.flat_map(|line| [line, "\n"]));
    }
    let created = match details["type"].as_str() {
        Some("create") => details["content"].as_str(),
        _ => details["newString"].as_str().filter(|_| details["oldString"] == "" && text.is_empty()),
    };
    if let Some(content) = created {
        let _ = writeln!(text, "@@ -0,0 +1,{} @@", content.lines().count());
        text.extend(content.lines().flat_map(|line| ["+", line, "\n"]));
    }
    text
}
