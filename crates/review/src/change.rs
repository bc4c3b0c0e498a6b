//! The files that differ between two trees.

use std::path::Path;

use agent_process::Launcher;
use serde::Serialize;

use crate::{
    Error, Target,
    exclusion::{self, Attributes},
    git::{Blob, Git, MAX_FILE_BYTES, items},
    hunk::Hunk,
    target::Range,
};

/// GitHub shows no more of a pull request.
const MAX_FILES: usize = 3000;
const MAX_DIFF_BYTES: usize = 32 << 20;
/// Whatever the user's settings say, the hunks must be those that a code host shows.
const DIFF_OPTIONS: [&str; 8] = [
    "--text",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--unified=3",
    "--inter-hunk-context=0",
    "--diff-algorithm=myers",
    "--indent-heuristic",
];
const SUBMODULE_MODE: &str = "160000";
const LINK_MODE: &str = "120000";

/// A change that is ready for review.
#[derive(Debug)]
pub struct Change {
    pub(crate) git: Git,
    pub(crate) range: Range,
    pub(crate) files: Vec<File>,
    pub(crate) left_out: Vec<Omission>,
    pub(crate) not_reviewed: Vec<Omission>,
}

/// A file that no model was shown, or whose review did not finish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Omission {
    /// The path from the top of the repository.
    pub path: String,
    /// Why.
    pub reason: String,
}

#[derive(Debug)]
pub(crate) struct File {
    pub path: String,
    /// Its path before the change.
    pub old_path: String,
    /// False if its name is not UTF-8, which JSON cannot carry, or if it was or becomes binary, so that hosts show no lines.
    pub takes_comments: bool,
    /// What the hunks do not show, such as "new file".
    pub notes: Vec<String>,
    pub hunks: Vec<Hunk>,
}

/// One record of `git diff-tree --raw`.
struct Entry<'a> {
    old: Option<Version<'a>>,
    new: Option<Version<'a>>,
    old_path: &'a [u8],
    path: &'a [u8],
}

#[derive(Clone, Copy)]
struct Version<'a> {
    mode: &'a str,
    id: &'a str,
}

enum Outcome {
    Shown(File),
    LeftOut(&'static str),
    NotReviewed(String),
}

impl Change {
    /// Reads the change in the repository that holds `folder`. Git runs no hook, filter or diff driver.
    pub async fn read(launcher: &Launcher, folder: impl AsRef<Path>, target: &Target) -> Result<Self, Error> {
        let git = Git::open(launcher, folder.as_ref()).await?;
        let range = target.resolve(&git).await?;
        let listing = ["diff-tree", "-r", "-z", "--raw", "--find-renames", "--ignore-submodules=none"];
        let listing = git.run(git.command().args(listing).args([&range.old, &range.new])).await?;
        let entries = Entry::parse(&listing).ok_or_else(|| Error::Git("printed a malformed list of files".into()))?;
        let paths = entries.iter().flat_map(|entry| [entry.old_path, entry.path]);
        let attributes = exclusion::attributes(&git, &range.old, paths).await?;

        let mut change = Self { git, range, files: Vec::new(), left_out: Vec::new(), not_reviewed: Vec::new() };
        let mut bytes = 0;
        for entry in &entries {
            let path = String::from_utf8_lossy(entry.path).into_owned();
            // A new name must not hide a file that would have been reviewed under its old one.
            let [attributes, new] =
                [entry.old_path, entry.path].map(|it| attributes.get(it).copied().unwrap_or_default());
            let was_left_out = attributes.exclude_name(&String::from_utf8_lossy(entry.old_path)).is_some();
            let outcome = match new.exclude_name(&path).filter(|_| was_left_out) {
                Some(reason) => Outcome::LeftOut(reason),
                None if change.files.len() >= MAX_FILES || bytes > MAX_DIFF_BYTES => Outcome::NotReviewed(format!(
                    "the change is over {MAX_FILES} files or {} MiB",
                    MAX_DIFF_BYTES >> 20
                )),
                None => entry.read(&change.git, attributes).await?,
            };
            match outcome {
                Outcome::Shown(file) => {
                    bytes +=
                        file.hunks.iter().flat_map(|hunk| &hunk.lines).map(|line| line.text.len() + 1).sum::<usize>();
                    change.files.push(file);
                }
                Outcome::LeftOut(reason) => change.left_out.push(Omission { path, reason: reason.into() }),
                Outcome::NotReviewed(reason) => change.not_reviewed.push(Omission { path, reason }),
            }
        }
        Ok(change)
    }

    /// Takes out the files for which `may_read` fails, under their old or new path. If the change also touches the
    /// project's settings, it may have added that rule to hide them, so they count as not reviewed.
    pub fn withhold(&mut self, may_read: impl Fn(&Path) -> bool) {
        let is_settings = |path: &str| path.split('/').any(|name| name == ".claude");
        let omitted = self.left_out.iter().chain(&self.not_reviewed).map(|file| &file.path);
        let changes_rules = self.files.iter().map(|file| &file.path).chain(omitted).any(|path| is_settings(path));
        let (omissions, reason) = if changes_rules {
            (&mut self.not_reviewed, "a permission rule hides it, and the change touches .claude")
        } else {
            (&mut self.left_out, "a permission rule hides it")
        };
        let is_hidden =
            |file: &mut File| [&file.path, &file.old_path].iter().any(|it| !may_read(&self.git.top.join(it)));
        omissions.extend(
            self.files.extract_if(.., is_hidden).map(|file| Omission { path: file.path, reason: reason.into() }),
        );
    }

    /// The top of the repository, from which all paths start.
    pub fn top(&self) -> &Path {
        &self.git.top
    }

    /// Whether there is nothing to show to a model.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn file(&self, path: &str) -> Option<&File> {
        self.files.iter().find(|file| file.path == path)
    }

    /// The new content of any file, changed or not. A model may name one that does not exist.
    pub(crate) async fn content(&self, path: &str) -> Option<String> {
        let blob = self.git.blob(format!("{}:{path}", self.range.new)).await.ok()?;
        Some(String::from_utf8_lossy(&blob.bytes).into_owned())
    }
}

impl<'a> Entry<'a> {
    fn parse(listing: &'a [u8]) -> Option<Vec<Self>> {
        let (mut items, mut entries) = (items(listing), Vec::new());
        while let Some(header) = items.next() {
            let fields: Vec<_> = str::from_utf8(header).ok()?.strip_prefix(':')?.split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, status] = fields[..] else { return None };
            let version = |mode, id| (mode != "000000").then_some(Version { mode, id });
            let old_path = items.next()?;
            let path = if status.starts_with('R') { items.next()? } else { old_path };
            entries.push(Self { old: version(old_mode, old_id), new: version(new_mode, new_id), old_path, path });
        }
        Some(entries)
    }

    async fn read(&self, git: &Git, attributes: Attributes) -> Result<Outcome, Error> {
        if self.new.or(self.old).is_some_and(|version| version.mode == SUBMODULE_MODE) {
            return Ok(Outcome::LeftOut("submodule"));
        }
        let versions: Vec<_> = self.old.into_iter().chain(self.new).filter(|it| it.mode != SUBMODULE_MODE).collect();
        let mut blobs = Vec::new();
        for version in &versions {
            blobs.push(git.blob(version.id).await?);
        }
        let contents: Vec<_> = blobs.iter().map(|blob| &blob.bytes[..]).collect();
        if let Some(reason) = attributes.exclude_content(&contents) {
            return Ok(Outcome::LeftOut(reason));
        }
        if blobs.iter().any(|blob| blob.is_cut) {
            return Ok(Outcome::NotReviewed(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let hunks = match versions[..] {
            [old, new] => {
                let diff = git.command().args(["-c", "diff.suppressBlankEmpty=false", "diff"]).args(DIFF_OPTIONS);
                Hunk::parse(&String::from_utf8_lossy(&git.run(diff.args([old.id, new.id])).await?))
            }
            _ => {
                let sign = if self.new.is_some() { '+' } else { '-' };
                vec![Hunk::of_whole_file(sign, &String::from_utf8_lossy(contents[0]))]
            }
        };
        Ok(Outcome::Shown(File {
            path: String::from_utf8_lossy(self.path).into_owned(),
            old_path: String::from_utf8_lossy(self.old_path).into_owned(),
            takes_comments: str::from_utf8(self.path).is_ok() && !contents.iter().any(|it| exclusion::is_binary(it)),
            notes: self.notes(&blobs),
            hunks,
        }))
    }

    fn notes(&self, blobs: &[Blob]) -> Vec<String> {
        let mut notes = Vec::new();
        match (self.old, self.new) {
            (None, _) => notes.push("new file".to_owned()),
            (_, None) => notes.push("deleted".to_owned()),
            (Some(old), Some(new)) if old.mode != new.mode => notes.push(format!("mode {} to {}", old.mode, new.mode)),
            _ => {}
        }
        if self.old_path != self.path {
            notes.push(format!("renamed from {:?}", String::from_utf8_lossy(self.old_path)));
        }
        if self.new.is_some_and(|new| new.mode == LINK_MODE) {
            notes.push("symbolic link".to_owned());
        }
        let line_ends = |blob: &Blob| if blob.bytes.windows(2).any(|pair| pair == b"\r\n") { "CRLF" } else { "LF" };
        if let [old, new] = blobs
            && line_ends(old) != line_ends(new)
        {
            notes.push(format!("line ends {} to {}", line_ends(old), line_ends(new)));
        }
        notes
    }
}
