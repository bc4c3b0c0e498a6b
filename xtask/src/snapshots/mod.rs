//! What users rely on, as lists of lines in `xtask/snapshots/`. Each list is made so that a break removes a line.

pub(crate) mod api;
pub(crate) mod json;

use std::{collections::BTreeSet, fmt::Write, fs, io::ErrorKind, path::PathBuf};

use anyhow::{Result, ensure};

use crate::{exec, workspace::Workspace};

/// Compares each list with its file, or rewrites the file.
pub(crate) struct Snapshots {
    folder: PathBuf,
    rewrite: bool,
}

impl Snapshots {
    pub(crate) fn new(workspace: &Workspace, rewrite: bool) -> Self {
        Self { folder: workspace.root.join("xtask/snapshots"), rewrite }
    }

    /// `lists` are all that belong in this folder of snapshots, each with its name.
    fn compare(&self, folder: &str, lists: &[(String, String)]) -> Result<()> {
        let folder = self.folder.join(folder);
        fs::create_dir_all(&folder)?;
        let mut lists: Vec<_> =
            lists.iter().map(|(name, list)| (folder.join(format!("{name}.txt")), &**list)).collect();
        for entry in fs::read_dir(&folder)? {
            let file = entry?.path();
            if lists.iter().all(|(listed, _)| *listed != file) {
                lists.push((file, ""));
            }
        }

        let mut report = String::new();
        for (file, list) in lists {
            let stored = match fs::read_to_string(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
                stored => stored?,
            };
            let Some(difference) = difference(&stored, list) else { continue };
            writeln!(report, "{}\n{difference}", file.display())?;
            match (self.rewrite, list) {
                (true, "") => fs::remove_file(file)?,
                (true, _) => fs::write(file, list)?,
                (false, _) => {}
            }
        }
        ensure!(self.rewrite || report.is_empty(), "{report}To accept this, run the check again with --rewrite");
        eprint!("{report}");
        Ok(())
    }
}

pub(crate) fn flags(workspace: &Workspace, snapshots: &Snapshots) -> Result<()> {
    let list = exec::read(workspace.command(workspace.build_agent()?).args(["--generate", "flags"]))?;
    snapshots.compare("flags", &[("agent".to_owned(), list)])
}

/// The order of lines means nothing.
fn difference(stored: &str, current: &str) -> Option<String> {
    let (stored, current) = (BTreeSet::from_iter(stored.lines()), BTreeSet::from_iter(current.lines()));
    let section = |heading: &str, sign: char, lines: Vec<&&str>| {
        let lines: String = lines.iter().map(|line| format!("  {sign} {line}\n")).collect();
        if lines.is_empty() { lines } else { format!("{heading}\n{lines}") }
    };
    let removed =
        section("A BREAK: users rely on these, which are gone or changed", '-', stored.difference(&current).collect());
    let added = section("Added, and promised from now on", '+', current.difference(&stored).collect());
    (stored != current).then(|| removed + &added)
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn compare(folder: &TempDir, rewrite: bool, lists: &[(&str, &str)]) -> Result<(), String> {
        let lists: Vec<_> = lists.iter().map(|(name, list)| (name.to_string(), list.to_string())).collect();
        Snapshots { folder: folder.path().into(), rewrite }.compare("api", &lists).map_err(|error| error.to_string())
    }

    #[test]
    fn a_break_is_told_from_an_addition_and_both_fail() {
        let folder = TempDir::new().unwrap();
        compare(&folder, true, &[("core", "a\nb\n")]).unwrap();
        compare(&folder, false, &[("core", "b\na\n")]).unwrap();

        let added = compare(&folder, false, &[("core", "a\nb\nc\n")]).unwrap_err();
        assert!(added.contains("  + c\n") && !added.contains("BREAK"), "{added}");
        let changed = compare(&folder, false, &[("core", "a\nB\n")]).unwrap_err();
        assert!(changed.contains("BREAK") && changed.contains("  - b\n") && changed.contains("  + B\n"), "{changed}");
    }

    #[test]
    fn a_list_that_is_gone_is_a_break_until_it_is_accepted() {
        let folder = TempDir::new().unwrap();
        compare(&folder, true, &[("core", "a\n"), ("old", "b\n")]).unwrap();

        assert!(compare(&folder, false, &[("core", "a\n")]).unwrap_err().contains("BREAK"));
        compare(&folder, true, &[("core", "a\n")]).unwrap();
        compare(&folder, false, &[("core", "a\n")]).unwrap();
    }
}
