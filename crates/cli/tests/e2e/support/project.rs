use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use agent_testkit::Server;
use tempfile::TempDir;

use super::{Agent, wait_for};

/// A scratch folder to work in, beside a scratch home. A path is relative to the folder, or absolute.
pub(crate) struct Project {
    base: PathBuf,
    _cleanup: TempDir,
}

impl Project {
    /// A git repository on `main` with one empty commit.
    pub(crate) fn new() -> Self {
        let project = Self::without_git();
        project.git(&["init", "--quiet", "--initial-branch=main"]);
        project.git(&["config", "user.name", "Test User"]);
        project.git(&["config", "user.email", "test@example.com"]);
        project.commit("Start");
        project
    }

    pub(crate) fn without_git() -> Self {
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap();
        for name in ["project", "home", "tmp", "outside"] {
            fs::create_dir(base.join(name)).unwrap();
        }
        Self { base, _cleanup: folder }
    }

    /// The binary, set to run here and to talk to this server. `Server::start([])` suits a run that must send nothing.
    pub(crate) fn agent<'a>(&self, server: &'a Server) -> Agent<'a> {
        Agent::new(self.command(env!("CARGO_BIN_EXE_agent")), server)
    }

    /// [`agent`](Self::agent) for a test of SIGHUP, which the binary would ignore if the tests ran under `nohup`.
    pub(crate) fn agent_hearing_hangups<'a>(&self, server: &'a Server) -> Agent<'a> {
        Agent::new(self.command("env"), server).args(["--default-signal=HUP", env!("CARGO_BIN_EXE_agent")])
    }

    /// Any program, set to run here with nothing of this process's environment but `PATH`.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.root())
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.home())
            .env("TMPDIR", self.base.join("tmp"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", &self.base);
        command
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.base.join("project")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.base.join("home")
    }

    /// A path that is in neither the project nor the home.
    pub(crate) fn outside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.base.join("outside").join(path)
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root().join(path)
    }

    /// Writes a file, and the folders above it, and gives its absolute path.
    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a file under the home, such as `.claude/settings.json`.
    pub(crate) fn write_home(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.home().join(path), content)
    }

    /// Writes an executable shell script of these commands.
    pub(crate) fn write_script(&self, path: impl AsRef<Path>, commands: &str) -> PathBuf {
        let path = self.write(path, format!("#!/bin/sh\n{commands}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    #[track_caller]
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub(crate) fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).exists()
    }

    /// Waits until a command such as `echo $$ > pid` has written this file.
    #[track_caller]
    pub(crate) fn wait_for_pid(&self, path: impl AsRef<Path>) -> u32 {
        let path = self.path(path);
        wait_for("a process id in a file", || fs::read_to_string(&path).ok()?.strip_suffix('\n')?.parse().ok())
    }

    /// Runs git here, and gives what it printed.
    #[track_caller]
    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        let output = self.command("git").args(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Commits everything.
    pub(crate) fn commit(&self, message: &str) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
    }
}
