//! Runs git. Apart from two commands that only read names and settings, it runs in a temporary repository that borrows
//! the real one's objects. So it writes nothing there, and starts no program that the checkout's configuration names.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
    time::Duration,
};

use agent_core::CancellationToken;
use agent_process::{Command, Launcher, Output};
use tempfile::TempDir;
use tokio::runtime::Handle;

use crate::{
    Error,
    repo_path::RepoPath,
    repository::Repository,
    settings::Settings,
    version::{ObjectFormat, ObjectId},
};

const TIMEOUT: Duration = Duration::from_secs(300);
/// The cap on git's output, and so on a patch. It has room for the names of a million files.
pub(crate) const MAX_OUTPUT: usize = 128 << 20;

/// How git is started, and where its temporary files go.
#[derive(Clone, Debug)]
pub(crate) struct GitRunner {
    pub launcher: Launcher,
    pub temp: PathBuf,
}

/// Runs git for one working tree. All methods block, and must be called off the async runtime's threads.
#[derive(Debug)]
pub(crate) struct Git {
    pub runner: GitRunner,
    /// The runner for commands that may start a filter.
    pub filter_runner: GitRunner,
    pub cancel: CancellationToken,
    pub top: PathBuf,
    pub format: ObjectFormat,
    pub settings: Settings,
    /// The folders whose objects are borrowed.
    pub objects: Vec<PathBuf>,
}

pub(crate) fn command(folder: &Path) -> Command {
    agent_process::git::command(folder).timeout(TIMEOUT).output_limit(MAX_OUTPUT).env("GIT_FLUSH", "0")
}

impl GitRunner {
    pub(crate) fn output(&self, command: Command) -> Result<Output, Error> {
        Ok(Handle::current().block_on(self.launcher.run(command))?)
    }
}

/// All that a command printed, if it exited with one of these codes.
pub(crate) fn stdout(output: &Output, codes: &[i32]) -> Result<Vec<u8>, Error> {
    if !output.exit.code().is_some_and(|code| codes.contains(&code)) {
        return Err(Error::Git(format!("{}: {:.2000}", output.exit, output.stderr.text().trim())));
    }
    if output.stdout.omitted() > 0 {
        return Err(Error::Git(format!("printed more than {} MiB", MAX_OUTPUT >> 20)));
    }
    Ok(output.stdout.bytes())
}

/// The items of a list in which each ends with this byte.
pub(crate) fn items(list: &[u8], end: u8) -> impl Iterator<Item = &[u8]> {
    list.split_inclusive(move |byte| *byte == end).map(move |item| item.strip_suffix(&[end]).unwrap_or(item))
}

fn lines<'a>(ids: impl IntoIterator<Item = &'a ObjectId>) -> String {
    ids.into_iter().map(|id| format!("{id}\n")).collect()
}

impl Git {
    pub(crate) fn scratch(&self) -> Result<TempRepo<'_>, Error> {
        TempRepo::new(self, self.format, false)
    }

    /// A temporary repository in which the allowed filters are defined.
    pub(crate) fn scratch_with_filters(&self) -> Result<TempRepo<'_>, Error> {
        TempRepo::new(self, self.format, !self.settings.filters.is_empty())
    }

    /// A temporary repository that reads this one's index and list of ignored files.
    pub(crate) fn view_of(&self, repository: &Repository) -> Result<TempRepo<'_>, Error> {
        let scratch = TempRepo::new(self, repository.format, false)?;
        let link = |from: PathBuf, to: &OsStr| symlink(&from, scratch.own().join(to)).map_err(Error::at(from));
        scratch.exclude(Some(repository.common.join("info/exclude")))?;
        for name in fs::read_dir(&repository.own).into_iter().flatten().flatten().map(|entry| entry.file_name()) {
            if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
                link(repository.own.join(&name), &name)?;
            }
        }
        Ok(scratch)
    }

    /// The content of those of these blobs that git has.
    pub(crate) fn blobs(&self, ids: &[&ObjectId]) -> Result<HashMap<ObjectId, Vec<u8>>, Error> {
        let mut blobs = HashMap::new();
        if ids.is_empty() || self.objects.is_empty() {
            return Ok(blobs);
        }
        let scratch = self.scratch()?;
        let stdout = scratch.run(scratch.command().args(["cat-file", "--batch"]).stdin(lines(ids.iter().copied())))?;
        let mut rest = &stdout[..];
        while let Some(header) = items(rest, b'\n').next() {
            rest = rest.get(header.len() + 1..).unwrap_or_default();
            let Some((id, (content, after))) =
                parse_header(header).and_then(|(id, size)| Some((id, rest.split_at_checked(size as usize)?)))
            else {
                continue;
            };
            blobs.insert(id, content.to_vec());
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(blobs)
    }

    /// The ids that `git add` would give these files of the real tree.
    pub(crate) fn cleaned_ids(&self, names: &[&RepoPath]) -> Result<Vec<ObjectId>, Error> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        self.scratch_with_filters()?.hash(&self.top, &[], names.iter().copied())
    }
}

/// Reads a header of `git cat-file`.
fn parse_header(header: &[u8]) -> Option<(ObjectId, u64)> {
    let mut words = items(header, b' ');
    Some((ObjectId::parse(words.next()?)?, str::from_utf8(words.nth(1)?).ok()?.parse().ok()?))
}

/// A temporary repository. It lives for one step only, so that a kill leaves next to nothing behind.
pub(crate) struct TempRepo<'a> {
    git: &'a Git,
    folder: TempDir,
    has_filters: bool,
}

impl<'a> TempRepo<'a> {
    /// Ignores what this file lists, and Python's bytecode. Running the tests writes that among protected files, where
    /// `agent verify` must refuse it, since it could stand in for their source.
    pub(crate) fn exclude(&self, listed_in: Option<PathBuf>) -> Result<(), Error> {
        let listed = listed_in.filter(|file| file.is_file()).and_then(|file| fs::read(file).ok()).unwrap_or_default();
        let file = self.own().join("info/exclude");
        fs::write(&file, [&listed[..], b"\n__pycache__/\n"].concat()).map_err(Error::at(file))
    }

    fn new(git: &'a Git, format: ObjectFormat, has_filters: bool) -> Result<Self, Error> {
        let temp = if has_filters { &git.filter_runner.temp } else { &git.runner.temp };
        let make = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("agent-patch-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            fs::create_dir_all(temp)?;
            let scratch = Self { git, folder: builder.tempdir_in(temp)?, has_filters };
            let own = scratch.own();
            for folder in ["objects", "objects/info", "refs", "info"] {
                fs::create_dir(own.join(folder))?;
            }
            let write = |name: &str, content: &[u8]| {
                std::io::Write::write_all(&mut fs::File::create_new(own.join(name))?, content)
            };
            write("HEAD", b"ref: refs/heads/none\n")?;
            let borrowed =
                git.objects.iter().map(|folder| RepoPath::new(folder.as_os_str().as_bytes()).quoted("") + "\n");
            write("objects/info/alternates", borrowed.collect::<String>().as_bytes())?;
            if format == ObjectFormat::Sha256 {
                write("config", b"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n")?;
            }
            if !git.settings.attributes.is_empty() {
                write("info/attributes", &git.settings.attributes)?;
            }
            Ok(scratch)
        };
        make().map_err(Error::at(temp))
    }

    pub(crate) fn own(&self) -> &Path {
        self.folder.path()
    }

    /// A command that needs no working tree.
    pub(crate) fn command(&self) -> Command {
        self.command_in(&self.own().join("refs"))
    }

    /// A command for this working tree. It reads no configuration file, so a checkout's attributes can name no filter
    /// or driver.
    pub(crate) fn command_in(&self, tree: &Path) -> Command {
        let mut command = command(tree)
            .cancel_on(self.git.cancel.clone())
            .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
            .env_remove("GIT_CONFIG_COUNT")
            .env_remove("GIT_CONFIG_PARAMETERS")
            // Git before 2.32 has no other way to leave out the user's file.
            .env("HOME", self.own())
            .env_remove("XDG_CONFIG_HOME")
            .envs([("GIT_DIR", self.own()), ("GIT_WORK_TREE", tree)])
            .args(self.git.settings.arguments());
        if self.has_filters {
            command = self.git.settings.with_filters(command, self.git, self.own());
        }
        command
    }

    pub(crate) fn output(&self, command: Command) -> Result<Output, Error> {
        if self.has_filters { &self.git.filter_runner } else { &self.git.runner }.output(command)
    }

    pub(crate) fn run(&self, command: Command) -> Result<Vec<u8>, Error> {
        stdout(&self.output(command)?, &[0])
    }

    /// The ids of these files of a tree, by `git hash-object` with these options.
    pub(crate) fn hash<'n>(
        &self,
        tree: &Path,
        options: &[&str],
        names: impl IntoIterator<Item = &'n RepoPath>,
    ) -> Result<Vec<ObjectId>, Error> {
        let list: String = names.into_iter().map(|name| name.quoted("") + "\n").collect();
        if list.is_empty() {
            return Ok(Vec::new());
        }
        let command = self.command_in(tree).args(["hash-object", "--stdin-paths"]).args(options).stdin(list);
        Ok(items(&self.run(command)?, b'\n').filter_map(ObjectId::parse).collect())
    }

    /// The sizes of those of these objects that git has.
    pub(crate) fn sizes(&self, ids: &[&ObjectId]) -> Result<HashMap<ObjectId, u64>, Error> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let command = self.command().args(["cat-file", "--batch-check"]).stdin(lines(ids.iter().copied()));
        Ok(items(&self.run(command)?, b'\n').filter_map(parse_header).collect())
    }
}
