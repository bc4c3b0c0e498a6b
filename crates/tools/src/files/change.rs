//! What every change to a file goes through: the checks before it and the record after it.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use agent_core::{Access, StateChange, ToolOutput};
use parking_lot::MutexGuard;
use serde_json::{Value, json};
use similar::{ChangeTag, DiffTag, TextDiff};

use super::{
    disk::{self, MAX_LOADED},
    operation::FileContext,
    replace, safeguards,
    text::Text,
};
use crate::path::real_path;

/// The most text in one field of a result's details.
const MAX_DETAIL: usize = 64 << 10;
/// After this long the diff settles for a coarser result.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// What shows that the model knows what a change replaces.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// It has read the file as it now is.
    Read,
    /// It quotes the text to replace.
    Quote,
}

/// A file that is locked for a change.
pub(super) struct LockedFile<'a> {
    context: &'a FileContext,
    named: PathBuf,
    real: PathBuf,
    content: Option<Vec<u8>>,
    /// Whether the model has read the current content, or there is none.
    is_known: bool,
    _write_lock: MutexGuard<'a, ()>,
}

impl<'a> LockedFile<'a> {
    pub(super) fn open(context: &'a FileContext, path: &str, evidence: Evidence) -> Result<Self, String> {
        if path.ends_with('/') {
            return Err(format!("{path} names a folder. Give the path of a file."));
        }
        let named = context.resolve(path)?;
        let failed = |error: io::Error| context.explain("change", &named, &error);
        let write_lock = context.tools.write_lock.lock();
        let real = real_path(&named).map_err(failed)?;
        context.recheck(Access::Write(real.clone())).map_err(failed)?;
        let (content, is_known) = match disk::load(&real, MAX_LOADED) {
            Err(error) if error.kind() == ErrorKind::NotFound => (None, true),
            Err(error) => return Err(failed(error)),
            Ok((content, metadata)) => {
                let name = context.display_path(&named);
                let seen = context.inner.last_seen(&real);
                let is_known =
                    seen.is_some_and(|seen| disk::same_content(seen, disk::stamp(&metadata, Some(&content))));
                match seen {
                    _ if is_known => {}
                    // A miss shows lines of the file, so a right to change it is not enough.
                    _ if evidence == Evidence::Quote && context.may_read(&named) => {}
                    Some(_) => return Err(format!("{name} has changed since you read it. Read it again first.")),
                    None => {
                        Text::decode(&content).map_err(|problem| failed(io::Error::other(problem)))?;
                        return Err(format!("{name} exists and you have not read it. Read it first."));
                    }
                }
                (Some(content), is_known)
            }
        };
        Ok(Self { context, named, real, content, is_known, _write_lock: write_lock })
    }

    pub(super) fn exists(&self) -> bool {
        self.content.is_some()
    }

    pub(super) fn require_existing(&self) -> Result<(), String> {
        if self.exists() { Ok(()) } else { Err(self.explain(&ErrorKind::NotFound.into())) }
    }

    pub(super) fn path(&self) -> &Path {
        &self.named
    }

    pub(super) fn name(&self) -> String {
        self.context.display_path(&self.named)
    }

    /// The file's text, which is empty if the file does not exist.
    pub(super) fn text(&self) -> Result<Text<'_>, String> {
        Text::decode(self.content.as_deref().unwrap_or_default()).map_err(|why| self.explain(&io::Error::other(why)))
    }

    /// Replaces the file's text `old` by `new`. Returns a tool result with `message` and the diff.
    pub(super) fn commit(&self, old: &Text, new: &[u8], message: String) -> Result<ToolOutput, String> {
        let (before, after) = (String::from_utf8_lossy(&old.body), String::from_utf8_lossy(new));
        safeguards::refuse_new_masks(&before, &after, self.context.secrets())?;
        safeguards::refuse_replacement_character(&old.body, new)?;
        let bytes = old.encode(new);
        if bytes.len() as u64 > MAX_LOADED {
            return Err(too_large());
        }
        // From here on the write is completed even if the call is cancelled.
        if self.context.cancel.is_cancelled() {
            return Err("Cancelled before anything was written.".to_owned());
        }
        let stored = match &self.content {
            Some(content) => replace::overwrite(&self.real, content, &bytes),
            None => replace::create(&self.real, &bytes),
        };
        let metadata = stored.map_err(|error| format!("Cannot write {}: {error}.", self.named.display()))?;

        let secrets = self.context.secrets();
        let (before, after) = (secrets.mask(&before), secrets.mask(&after));
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&*before, &*after);
        let differing = || diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
        let mut output = ToolOutput::text(message);
        // An edit does not show the rest of the file, so it must not let a later Write replace that.
        let stamp = disk::stamp(&metadata, Some(&bytes));
        output.changes.extend(self.is_known.then(|| StateChange::FileRead(self.real.clone(), stamp)));
        output.changes.push(StateChange::FileChanged {
            path: self.real.clone(),
            added: differing().map(|op| op.new_range().len() as u64).sum(),
            removed: differing().map(|op| op.old_range().len() as u64).sum(),
        });
        output.details = json!({
            "filePath": self.named.to_string_lossy(),
            "structuredPatch": if self.exists() { hunks(&diff) } else { Vec::new() },
            "originalFile": if self.exists() { detail(&before) } else { Value::Null },
        });
        Ok(output)
    }

    fn explain(&self, error: &io::Error) -> String {
        self.context.explain("change", &self.named, error)
    }
}

pub(super) fn too_large() -> String {
    format!("The file would be larger than the limit of {} MiB. Nothing was changed.", MAX_LOADED >> 20)
}

/// Text for a result's details: all of it, or null if it is long.
pub(super) fn detail(text: &str) -> Value {
    if text.len() <= MAX_DETAIL { text.into() } else { Value::Null }
}

/// The first hunks of a diff, as far as they fit.
fn hunks(diff: &TextDiff<'_, '_, str>) -> Vec<Value> {
    let (mut hunks, mut size) = (Vec::new(), 0);
    for group in diff.grouped_ops(3) {
        let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
        let mut lines = Vec::new();
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            size += change.value().len() + 4;
            if size > MAX_DETAIL {
                return hunks;
            }
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.push(format!("{sign}{}", change.value().trim_end_matches(['\r', '\n'])));
        }
        hunks.push(json!({
            "oldStart": first.old_range().start + 1,
            "oldLines": last.old_range().end - first.old_range().start,
            "newStart": first.new_range().start + 1,
            "newLines": last.new_range().end - first.new_range().start,
            "lines": lines,
        }));
    }
    hunks
}
