//! The working tree as a git tree, so that uncommitted work is compared as commits are.

use std::{
    fs::{self, File},
    io,
};

use crate::{Error, git::Git};

/// Gives the id of a tree that holds every file which git does not ignore.
pub(crate) async fn snapshot(git: &Git) -> Result<String, Error> {
    copy_index(git)?;
    // A filter is a program that the checkout's configuration may name.
    let filters =
        git.find(&["config", "--null", "--name-only", "--get-regexp", r"^filter\."]).await?.unwrap_or_default();
    let filters_off: Vec<_> = filters.split_terminator('\0').map(|key| format!("--config-env={key}=NOTHING")).collect();
    let command = || git.command().args(&filters_off).env("NOTHING", "");

    // `git add` would run `git status` in each submodule, with that submodule's filters.
    for listing in [&["--modified"][..], &["--others", "--exclude-standard"]] {
        let paths = git.run(command().args(["ls-files", "-z"]).args(listing)).await?;
        let update =
            ["update-index", "--add", "--remove", "--replace", "--ignore-skip-worktree-entries", "-z", "--stdin"];
        git.run(command().args(update).stdin(paths)).await?;
    }
    git.text(command().arg("write-tree")).await
}

/// The copy keeps the time of the original, by which git knows which files it must read again.
fn copy_index(git: &Git) -> io::Result<()> {
    let modified = match fs::metadata(&git.index) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found?.modified()?,
    };
    let mut copy = File::create(git.own_index())?;
    io::copy(&mut File::open(&git.index)?, &mut copy)?;
    copy.set_modified(modified)
}
