//! Work that must survive: files that move into folders which were ignored at the start, and a killed round.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use agent_core::{
    OutputStore, Scope, WorkState, async_trait,
    turn::{ChangeTracker, NextWriter},
};
use agent_patch::Tracker;
use agent_process::Launcher;
use tempfile::TempDir;

/// A repository in `tree`, with a copy of it in `start`.
struct Project(PathBuf, #[expect(dead_code, reason = "it removes the folder on drop")] TempDir);

#[async_trait]
impl OutputStore for Project {
    fn folder(&self) -> &Path {
        Path::new("/nonexistent")
    }

    fn path_for(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    async fn create(&self, name: &str, _: u64) -> io::Result<File> {
        File::create(self.path_for(name))
    }

    async fn save(&self, name: &str, text: String) -> io::Result<PathBuf> {
        fs::write(self.path_for(name), text).map(|()| self.path_for(name))
    }
}

fn path_variable() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    std::env::vars_os().filter(|(name, _)| name == "PATH")
}

impl Project {
    fn new(setup: &str) -> Arc<Self> {
        let scratch = TempDir::new().unwrap();
        let project = Self(scratch.path().canonicalize().unwrap(), scratch);
        fs::create_dir(project.0.join("tree")).unwrap();
        project.sh(&format!(
            "git init -q; {setup}; git add -A; git -c maintenance.auto=false commit -qm start; cp -pR . ../start"
        ));
        Arc::new(project)
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell.env_clear().envs(path_variable()).envs([("EMAIL", "a@b.c"), ("GIT_AUTHOR_NAME", "a")]);
        let status =
            shell.env("GIT_COMMITTER_NAME", "a").args(["-ec", script]).current_dir(self.0.join("tree")).status();
        assert!(status.unwrap().success(), "{script}");
    }

    async fn begin(self: &Arc<Self>, earlier: &WorkState) -> (Tracker, Scope) {
        let tracker = Tracker::new(Launcher::new(path_variable()), self.clone()).patch_file(self.0.join("patch"));
        let scope = Scope::new(self.0.join("tree"));
        tracker.begin(earlier, &scope).await.unwrap();
        (tracker, scope)
    }

    /// Ends the turn, and returns its patch once that has been shown to lead from the start to the final tree.
    async fn exact_patch(&self, tracker: &Tracker, scope: &Scope) -> String {
        tracker.change(false, scope).await.unwrap();
        self.sh("cd ../start; git apply ../patch; find . -name .git -prune -o -type f -print | sort > ../patched");
        self.sh("find . -name .git -prune -o -type f -print | sort | diff - ../patched; xargs -I{} cmp {} ../start/{} < ../patched");
        fs::read_to_string(self.0.join("patch")).unwrap()
    }
}

/// Moving a folder leaves the times of its files alone, so they look like ignored files that were always there.
#[tokio::test]
async fn a_folder_that_moves_into_one_that_was_ignored_stays_in_the_patch() {
    let setup =
        "mkdir -p src/util lib; seq 9 > src/util/a; seq 5 > src/util/b; echo hunter2 > lib/old; echo lib > .gitignore";
    for steps in [
        &["git mv src/util lib/util"][..],
        &["echo 10 >> src/util/a; mv src/util lib/util; : > .gitignore"],
        &["mv src/util lib/util", ": > .gitignore"],
    ] {
        let project = Project::new(setup);
        let (tracker, scope) = project.begin(&WorkState::default()).await;
        for step in steps {
            project.sh(step);
            tracker.checkpoint(NextWriter::Session, &scope).await;
        }
        assert!(!project.exact_patch(&tracker, &scope).await.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_killed_rounds_edit_of_a_file_that_the_checks_wrote_is_recovered() {
    let project = Project::new("echo 1 > lock");
    let (killed, scope) = project.begin(&WorkState::default()).await;
    killed.checkpoint(NextWriter::Checks, &scope).await;
    project.sh("echo checks | tee -a lock > report");
    killed.checkpoint(NextWriter::Session, &scope).await;
    project.sh("echo model | tee -a lock >> report");

    let mut earlier = WorkState::default();
    earlier.work = killed.records(0);
    let (resumed, scope) = project.begin(&earlier).await;
    project.exact_patch(&resumed, &scope).await;
}
