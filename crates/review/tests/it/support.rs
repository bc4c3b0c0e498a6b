use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use agent_process::Launcher;
use agent_review::{Change, Error, Format, Review, Target};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Repository {
    _folder: TempDir,
    pub top: PathBuf,
}

fn variables() -> Vec<(&'static str, OsString)> {
    vec![("PATH", env::var_os("PATH").unwrap()), ("GIT_CONFIG_NOSYSTEM", "1".into())]
}

impl Repository {
    pub(crate) fn new() -> Self {
        let repository = Self::empty_folder();
        repository.git(&["init", "--quiet", "--initial-branch=main", "--template="]);
        repository
    }

    pub(crate) fn empty_folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { top: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    /// The branch `topic` changes line 30 of the 60 in `app.py`.
    pub(crate) fn with_one_changed_line() -> Self {
        let repository = Self::new();
        repository.write("app.py", numbered(60));
        repository.commit();
        repository.git(&["checkout", "--quiet", "-b", "topic"]);
        repository.write("app.py", numbered(60).replace("line_30 = 30", "line_30 = 1 / 0"));
        repository.commit();
        repository
    }

    pub(crate) fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear().envs(variables()).current_dir(&self.top);
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false"]);
        let output = git.args(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Change"]);
    }

    pub(crate) async fn read(&self, target: Target) -> Result<Change, Error> {
        Change::read(&Launcher::new(variables()), &self.top, &target).await
    }

    pub(crate) async fn since_main(&self) -> Change {
        self.read(Target::Base("main".into())).await.unwrap()
    }
}

pub(crate) fn numbered(lines: u32) -> String {
    (1..=lines).map(|number| format!("line_{number} = {number}\n")).collect()
}

pub(crate) fn finding(line: i64, title: &str) -> Value {
    json!({"path": "app.py", "line": line, "severity": "high", "title": title, "body": "This always raises."})
}

pub(crate) fn with(mut finding: Value, key: &str, value: impl Into<Value>) -> Value {
    finding[key] = value.into();
    finding
}

pub(crate) async fn reviewed<'a>(change: &'a Change, findings: &[Value]) -> Review<'a> {
    let mut review = Review::of(change);
    let answer = json!({"summary": "One fault.", "findings": findings});
    review.add_answer(&change.parts(usize::MAX)[0], answer).await.unwrap();
    review
}

pub(crate) fn rendered(review: &Review, format: Format) -> Value {
    review.render(format).parse().unwrap()
}

pub(crate) fn prompt(change: &Change) -> String {
    change.parts(usize::MAX).iter().map(|part| part.prompt(None)).collect()
}
