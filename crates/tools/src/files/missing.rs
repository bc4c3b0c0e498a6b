//! Finds the file that a model may have meant by a path that does not exist.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use super::{look_alike, operation::FileContext, search};

/// How many directory entries each of the two searches looks at.
const MAX_ENTRIES: usize = 10_000;
const MAX_NAMED: usize = 3;

/// A sentence that names near files which the model may read, with a space before it. It is empty if there are none.
pub(super) fn suggestion(path: &Path, context: &FileContext) -> String {
    let readable = |paths: Vec<PathBuf>| -> Vec<String> {
        let paths = paths.into_iter().filter(|path| context.may_read(path)).take(MAX_NAMED);
        let typed = path.to_string_lossy();
        paths
            .map(|path| context.display_path(&path))
            .map(|name| name.clone() + &look_alike::name_differences(&name, &typed))
            .collect()
    };
    let mut names = readable(misspelt(path).unwrap_or_default());
    if names.is_empty() {
        names = readable(elsewhere(path, &context.inner.scope.root));
    }
    if names.is_empty() { String::new() } else { format!(" Did you mean {}?", names.join(" or ")) }
}

/// The paths that differ only a little, in the first name that is missing. The nearest come first.
fn misspelt(path: &Path) -> Option<Vec<PathBuf>> {
    let folder = path.ancestors().find(|folder| folder.is_dir())?;
    let mut rest = path.strip_prefix(folder).ok()?.iter();
    let wanted = folded(rest.next()?);
    let allowed = (wanted.chars().count() / 4).min(2);
    let entries = fs::read_dir(folder).ok()?.take(MAX_ENTRIES).flatten();
    let near = entries.filter_map(|entry| {
        let name = folded(&entry.file_name());
        let distance = strsim::osa_distance(&name, &wanted);
        (distance <= allowed || Path::new(&name).file_stem() == Path::new(&wanted).file_stem()).then_some(())?;
        let mut candidate = entry.path();
        candidate.extend(rest.clone());
        candidate.exists().then_some((distance, candidate))
    });
    let mut near: Vec<_> = near.collect();
    near.sort();
    Some(near.into_iter().map(|(_, path)| path).collect())
}

/// The project's files that have the same name.
fn elsewhere(path: &Path, root: &Path) -> Vec<PathBuf> {
    let entries = search::project_walker(root).sort_by_file_name(OsStr::cmp).build().take(MAX_ENTRIES).flatten();
    let namesakes = entries.filter(|entry| Some(entry.file_name()) == path.file_name() && entry.path() != path);
    namesakes.map(ignore::DirEntry::into_path).collect()
}

fn folded(name: &OsStr) -> String {
    name.to_string_lossy().chars().flat_map(look_alike::plain).flat_map(char::to_lowercase).collect()
}
