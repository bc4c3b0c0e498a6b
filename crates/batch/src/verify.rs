//! Runs the checks on a clean tree, without a patch and with it.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use agent_core::{off_thread, turn::CheckRun};
use agent_runtime::{Builder, CheckFailure, CheckReport, Checker, Environment, Options, SetupError};
use serde::Serialize;
use strum::IntoStaticStr;

use crate::{
    Check,
    worktree::{Git, WorktreeSource},
};

/// The limit on the patches that a run writes, too.
const MAX_PATCH_BYTES: u64 = 128 << 20;

/// A patch, and how to check it. Nothing in the patch or beside it chooses a command or a setting.
#[derive(Clone, Debug)]
#[must_use]
pub struct Verification {
    patch: PathBuf,
    folder: PathBuf,
    environment: Environment,
    options: Options,
    setup: Vec<String>,
    base: String,
    must_fail_first: bool,
}

/// What a [`Verification`] found. It serialises as the JSON of `agent verify`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether the patch was verified, or why not.
    pub outcome: VerifyOutcome,
    /// What went wrong; `None` if the patch was verified.
    pub error: Option<String>,
    /// The commit that the patch was applied to.
    pub base_commit: String,
    /// Whether a check failed without the patch; `None` if the checks did not run there.
    pub failed_before: Option<bool>,
    /// The checks that ran without the patch.
    pub checks_before: Vec<Check>,
    /// The checks that ran with the patch.
    pub checks: Vec<Check>,
    /// The files that the patch names, from the top of the repository.
    pub files_changed: Vec<String>,
    /// The protected files that were changed, added or deleted, from the working folder.
    pub protected_changed: Vec<String>,
    /// Warnings for the user.
    #[serde(skip)]
    pub notices: Vec<String>,
}

/// Whether a patch was verified, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum VerifyOutcome {
    /// Every check passed with the patch, and nothing protected changed.
    Verified,
    /// Git cannot apply the patch to the base.
    DoesNotApply,
    /// The patch, or code that it let run, changed a protected file.
    ProtectedChanged,
    /// The set-up failed with the patch.
    SetupFailed,
    /// A check failed with the patch.
    CheckFailed,
    /// A check had to fail without the patch, and none did.
    DidNotFailFirst,
}

impl Verification {
    /// Checks this patch against the repository that holds `folder`, from the same folder of a clean tree.
    pub fn new(patch: impl Into<PathBuf>, folder: impl Into<PathBuf>, environment: Environment) -> Self {
        let (patch, folder, options, base) = (patch.into(), folder.into(), Options::default(), "HEAD".to_owned());
        Self { patch, folder, environment, options, setup: Vec::new(), base, must_fail_first: false }
    }

    /// Sets the options, of which those for the checks and the sandbox count. `until` is required.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Sets the commands that prepare each tree.
    pub fn setup(self, setup: Vec<String>) -> Self {
        Self { setup, ..self }
    }

    /// Sets the branch, tag or commit that the patch is for. The default is `HEAD`.
    pub fn base(self, revision: impl Into<String>) -> Self {
        Self { base: revision.into(), ..self }
    }

    /// Requires that a check fails without the patch.
    pub fn must_fail_first(self, must_fail_first: bool) -> Self {
        Self { must_fail_first, ..self }
    }

    /// Makes two temporary trees, so that nothing that the checks leave in one counts in the other. The repository is
    /// only read. An error means that there is no verdict on the patch.
    pub async fn run(self) -> Result<Verdict, SetupError> {
        let git = Git::new(&self.environment);
        let folder = self.folder.canonicalize().map_err(|error| SetupError::caused_by(self.folder.display(), error))?;
        let source = git.source(&folder, &self.base).await.map_err(|error| SetupError::caused_by("--base", error))?;
        let temp = self.environment.get("TMPDIR").map(Path::new).filter(|temp| temp.is_dir());
        let scratch = tempfile::Builder::new().prefix("agent-verify-").tempdir_in(temp.unwrap_or(Path::new("/tmp")));
        let scratch = scratch.map_err(no_tree)?;
        let top = scratch.path().canonicalize().map_err(no_tree)?;
        let (given, patch) = (folder.join(&self.patch), top.join("patch"));
        let copy = patch.clone();
        off_thread(move || copy_patch(&given, &copy))
            .await
            .map_err(|e| SetupError::caused_by(self.patch.display(), e))?;

        let mut verdict = Verdict::new(source.commit.clone());
        // The checker is made first, so that its settings and protected files are those of the base.
        let tree = top.join("patched");
        let checker = self.checker(&git, &source, &tree).await?;
        match git.apply(&tree, &patch).await {
            Ok(files) => verdict.files_changed = files,
            Err(error) => return Ok(verdict.failed(VerifyOutcome::DoesNotApply, error.to_string())),
        }
        let changed: Vec<_> = verdict.files_changed.iter().map(|file| tree.join(file)).collect();
        // The base goes first, before any patched code has run.
        let before = self.checker(&git, &source, &top.join("base")).await?.run(&[]).await?;
        Ok(verdict.judge(before, checker.run(&changed).await?, self.must_fail_first))
    }

    async fn checker(&self, git: &Git, source: &WorktreeSource, tree: &Path) -> Result<Checker, SetupError> {
        git.create(source, tree, None).await.map_err(no_tree)?;
        let mut options = self.options.clone();
        // A pattern may be a path into the caller's own folder.
        let own = source.repository.join(&source.subfolder);
        for pattern in &mut options.protect {
            let (negation, path) = pattern.strip_prefix('!').map_or(("", &**pattern), |path| ("!", path));
            if let Ok(below) = Path::new(path).strip_prefix(&own) {
                *pattern = format!("{negation}./{}", below.display());
            }
        }
        let builder = Builder::new(tree.join(&source.subfolder), self.environment.clone()).options(options);
        builder.clone_of(&source.repository).checker(self.setup.clone()).await
    }
}

impl Verdict {
    fn new(base_commit: String) -> Self {
        let (error, failed_before, checks_before, checks, files_changed, protected_changed, notices) =
            Default::default();
        let outcome = VerifyOutcome::Verified;
        Self {
            outcome,
            error,
            base_commit,
            failed_before,
            checks_before,
            checks,
            files_changed,
            protected_changed,
            notices,
        }
    }

    fn failed(self, outcome: VerifyOutcome, error: String) -> Self {
        Self { outcome, error: Some(error), ..self }
    }

    fn judge(mut self, before: CheckReport, after: CheckReport, must_fail_first: bool) -> Self {
        self.failed_before = (!before.checks.is_empty()).then(|| !before.checks.iter().all(CheckRun::passed));
        self.checks_before = before.checks.iter().map(Check::of).collect();
        self.checks = after.checks.iter().map(Check::of).collect();
        self.notices = after.notices;
        let (outcome, error) = match after.failure {
            Some(CheckFailure::Protected(files)) => {
                let error = format!("Protected files were changed: {:.2000}", files.join(", "));
                self.protected_changed = files;
                (VerifyOutcome::ProtectedChanged, error)
            }
            Some(CheckFailure::Setup(error)) => (VerifyOutcome::SetupFailed, error),
            Some(CheckFailure::Command(error)) => (VerifyOutcome::CheckFailed, error),
            None if must_fail_first && self.failed_before != Some(true) => {
                let did = if self.failed_before.is_some() { "pass" } else { "could not run" };
                (
                    VerifyOutcome::DidNotFailFirst,
                    format!("A check must fail without the patch, and the checks {did} there."),
                )
            }
            None => return self,
        };
        self.failed(outcome, error)
    }
}

/// The patch is read once, so it may be a pipe, and cannot change between being listed and being applied.
fn copy_patch(from: &Path, to: &Path) -> io::Result<()> {
    io::copy(&mut File::open(from)?.take(MAX_PATCH_BYTES + 1), &mut File::create_new(to)?)?;
    if fs::metadata(to)?.len() > MAX_PATCH_BYTES {
        return Err(io::Error::other(format!("larger than the limit of {} MiB", MAX_PATCH_BYTES >> 20)));
    }
    Ok(())
}

fn no_tree(error: io::Error) -> SetupError {
    SetupError::caused_by("a clean tree cannot be made", error)
}
