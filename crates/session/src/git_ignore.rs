//! Keeps `git clean`, `git stash -u` and `git add -A` away from sessions that lie in a checkout.

use std::{fs::File, io::Write, path::Path};

use agent_core::Id;

/// These name our files alone, so that work which is put in the folder later is not hidden.
const PATTERNS: &str = "/????????-????-????-????-????????????*\n/.names.json*\n/.gitignore\n";

/// Whether a folder of sessions holds anything else, as a project's own folder does.
pub fn holds_other_files(folder: &Path) -> bool {
    folder.read_dir().into_iter().flatten().flatten().any(|entry| {
        match entry.file_name().to_string_lossy().split('.').next() {
            Some("") => entry.path().is_dir(),
            stem => stem.is_none_or(|stem| stem.parse::<Id>().is_err()),
        }
    })
}

/// A folder that holds work is the user's, and so is its `.gitignore`.
pub(crate) fn add_to(folder: &Path) {
    let file = folder.join(".gitignore");
    let is_in_checkout = || folder.ancestors().any(|above| above.join(".git").exists());
    if !file.exists() && is_in_checkout() && !holds_other_files(folder) {
        // The session can be saved without it.
        let _ = File::create_new(file).and_then(|mut file| file.write_all(PATTERNS.as_bytes()));
    }
}
