use std::{
    cmp::Reverse,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use agent_core::{Access, ToolOutput, tool::names};
use globset::GlobBuilder;
use ignore::DirEntry;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{listing::Listing, walk};
use crate::{
    files::operation::{FileContext, FileOperation},
    path::absolute,
};

/// Up to this many matches are all shown.
const MAX_WHOLE: usize = 500;
/// How many are shown of a larger result, which calls for a narrower pattern anyway.
const SAMPLE: usize = 100;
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
    const DESCRIPTION: &str = "Finds files by name, newest first, hidden and git-ignored ones too. A pattern \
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
        let mut walker = walk::walker(&root, |_| true);
        walker.standard_filters(false).max_depth((!pattern.contains("**")).then(|| pattern.split('/').count()));
        let is_match = |entry: &DirEntry| below(&root, entry.path()).is_some_and(|path| glob.is_match(path));
        let mut found =
            walk::find(&walker, MAX_SORTED_BY_TIME, context, || |entry: &DirEntry| Ok(u64::from(is_match(entry))));

        let is_by_time = found.files <= MAX_SORTED_BY_TIME;
        if is_by_time {
            found
                .first
                .sort_by_cached_key(|(path, _)| Reverse(fs::symlink_metadata(path).and_then(|m| m.modified()).ok()));
        }
        let mut listing = Listing::new(0, if found.files <= MAX_WHOLE { MAX_WHOLE } else { SAMPLE });
        found.first.iter().all(|(path, _)| listing.push(|| context.display_path(path)));
        let mut text = if found.files == 0 { "No files found.".to_owned() } else { listing.lines.join("\n") };
        if listing.overflowed {
            let (which, shown) = (if is_by_time { "newest" } else { "first" }, listing.lines.len());
            text += &format!("\n[The {which} {shown} of {} files. Narrow the pattern or the path.]", found.files);
        }
        let mut output = ToolOutput::text(text + &found.caveats());
        output.details = json!({"filenames": listing.lines, "numFiles": found.files, "truncated": listing.overflowed});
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

/// The rest of a path that a walk from `root` gave. `Path::strip_prefix` parses both, for a tenth of a walk's time.
fn below<'a>(root: &Path, path: &'a Path) -> Option<&'a OsStr> {
    let rest = path.as_os_str().as_bytes().strip_prefix(root.as_os_str().as_bytes())?;
    Some(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
}
