//! What the private repository borrows from the real one.

use std::{
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use agent_process::Launcher;

use crate::{Error, error::on_file, git};

/// The settings that decide what counts as a change. None of them names a program.
const BORROWED_SETTINGS: &str = r"^core\.(autocrlf|eol|excludesfile|filemode|ignorecase|precomposeunicode|symlinks)$";

pub(crate) struct Repository {
    pub top: PathBuf,
    pub object_format: PathBuf,
    /// Each as `key=value`.
    pub settings: Vec<String>,
    common: PathBuf,
    own: PathBuf,
}

/// Whether this folder or one above it has a `.git`.
pub(crate) async fn is_in_one(folder: &Path) -> Result<bool, Error> {
    on_file(folder, |folder| Ok(folder.ancestors().any(|folder| folder.join(".git").exists()))).await
}

impl Repository {
    pub(crate) async fn holding(folder: &Path, launcher: &Launcher) -> Result<Option<Self>, Error> {
        // A job's container often runs as another user than the checkout's, and these two commands only read.
        let command = || git::command(folder).args(["-c", "safe.directory=*"]);
        let places = ["--show-toplevel", "--show-object-format", "--git-common-dir", "--absolute-git-dir"];
        let found = match git::run(launcher, command().arg("rev-parse").args(places)).await {
            Err(Error::Git(words)) if words.contains("not a git repository (or any") => return Ok(None),
            found => found?,
        };
        let Ok([top, object_format, common, own]) = <[_; 4]>::try_from(git::paths(&found, b'\n').collect::<Vec<_>>())
        else {
            return Err(Error::Git("cannot be used in a folder whose name has a line break".to_owned()));
        };
        let listed =
            launcher.run(command().args(["config", "-z", "--path", "--get-regexp", BORROWED_SETTINGS])).await?;
        let settings = listed.stdout.text().split_terminator('\0').map(|pair| pair.replacen('\n', "=", 1)).collect();
        Ok(Some(Self { top, object_format, settings, common: folder.join(common), own }))
    }

    /// Gives the private repository this one's objects, its own list of ignored files, and its index, by which
    /// unchanged files need not be read.
    pub(crate) fn lend_to(&self, private: &Path) -> io::Result<()> {
        fs::write(private.join("objects/info/alternates"), self.common.join("objects").as_os_str().as_bytes())?;
        fs::create_dir_all(private.join("info"))?;
        copy_if_there(&self.common.join("info/exclude"), &private.join("info/exclude"))?;
        for name in fs::read_dir(&self.own)?.map(|entry| entry.map(|entry| entry.file_name())) {
            let name = name?;
            if name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
                copy_if_there(&self.own.join(&name), &private.join(&name))?;
            }
        }
        Ok(())
    }
}

/// Keeps the file's time, by which git tells whose entries in an index it can trust.
fn copy_if_there(from: &Path, to: &Path) -> io::Result<()> {
    let Some(source) = fs::metadata(from).ok().filter(fs::Metadata::is_file) else { return Ok(()) };
    let mut copy = File::create(to)?;
    io::copy(&mut File::open(from)?, &mut copy)?;
    copy.set_modified(source.modified()?)
}
