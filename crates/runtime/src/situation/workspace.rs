//! The working folder's entries and the programs at hand. No program is started, and every function blocks.

use std::{env, fs::DirEntry, os::unix::fs::PermissionsExt, path::Path};

use agent_core::permission::ReadFilter;
use agent_process::Launcher;

use super::list;

/// How many entries of the folder are looked at, and how much of their names is shown.
const MAX_ENTRIES: usize = 2_000;
const MAX_NAME_BYTES: usize = 400;
const PROGRAMS: &str = "python python3 uv pip pytest node npm pnpm yarn bun cargo go java mvn gradle dotnet ruby php \
    gcc clang make cmake docker git gh rg jq curl";
const VIRTUAL_ENVIRONMENTS: [&str; 3] = [".venv", "venv", "env"];

pub(super) fn files(root: &Path, may_show: Option<ReadFilter>) -> Option<String> {
    let entries: Vec<_> = root.read_dir().ok()?.flatten().take(MAX_ENTRIES).collect();
    let is_shown = |entry: &&DirEntry| {
        entry.file_name() != ".git" && may_show.as_ref().is_none_or(|may_show| may_show(&entry.path()))
    };
    let mut names: Vec<_> = entries.iter().filter(is_shown).map(name_of).collect();
    // Hidden files say least about a project, so they are the first to be left out.
    names.sort_by_cached_key(|name| (name.starts_with('.'), name.clone()));
    let more = if entries.len() == MAX_ENTRIES { " at least" } else { "" };
    Some(match names.as_slice() {
        [] => "Top-level files at the start: none".to_owned(),
        names => format!("Top-level files at the start: {}{more}", list(names, MAX_NAME_BYTES)),
    })
}

/// A name that is more than a plain word is quoted, so that it cannot pass for a sentence of ours.
fn name_of(entry: &DirEntry) -> String {
    let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
    let name = format!("{}{slash}", entry.file_name().to_string_lossy());
    if name.chars().all(|c| c.is_alphanumeric() || "._-+@/".contains(c)) { name } else { format!("{name:?}") }
}

pub(super) fn programs(root: &Path, launcher: &Launcher) -> Option<String> {
    let folders: Vec<_> = env::split_paths(launcher.variable("PATH")?).map(|folder| root.join(folder)).collect();
    let is_program =
        |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let is_on_path = |name: &&str| folders.iter().any(|folder| is_program(&folder.join(name)));
    let found: Vec<_> = PROGRAMS.split(' ').filter(is_on_path).collect();
    (!found.is_empty()).then(|| format!("Main tools on PATH: {}", found.join(" ")))
}

pub(super) fn virtual_environment(root: &Path, launcher: &Launcher) -> Option<String> {
    let exists = |folder: &Path| root.join(folder).join("pyvenv.cfg").is_file();
    if let Some(active) = launcher.variable("VIRTUAL_ENV").map(Path::new).filter(|folder| exists(folder)) {
        return Some(format!("Python virtual environment, active: {}", active.display()));
    }
    let name = VIRTUAL_ENVIRONMENTS.into_iter().find(|name| exists(Path::new(name)))?;
    Some(format!("Python virtual environment, not active: use {name}/bin/python"))
}
