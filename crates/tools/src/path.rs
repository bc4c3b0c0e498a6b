//! Turns the path that a model wrote into the one that hooks, the policy and the tool all use.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Component, Path, PathBuf},
};

use agent_core::{Tool, tool::names};
use serde_json::Value;

/// Rewrites a tool's [path argument](Tool::path_argument) as an absolute path without `.` or `..`, as the
/// [`Executor`](crate::Executor) does for each call. Links stay, except that `..` after one leaves its target. A
/// leading `~` stands for `home`.
///
/// It may read links, so it blocks. The error is for the model.
pub fn resolve_path_argument(
    tool: &dyn Tool,
    input: &mut Value,
    cwd: &Path,
    home: Option<&Path>,
) -> Result<(), String> {
    let Some(name) = tool.path_argument().filter(|_| input.is_object()) else { return Ok(()) };
    let is_required = tool.spec().input_schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    if tool.spec().name == names::GLOB
        && let Some(rest) = input["pattern"].as_str().and_then(|pattern| pattern.strip_prefix("~/"))
    {
        (input["pattern"], input[name]) = (format!("./{rest}").into(), "~".into());
    }
    let written = match &input[name] {
        Value::String(path) if !path.is_empty() => path,
        Value::String(_) | Value::Null if !is_required => ".",
        // The tool says what is wrong with it.
        _ => return Ok(()),
    };
    let path = match (Path::new(written).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => absolute(cwd, written)?,
    };
    let path = without_parents(&path).map_err(|error| format!("Cannot follow {written}: {error}."))?;
    // JSON cannot hold a folder name that is not UTF-8, and a lossy one would lead elsewhere.
    if let Ok(mut path) = path.into_os_string().into_string() {
        if written.ends_with('/') && !path.ends_with('/') {
            path.push('/');
        }
        input[name] = path.into();
    }
    Ok(())
}

/// Makes a path absolute. `..` stays, since what it means depends on links.
pub(crate) fn absolute(cwd: &Path, path: &str) -> Result<PathBuf, String> {
    if path.is_empty() {
        return Err("The path is empty.".to_owned());
    }
    if path == "~" || path.starts_with("~/") {
        return Err("`~` is not expanded, since no home folder is known. Give an absolute path.".to_owned());
    }
    Ok(cwd.join(path).components().collect())
}

fn without_parents(path: &Path) -> io::Result<PathBuf> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component != Component::ParentDir {
            plain.push(component);
            continue;
        }
        if plain.is_symlink() {
            plain = real_path(&plain)?;
        }
        plain.pop();
    }
    Ok(plain)
}

/// The path without links, also of a file that does not exist yet. A dangling link leads to its target.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    let missing = match fs::canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        found => return found,
    };
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Err(missing) };
    match fs::read_link(path) {
        Ok(target) => real_path(&folder.join(target)),
        Err(_) => Ok(real_path(folder)?.join(name)),
    }
}
