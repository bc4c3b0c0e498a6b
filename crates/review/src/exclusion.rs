//! Which files are not worth a review: lock files, generated files and binary files.

use std::{collections::HashMap, fs};

use crate::{
    Error,
    git::{Git, items},
};

const LOCK_FILE: &str = "lock file";
const GENERATED: &str = "generated";
const BINARY: &str = "binary";

const LOCK_NAMES: [&str; 6] =
    ["go.sum", "go.work.sum", "npm-shrinkwrap.json", "package-lock.json", "Package.resolved", "pnpm-lock.yaml"];
const LOCK_ENDINGS: [&str; 5] = [".lock", ".lockb", ".lockfile", ".lock.hcl", ".lock.json"];
const GENERATED_ENDINGS: [&str; 9] =
    [".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", ".pb.cc", ".pb.h", "_pb2.py", "_pb2_grpc.py"];
/// How far git looks for a zero byte.
const BINARY_PROBE_BYTES: usize = 8000;
const HEADER_LINES: usize = 5;

/// What `.gitattributes` says of a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes {
    is_generated: Option<bool>,
    has_no_diff: bool,
}

/// The attributes of these paths in the old tree. The new tree's would let a change hide itself from its review.
pub(crate) async fn attributes<'a>(
    git: &Git,
    old_tree: &str,
    paths: impl Iterator<Item = &'a [u8]>,
) -> Result<HashMap<Vec<u8>, Attributes>, Error> {
    // A new index, since replacing the entries of one may compare them with the working tree, through filters.
    fs::remove_file(git.own_index()).or_else(|error| if git.own_index().exists() { Err(error) } else { Ok(()) })?;
    git.run(git.command().args(["read-tree", "--no-recurse-submodules", old_tree])).await?;
    let list: Vec<u8> = paths.flat_map(|path| path.iter().copied().chain([0])).collect();
    let check = git.command().args(["check-attr", "--cached", "-z", "--stdin", "linguist-generated", "diff"]);
    let printed = git.run(check.stdin(list)).await?;

    let mut found = HashMap::<_, Attributes>::new();
    for [path, name, value] in items(&printed).collect::<Vec<_>>().as_chunks().0 {
        let attributes = found.entry(path.to_vec()).or_default();
        match (*name, *value) {
            // `git lfs track` writes `diff=lfs`. With filters off, such a file's pointer would be compared with its content.
            (b"diff", value) => attributes.has_no_diff = value == b"unset" || value == b"lfs",
            (_, b"set" | b"true") => attributes.is_generated = Some(true),
            (_, b"unset" | b"false") => attributes.is_generated = Some(false),
            _ => {}
        }
    }
    Ok(found)
}

impl Attributes {
    /// Why a file of this name is left out.
    pub(crate) fn exclude_name(self, path: &str) -> Option<&'static str> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        match self.is_generated {
            Some(false) => None,
            _ if LOCK_NAMES.contains(&name) || ends_in(&LOCK_ENDINGS) => Some(LOCK_FILE),
            Some(true) => Some(GENERATED),
            None if self.has_no_diff => Some(BINARY),
            None => ends_in(&GENERATED_ENDINGS).then_some(GENERATED),
        }
    }

    /// Why a file with these versions is left out. A header that the change itself adds does not count.
    pub(crate) fn exclude_content(self, versions: &[&[u8]]) -> Option<&'static str> {
        if versions.iter().all(|bytes| bytes.is_empty()) {
            Some("empty")
        } else if versions.iter().all(|bytes| is_binary(bytes)) {
            Some(BINARY)
        } else {
            (self.is_generated.is_none() && versions.iter().all(|bytes| has_generated_header(bytes)))
                .then_some(GENERATED)
        }
    }
}

pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(BINARY_PROBE_BYTES).any(|byte| *byte == 0)
}

fn has_generated_header(bytes: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(BINARY_PROBE_BYTES)]).to_lowercase();
    let mut header = start.lines().take(HEADER_LINES);
    header.any(|line| line.contains("@generated") || (line.contains("generated") && line.contains("do not edit")))
}
