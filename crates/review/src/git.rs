//! Runs git with an index and an object folder of its own, so that it writes nothing to the repository.

use std::{
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use agent_process::{Command, Launcher, Output};
use tempfile::TempDir;

use crate::Error;

/// Room for the names of half a million files.
const MAX_OUTPUT: usize = 64 << 20;
/// The largest file whose content is read.
pub(crate) const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub(crate) struct Git {
    launcher: Launcher,
    pub top: PathBuf,
    /// The repository's own index.
    pub index: PathBuf,
    pub scratch: TempDir,
}

/// A file's content, or its two ends if it is over the limit.
#[derive(Default)]
pub(crate) struct Blob {
    pub bytes: Vec<u8>,
    pub is_cut: bool,
}

impl Git {
    pub(crate) async fn open(launcher: &Launcher, folder: &Path) -> Result<Self, Error> {
        let path = async |what: &[&str]| {
            let command = agent_process::git::command(folder).args(["rev-parse", "--path-format=absolute"]).args(what);
            let mut printed = stdout(launcher.run(command).await?)?;
            printed.pop();
            Ok::<_, Error>(PathBuf::from(OsString::from_vec(printed)))
        };
        let top = path(&["--show-toplevel"]).await?;
        let (index, objects) = (path(&["--git-path", "index"]).await?, path(&["--git-path", "objects"]).await?);
        let scratch = tempfile::Builder::new().prefix("agent-review-").tempdir()?;
        fs::create_dir_all(scratch.path().join("objects/info"))?;
        fs::write(scratch.path().join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        Ok(Self { launcher: launcher.clone(), top, index, scratch })
    }

    /// The index that commands use.
    pub(crate) fn own_index(&self) -> PathBuf {
        self.scratch.path().join("index")
    }

    pub(crate) fn command(&self) -> Command {
        agent_process::git::command(&self.top)
            .args(["-c", "core.splitIndex=false", "-c", "core.safecrlf=false"])
            .env("GIT_INDEX_FILE", self.own_index())
            .env("GIT_OBJECT_DIRECTORY", self.scratch.path().join("objects"))
            .output_limit(MAX_OUTPUT)
    }

    pub(crate) async fn run(&self, command: Command) -> Result<Vec<u8>, Error> {
        stdout(self.launcher.run(command).await?)
    }

    /// What a command prints, as trimmed text.
    pub(crate) async fn text(&self, command: Command) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.run(command).await?).trim().to_owned())
    }

    /// The same, for a command that says "there is none" with exit code 1.
    pub(crate) async fn find(&self, arguments: &[&str]) -> Result<Option<String>, Error> {
        let output = self.launcher.run(self.command().args(arguments)).await?;
        if output.exit.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&stdout(output)?).trim().to_owned()))
    }

    pub(crate) async fn blob(&self, name: impl AsRef<OsStr>) -> Result<Blob, Error> {
        let command = self.command().args(["cat-file", "blob"]).arg(name.as_ref()).output_limit(MAX_FILE_BYTES);
        let output = succeeded(self.launcher.run(command).await?)?;
        Ok(Blob { bytes: output.stdout.bytes(), is_cut: output.stdout.omitted() > 0 })
    }
}

fn succeeded(output: Output) -> Result<Output, Error> {
    match output.exit.success() {
        true => Ok(output),
        false => Err(Error::Git(format!("{}: {:.2000}", output.exit, output.stderr.text().trim()))),
    }
}

fn stdout(output: Output) -> Result<Vec<u8>, Error> {
    let output = succeeded(output)?;
    match output.stdout.omitted() {
        0 => Ok(output.stdout.bytes()),
        _ => Err(Error::Git(format!("printed more than {} MiB", MAX_OUTPUT >> 20))),
    }
}

/// The items of a list that `-z` asked for.
pub(crate) fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split_inclusive(|byte| *byte == 0).map(|item| item.strip_suffix(&[0]).unwrap_or(item))
}
