//! `--protect`: a check that fails while a matching file differs from how the run found it.
//!
//! The files are compared directly, so nothing done to git can hide a change. The change tracker adds what that
//! comparison cannot know: the work of a session's earlier processes, and ignored files that git tracks.

mod patterns;
mod scan;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{CheckOutcome, PartError, Scope, StopCheck, async_trait, off_thread, turn::ChangeTracker};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub(super) use self::patterns::Patterns;
use self::scan::{Scan, Scanner};
use super::tree_walk::{TreeWalk, is_cache_folder};

/// The most files that a failure lists.
const MAX_LISTED: usize = 15;

pub(super) struct Protect {
    patterns: Arc<Patterns>,
    scanner: Arc<Mutex<Scanner>>,
    tracker: Option<Arc<dyn ChangeTracker>>,
    baseline: OnceCell<Baseline>,
    /// The files in ignored folders that the checks have written.
    check_output: Mutex<BTreeSet<PathBuf>>,
}

/// The protected files as the run found them.
struct Baseline {
    scan: Scan,
    /// The protected files that earlier processes of the session had changed. Only the tracker knows their originals.
    already_changed: BTreeSet<PathBuf>,
}

impl Protect {
    pub(super) fn new(patterns: Patterns, tree: TreeWalk, tracker: Option<Arc<dyn ChangeTracker>>) -> Arc<Self> {
        let patterns = Arc::new(patterns);
        let scanner = Arc::new(Mutex::new(Scanner::new(patterns.clone(), tree)));
        Arc::new(Self { patterns, scanner, tracker, baseline: OnceCell::new(), check_output: Mutex::default() })
    }

    /// The checks to run, given that of `--until`. Protection is checked before it, because weakened tests prove nothing,
    /// and again after it, because it runs the model's code.
    pub(super) fn around(self: Arc<Self>, until: Option<Arc<dyn StopCheck>>) -> Vec<Arc<dyn StopCheck>> {
        match until {
            Some(check) => vec![self.clone(), Arc::new(AllowOutput { check, protect: self.clone() }), self],
            None => vec![self],
        }
    }

    /// The protected files among these, from the working folder. A patch names its files, so ignored ones count too.
    pub(super) fn among(&self, files: &[PathBuf], root: &Path) -> Vec<String> {
        let protected = files.iter().filter(|file| self.patterns.protecting(file, None).is_some());
        protected.map(|file| file.strip_prefix(root).unwrap_or(file).display().to_string()).collect()
    }

    /// The protected files that differ, from the working folder. With `allows_installs`, new ignored files do not count.
    pub(super) async fn differing(&self, allows_installs: bool, scope: &Scope) -> Result<Vec<String>, PartError> {
        let mut found = self.violations(scope).await?;
        if allows_installs {
            let now = self.scan().await?;
            let is_ignored = |file: &PathBuf| now.ignored.contains(file) || now.in_ignored_folders.contains(file);
            found.retain(|file, change| *change != "added" || !is_ignored(file));
        }
        Ok(found.keys().map(|file| file.strip_prefix(&scope.root).unwrap_or(file).display().to_string()).collect())
    }

    /// The same protection, under the same ignore rules, from the tree as it is when that is first used.
    pub(super) fn restarted(&self) -> Self {
        let (patterns, scanner, tracker) = (self.patterns.clone(), self.scanner.clone(), self.tracker.clone());
        Self { patterns, scanner, tracker, baseline: OnceCell::new(), check_output: Mutex::default() }
    }

    /// Accepts what a check has just written to ignored folders below a protected folder.
    pub(super) async fn allow_output(&self) {
        // A tree that cannot be read fails the next comparison.
        let written = self.scan().await.unwrap_or_default().in_ignored_folders;
        self.check_output.lock().extend(written);
    }

    async fn baseline(&self, scope: &Scope) -> Result<&Baseline, PartError> {
        let first_scan = || async {
            let (scan, already_changed) = (self.scan().await?, self.tracked_changes(scope).await?);
            let lines = self.patterns.lines.iter().map(String::as_str);
            let unused: Vec<_> =
                lines.filter(|line| !line.starts_with('!') && !scan.patterns.contains(*line)).collect();
            if !unused.is_empty() {
                scope.events.notice(format!("--protect covers no file yet with: {}", unused.join(", "))).await;
            }
            Ok(Baseline { scan, already_changed })
        };
        self.baseline.get_or_try_init(first_scan).await
    }

    async fn scan(&self) -> Result<Scan, PartError> {
        let scanner = self.scanner.clone();
        let scan = off_thread(move || scanner.lock().scan()).await;
        scan.map_err(|error| format!("The protected files cannot be read: {error}").into())
    }

    async fn tracked_changes(&self, scope: &Scope) -> Result<BTreeSet<PathBuf>, PartError> {
        let Some(tracker) = &self.tracker else { return Ok(BTreeSet::new()) };
        let files = tracker.files(scope).await?;
        let is_protected = |file: &PathBuf| {
            let cache = file.ancestors().take_while(|above| *above != scope.root).find(|above| is_cache_folder(above));
            self.patterns.protecting(file, cache).is_some()
        };
        Ok(files.into_iter().filter(is_protected).collect())
    }

    /// Each protected file that differs, with what happened to it.
    async fn violations(&self, scope: &Scope) -> Result<BTreeMap<PathBuf, &'static str>, PartError> {
        let (baseline, now) = (self.baseline(scope).await?, self.scan().await?);
        let mut found: BTreeMap<_, _> =
            self.tracked_changes(scope).await?.into_iter().map(|file| (file, "changed")).collect();
        let files = baseline.scan.files.keys().chain(now.files.keys());
        for file in files.filter(|file| !baseline.already_changed.contains(*file)) {
            let change = match (baseline.scan.files.get(file), now.files.get(file)) {
                (before, after) if before == after => continue,
                (None, _) => "added",
                (_, None) => "deleted",
                _ => "changed",
            };
            found.insert(file.clone(), change);
        }
        let check_output = self.check_output.lock();
        let hidden = now.in_ignored_folders.difference(&baseline.scan.in_ignored_folders);
        found.extend(hidden.filter(|file| !check_output.contains(*file)).map(|file| (file.clone(), "added")));
        Ok(found)
    }
}

#[async_trait]
impl StopCheck for Protect {
    async fn begin(&self, scope: &Scope) -> Result<Option<String>, PartError> {
        self.baseline(scope).await?;
        Ok(Some(format!(
            "Files that match these gitignore patterns are protected. The run fails if any is changed, added or \
             deleted when you stop.\n{}",
            self.patterns.lines.join("\n")
        )))
    }

    async fn check(&self, scope: &Scope) -> CheckOutcome {
        match self.violations(scope).await {
            Ok(found) if found.is_empty() => CheckOutcome::Pass,
            Ok(found) => CheckOutcome::Block(describe(&found, &scope.root)),
            Err(error) => CheckOutcome::Fail(error.into()),
        }
    }
}

/// Wraps a check, so that what it writes to ignored folders below a protected folder is no violation.
struct AllowOutput {
    check: Arc<dyn StopCheck>,
    protect: Arc<Protect>,
}

#[async_trait]
impl StopCheck for AllowOutput {
    async fn begin(&self, scope: &Scope) -> Result<Option<String>, PartError> {
        self.check.begin(scope).await
    }

    async fn check(&self, scope: &Scope) -> CheckOutcome {
        let verdict = self.check.check(scope).await;
        self.protect.allow_output().await;
        verdict
    }
}

fn describe(violations: &BTreeMap<PathBuf, &str>, root: &Path) -> String {
    let mut text = "These files are protected, and must be put back as they were at the start:".to_owned();
    for (file, change) in violations.iter().take(MAX_LISTED) {
        text += &format!("\n{} ({change})", file.strip_prefix(root).unwrap_or(file).display());
    }
    if violations.len() > MAX_LISTED {
        text += &format!("\nand {} more", violations.len() - MAX_LISTED);
    }
    text
}
