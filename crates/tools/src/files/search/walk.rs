//! Walks a tree on several threads, with a result that does not depend on their timing.

use std::{
    collections::{BTreeSet, BinaryHeap},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;

use crate::files::{disk, operation::FileContext, text::counted};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
/// Folders that hold no source of the project's own, even where no ignore file says so.
const GENERATED: [&str; 4] = ["node_modules", ".venv", "venv", "__pycache__"];
const LINKS_NAMED: usize = 5;

/// A walk that shows hidden files, follows no links, and stays out of version control's own folders.
pub(super) fn walker(root: &Path, wanted: impl Fn(&DirEntry) -> bool + Send + Sync + 'static) -> WalkBuilder {
    let mut builder = WalkBuilder::new(root);
    // The user's global ignore file would make results differ between machines.
    builder.hidden(false).git_global(false).current_dir(root);
    builder.filter_entry(move |entry| {
        !(is_folder(entry) && VERSION_CONTROL.iter().any(|name| entry.file_name() == *name)) && wanted(entry)
    });
    builder
}

/// A walk of the project's own files, which leaves out what is ignored or generated.
pub(in crate::files) fn project_walker(root: &Path) -> WalkBuilder {
    let mut builder = walker(root, |entry| !GENERATED.iter().any(|name| entry.file_name() == *name));
    builder.require_git(false);
    builder
}

pub(super) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// Whether the root of a search is a folder. It is an error for it to be neither that nor a regular file.
pub(super) fn root_is_folder(root: &Path, context: &FileContext) -> Result<bool, String> {
    let kind = fs::metadata(root).and_then(|metadata| match metadata.is_dir() {
        true => fs::read_dir(root).map(|_| true),
        false => disk::require_regular(&metadata).map(|()| false),
    });
    kind.map_err(|error| context.explain("search", root, &error))
}

/// What a walk found.
#[derive(Default)]
pub(super) struct WalkResult {
    /// The first files by path, each with its number of matches.
    pub(super) first: Vec<(PathBuf, u64)>,
    pub(super) files: usize,
    pub(super) matches: u64,
    pub(super) unreadable: usize,
    /// The first links by path that the walk did not follow.
    links: BTreeSet<PathBuf>,
    timed_out: bool,
}

impl WalkResult {
    /// What may explain that nothing was found: links that were not followed, and brackets in the `glob`.
    pub(super) fn hints(&self, glob: &str, context: &FileContext) -> String {
        let mut notes = String::new();
        if !self.links.is_empty() {
            let names: Vec<_> = self.links.iter().map(|link| context.display_path(link)).collect();
            notes += &format!("\n[Links are not followed unless path names one. These were met: {}]", names.join(", "));
        }
        let unescaped = glob.split_once('[').filter(|(before, _)| !before.ends_with('\\'));
        if let Some((class, _)) = unescaped.and_then(|(_, rest)| rest.split_once(']')) {
            notes +=
                &format!("\n[`[{class}]` was read as a class of characters. For that name, write `\\[{class}\\]`.]");
        }
        notes
    }

    /// What the model must know before it trusts the result to be complete.
    pub(super) fn caveats(&self) -> String {
        let mut notes = String::new();
        if self.timed_out {
            let seconds = TIME_LIMIT.as_secs();
            notes += &format!("\n[Stopped after {seconds} s, so this is incomplete. Search a smaller folder.]");
        }
        if self.unreadable > 0 {
            let paths = counted(self.unreadable, "path");
            notes += &format!("\n[Skipped {paths} that could not be read or had too long a line.]");
        }
        notes
    }
}

/// Runs a test, which returns a number of matches, on every file, and keeps the first `keep` matching paths. Each
/// thread makes its own test. `is_missed_link` says which links could have led to a match.
pub(super) fn find<T>(
    walker: &WalkBuilder,
    keep: usize,
    context: &FileContext,
    is_missed_link: fn(&DirEntry) -> bool,
    new_test: impl Fn() -> T,
) -> WalkResult
where
    T: FnMut(&DirEntry) -> std::io::Result<u64> + Send,
{
    let deadline = Instant::now() + TIME_LIMIT;
    let may_read = context.read_filter();
    // A max-heap, so the last path is evicted first. `OsString` compares much faster than `PathBuf`.
    let shared = Mutex::new((WalkResult::default(), BinaryHeap::<(OsString, u64)>::new()));
    walker.build_parallel().run(|| {
        let (mut test, may_read, shared) = (new_test(), may_read.as_deref(), &shared);
        Box::new(move |entry| {
            if context.cancel.is_cancelled() || Instant::now() > deadline {
                shared.lock().0.timed_out = true;
                return WalkState::Quit;
            }
            match entry {
                Ok(entry) if is_folder(&entry) => {}
                Ok(entry) => match test(&entry) {
                    Ok(0) if is_missed_link(&entry) && may_read.is_none_or(|may_read| may_read(entry.path())) => {
                        let links = &mut shared.lock().0.links;
                        links.insert(entry.into_path());
                        if links.len() > LINKS_NAMED {
                            links.pop_last();
                        }
                    }
                    Ok(0) => {}
                    // The filter may follow links, so only matching files go through it. Forbidden ones are not even
                    // counted.
                    _ if may_read.is_some_and(|may_read| !may_read(entry.path())) => {}
                    Ok(matches) => {
                        let (found, first) = &mut *shared.lock();
                        (found.files, found.matches) = (found.files + 1, found.matches + matches);
                        let file = (entry.into_path().into_os_string(), matches);
                        if first.len() < keep {
                            first.push(file);
                        } else if let Some(mut last) = first.peek_mut().filter(|last| file < **last) {
                            *last = file;
                        }
                    }
                    Err(_) => shared.lock().0.unreadable += 1,
                },
                Err(error) => shared.lock().0.unreadable += usize::from(error.is_io()),
            }
            WalkState::Continue
        })
    });
    let (found, first) = shared.into_inner();
    let first = first.into_sorted_vec().into_iter().map(|(path, matches)| (path.into(), matches)).collect();
    WalkResult { first, ..found }
}
