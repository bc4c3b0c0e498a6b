use std::{env, ffi::OsStr, fs, path::PathBuf, process::Command};

use anyhow::Result;
use tempfile::TempDir;

use crate::exec;

/// A temporary git repository beside a temporary home, for programs that must see nothing of the user's.
pub(crate) struct Scratch {
    pub(crate) project: PathBuf,
    pub(crate) home: PathBuf,
    _cleanup: TempDir,
}

impl Scratch {
    /// A repository with these files, each a path and its text, in one commit.
    pub(crate) fn new(files: &[(&str, &str)]) -> Result<Self> {
        let folder = TempDir::new()?;
        let base = folder.path().canonicalize()?;
        let scratch = Self { project: base.join("project"), home: base.join("home"), _cleanup: folder };
        fs::create_dir(&scratch.project)?;
        fs::create_dir(&scratch.home)?;
        fs::write(scratch.home.join(".gitconfig"), "[user]\nname = Test User\nemail = test@example.com\n")?;
        for (path, text) in files {
            let path = scratch.project.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, text)?;
        }
        scratch.git(&["init", "--quiet", "--initial-branch=main"])?;
        scratch.git(&["add", "--all"])?;
        scratch.git(&["commit", "--quiet", "--allow-empty", "--message=Start"])?;
        Ok(scratch)
    }

    /// A program that runs in the repository, with nothing of this process's environment but `PATH`.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.project).env_clear();
        command.env("HOME", &self.home).env("PATH", env::var_os("PATH").unwrap_or_default());
        command
    }

    /// [`command`](Self::command) for a client of the Messages API at this loopback URL, with a dummy key.
    pub(crate) fn client(&self, program: impl AsRef<OsStr>, url: &str) -> Command {
        let mut command = self.command(program);
        command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", "sk-ant-dummy-key-for-tests");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    /// Gives what git printed.
    pub(crate) fn git(&self, arguments: &[&str]) -> Result<String> {
        exec::read(self.command("git").args(arguments))
    }
}
