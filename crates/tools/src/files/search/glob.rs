use std::{
    cmp::Reverse,
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use agent_core::{Access, ToolOutput, tool::names};
use globset::GlobBuilder;
use ignore::{DirEntry, WalkBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    listing::Listing,
    walk::{self, WalkResult},
};
use crate::{
    files::{
        operation::{FileContext, FileOperation},
        text::counted,
    },
    path::absolute,
};

/// Up to this many matches are all shown.
const MAX_WHOLE: usize = 500;
/// How many are shown of a larger result, which calls for a narrower pattern anyway.
const SAMPLE: usize = 100;
/// How many ignored files are shown after others.
const IGNORED_SAMPLE: usize = 10;
/// Looking up the times of more files than this would take longer than the walk.
const MAX_SORTED_BY_TIME: usize = 10_000;

#[derive(Deserialize, JsonSchema)]
pub(in crate::files) struct Glob {
    pattern: String,
    /// Default: the working folder
    path: Option<String>,
}

impl FileOperation for Glob {
    const NAME: &str = names::GLOB;
    const DESCRIPTION: &str = "Finds files by name, newest first and git-ignored ones last. A pattern \
        without a slash (*.rs) matches at any depth; one with a slash (src/**/*.{ts,tsx}, ./*) starts at path.";
    const PATH_ARGUMENT: &str = "path";

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        Ok(Access::Read(self.split(cwd)?.0))
    }

    fn run(self, context: &FileContext) -> Result<ToolOutput, String> {
        let (root, pattern) = self.split(context.cwd())?;
        let glob = GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build();
        let glob = glob.map_err(|error| format!("Invalid pattern: {}.", error.kind()))?;
        let glob = globset::GlobSet::new([glob]).map_err(|error| format!("Invalid pattern: {}.", error.kind()))?;
        if !walk::root_is_folder(&root, context)? {
            return Err(format!("{} is a file. Glob searches a folder.", root.display()));
        }
        let depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
        let is_match = |entry: &DirEntry| below(&root, entry.path()).is_some_and(|path| glob.is_match(path));
        let find = |walker: &mut WalkBuilder| {
            let leads_to_folder = |entry: &DirEntry| entry.path_is_symlink() && entry.path().is_dir();
            walk::find(walker.max_depth(depth), MAX_SORTED_BY_TIME, context, leads_to_folder, || {
                |entry: &DirEntry| Ok(u64::from(is_match(entry)))
            })
        };
        let found = find(walk::walker(&root, |_| true).standard_filters(false));
        let own = if found.files > 0 { find(&mut walk::project_walker(&root)) } else { WalkResult::default() };

        let mut listing = Listing::new(0, MAX_WHOLE);
        let mut notes =
            list(own.first.iter().map(|(path, _)| path), own.files, "file", &mut listing, MAX_WHOLE, context);
        let ignored = found.files.saturating_sub(own.files);
        if notes.is_empty() && ignored > 0 {
            let shown: HashSet<_> = own.first.iter().map(|(path, _)| path).collect();
            let rest = found.first.iter().map(|(path, _)| path).filter(|path| !shown.contains(path));
            let room = if own.files > 0 { IGNORED_SAMPLE } else { MAX_WHOLE };
            notes = list(rest, ignored, "ignored file", &mut listing, room, context);
        } else if ignored > 0 {
            notes += &format!("\n[Left out: {}.]", counted(ignored, "ignored file"));
        }
        let text = match found.files {
            0 => format!("No files found in {}.{}", root.display(), found.hints(&self.pattern, context)),
            _ => listing.lines.join("\n") + &notes,
        };
        let mut output = ToolOutput::text(text + &found.caveats());
        output.details = json!({"filenames": listing.lines, "numFiles": found.files, "truncated": !notes.is_empty()});
        Ok(output)
    }
}

impl Glob {
    /// The folder to search, and the pattern for paths inside it. The pattern's leading folders count
    /// as part of the path, so that permission is asked for what is really searched.
    fn split(&self, cwd: &Path) -> Result<(PathBuf, String), String> {
        let base = absolute(cwd, self.path.as_deref().filter(|path| !path.is_empty()).unwrap_or("."))?;
        let pattern = self.pattern.as_str();
        if pattern.is_empty() {
            return Err("The pattern is empty. Use * for all files.".to_owned());
        }
        if !pattern.contains('/') {
            return Ok((base, format!("**/{pattern}")));
        }
        let literal = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
        let Some(slash) = pattern[..literal].rfind('/') else { return Ok((base, pattern.to_owned())) };
        let (folders, rest) = pattern.split_at(slash + 1);
        Ok((absolute(&base, folders)?, if rest.is_empty() { "**" } else { rest }.to_owned()))
    }
}

/// Lists some of `total` files, all if they are `room` at most. Returns a note if any are left out.
fn list<'a>(
    paths: impl Iterator<Item = &'a PathBuf>,
    total: usize,
    noun: &str,
    listing: &mut Listing,
    room: usize,
    context: &FileContext,
) -> String {
    let (mut paths, is_by_time) = (paths.collect::<Vec<_>>(), total <= MAX_SORTED_BY_TIME);
    if is_by_time {
        paths.sort_by_cached_key(|path| Reverse(fs::symlink_metadata(path).and_then(|file| file.modified()).ok()));
    }
    paths.truncate(if total <= room { room } else { room.min(SAMPLE) });
    let shown = paths.iter().take_while(|path| listing.push(|| context.display_path(path))).count();
    if shown == total {
        return String::new();
    }
    let which = if is_by_time { "newest" } else { "first" };
    format!("\n[The {which} {shown} of {}. Narrow the pattern or the path.]", counted(total, noun))
}

/// The rest of a path that a walk from `root` gave. `Path::strip_prefix` parses both, for a tenth of a walk's time.
fn below<'a>(root: &Path, path: &'a Path) -> Option<&'a OsStr> {
    let rest = path.as_os_str().as_bytes().strip_prefix(root.as_os_str().as_bytes())?;
    Some(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
}
