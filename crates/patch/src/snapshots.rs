use std::{
    ffi::{OsStr, OsString},
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use agent_core::off_thread;
use agent_process::{Command, Launcher};

use crate::{Error, error::on_file, git, repository::Repository};

/// Snapshots of the repository that holds a folder, or of the folder itself if none does. Each is a git tree's id.
#[derive(Debug)]
pub struct Snapshots {
    launcher: Launcher,
    top: PathBuf,
    private: PathBuf,
    settings: Vec<String>,
    /// Pathspecs that leave out what is no part of the work.
    left_out: Vec<OsString>,
}

impl Snapshots {
    /// Keeps its own files in the folder `private`, and finds earlier snapshots there. The paths must be absolute.
    pub async fn open(folder: &Path, private: &Path, left_out: &[PathBuf], launcher: Launcher) -> Result<Self, Error> {
        let repository = Repository::holding(folder, &launcher).await?;
        let top = repository.as_ref().map_or(folder, |repository| &repository.top).to_owned();
        let named: Vec<_> = left_out.iter().cloned().chain([private.to_owned()]).collect();
        let left_out: Vec<_> = off_thread(move || named.into_iter().flat_map(spellings).collect()).await;
        let inside = left_out.iter().filter_map(|path| path.strip_prefix(&top).ok());
        let left_out = inside
            .filter(|path| *path != "")
            .map(|path| [OsStr::new(":(exclude,literal)"), path.as_os_str()].join(OsStr::new("")))
            .collect();
        let settings = repository.as_ref().map(|repository| repository.settings.clone()).unwrap_or_default();
        let snapshots = Self { launcher, top, private: private.to_owned(), settings, left_out };

        // A run that was killed may have left its lock.
        on_file(private, |private| {
            ["index", "index.lock"].iter().for_each(|name| drop(fs::remove_file(private.join(name))));
            Ok(())
        })
        .await?;
        let format = repository.iter().flat_map(|repository| [Path::new("--object-format"), &repository.object_format]);
        let init = snapshots.unconfigured().args(["init", "--quiet", "--bare", "--template="]).args(format);
        snapshots.run(init.arg(private)).await?;
        if let Some(repository) = repository {
            on_file(private, move |private| repository.lend_to(private)).await?;
        }
        Ok(snapshots)
    }

    /// A snapshot of how things stand now.
    pub async fn take(&self) -> Result<String, Error> {
        // `git add` would run git inside each submodule, under that one's configuration.
        let list = self.command().args(["ls-files", "-z", "--modified", "--others", "--exclude-standard", "--"]);
        let listed = self.run(list.args(&self.left_out)).await?;
        let mut names: Vec<_> = listed.split_inclusive(|byte| *byte == 0).collect();
        // A file that became a folder must go before the files in that folder come.
        names.sort_unstable();
        if !names.is_empty() {
            let update = self.command().args(["update-index", "-z", "--add", "--remove", "--replace", "--stdin"]);
            self.run(update.stdin(names.concat())).await?;
        }
        let tree = self.run(self.command().args(["write-tree", "--missing-ok"])).await?;
        Ok(String::from_utf8_lossy(&tree).trim().to_owned())
    }

    /// Whether this snapshot is still to be had. One of a clean checkout is, wherever its commit is.
    pub async fn has(&self, snapshot: &str) -> bool {
        let is_id = snapshot.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id && self.run(self.command().args(["cat-file", "-e", snapshot])).await.is_ok()
    }

    /// The files that differ between two snapshots.
    pub async fn files(&self, from: &str, to: &str) -> Result<Vec<PathBuf>, Error> {
        let names = self.run(self.diff(["-z", "--name-only"], from, to)).await?;
        Ok(git::paths(&names, 0).map(|name| self.top.join(name)).collect())
    }

    /// The difference for people to read: binary files by name only, and no more than `max_bytes` of whole lines.
    pub async fn text(&self, from: &str, to: &str, max_bytes: usize) -> Result<String, Error> {
        let command = self.diff(["--patch", "--find-renames"], from, to).output_limit(2 * max_bytes);
        let output = self.launcher.run(command).await?;
        if !output.exit.success() {
            return Err(Error::Git(format!("{}: {}", output.exit, output.stderr.text().trim())));
        }
        let mut bytes = output.stdout.bytes();
        if bytes.len() > max_bytes {
            bytes.truncate(bytes[..max_bytes].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            bytes.extend(b"[The rest is too long to show.]\n");
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Replaces `file` with the whole difference, of 128 MiB at most, for `git apply` at the top of the repository.
    /// No link may lead to the file's folder, and a link in the file's place is replaced, not followed.
    pub async fn write_patch(&self, from: &str, to: &str, file: &Path) -> Result<(), Error> {
        let patch = self.run(self.diff(["--patch", "--binary"], from, to)).await?;
        on_file(file, move |file| {
            let folder = file.parent().unwrap_or(file);
            if folder.canonicalize()? != folder {
                return Err(io::Error::other("a link leads to its folder"));
            }
            let mut copy =
                tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
            copy.write_all(&patch)?;
            Ok(copy.persist(file).map(drop)?)
        })
        .await
    }

    fn diff(&self, options: [&str; 2], from: &str, to: &str) -> Command {
        let command = self.command().args(["diff-tree", "-r", "--ignore-submodules"]).args(options);
        command.args(["--end-of-options", from, to, "--"]).args(&self.left_out)
    }

    /// With no configuration, a checkout's attributes can name no filter or driver that exists.
    fn unconfigured(&self) -> Command {
        git::command(&self.top)
            .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
            .env_remove("GIT_CONFIG_COUNT")
            .env_remove("GIT_CONFIG_PARAMETERS")
            // Git before 2.32 has no other way to leave out the user's file.
            .env("HOME", &self.private)
            .env_remove("XDG_CONFIG_HOME")
    }

    fn command(&self) -> Command {
        let folder = |name| self.launcher.variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let config = folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config")));
        let user_ignores = config.map(|config| config.join("git/ignore"));
        let default = user_ignores.map(|file| format!("core.excludesfile={}", file.display()));
        let fixed = ["core.safecrlf=false", "core.quotepath=false"].map(str::to_owned);
        let settings = default.into_iter().chain(self.settings.iter().cloned()).chain(fixed);
        let command = self.unconfigured().env("GIT_DIR", &self.private).env("GIT_WORK_TREE", &self.top);
        command.args(settings.flat_map(|setting| ["-c".to_owned(), setting]))
    }

    async fn run(&self, command: Command) -> Result<Vec<u8>, Error> {
        git::run(&self.launcher, command).await
    }
}

/// The path, and where its links lead: git knows a file only by its real name. Its end need not exist yet.
fn spellings(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    let real = path.ancestors().find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)));
    let real = real.map(|real| real.components().collect()).filter(|real| *real != path);
    real.into_iter().chain([path])
}
