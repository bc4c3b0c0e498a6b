//! The patterns of `--protect`, in gitignore syntax, from the working folder.

use std::path::{Path, PathBuf};

use ignore::{
    Match,
    gitignore::{Gitignore, GitignoreBuilder},
};

use crate::{SetupError, error::ResultExt};

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(crate) struct Patterns {
    root: PathBuf,
    pub lines: Vec<String>,
    matcher: Gitignore,
}

impl Patterns {
    pub(crate) fn new(root: &Path, given: &[String]) -> Result<Self, SetupError> {
        let (mut builder, mut lines) = (GitignoreBuilder::new(root), Vec::new());
        for pattern in given {
            let subject = format!("--protect {pattern}");
            let line = as_gitignore_line(root, pattern.trim()).context(&subject)?;
            builder.add_line(None, &line).context(&subject)?;
            lines.push(line);
        }
        Ok(Self { root: root.to_owned(), lines, matcher: builder.build().context("--protect")? })
    }

    /// The pattern that protects this file. An ignored file is protected only by a pattern that names it or its ignored
    /// folder. Otherwise build output below a protected folder would fail every run that builds the tests.
    pub(super) fn protecting(&self, file: &Path, ignored_from: Option<&Path>) -> Option<&str> {
        let places = file.ancestors().take_while(|place| *place != self.root && place.starts_with(&self.root));
        let mut matches = places.map(|place| (place, self.matcher.matched(place, place != file)));
        let (place, Match::Ignore(glob)) = matches.find(|(_, found)| !found.is_none())? else { return None };
        let is_named = |ignored: &Path| {
            (place.starts_with(ignored) && names_an_entry(glob.original()))
                || self.literal_start(glob.original()).starts_with(ignored)
        };
        ignored_from.is_none_or(is_named).then(|| glob.original())
    }

    /// Whether a pattern names this ignored folder, or spells out a path into it.
    pub(super) fn reach_into(&self, folder: &Path) -> bool {
        let is_named =
            matches!(self.matcher.matched(folder, true), Match::Ignore(glob) if names_an_entry(glob.original()));
        is_named || self.lines.iter().any(|line| self.literal_start(line).starts_with(folder))
    }

    /// The path that a pattern spells out before its first wildcard.
    fn literal_start(&self, line: &str) -> PathBuf {
        let literal = line.split('/').take_while(|part| !part.contains(WILDCARDS));
        literal.fold(self.root.clone(), |path, part| path.join(part))
    }
}

/// Whether a pattern's last part is more than `*` or `**`. `tests/*` means the same as `tests`, and names no entry in it.
fn names_an_entry(pattern: &str) -> bool {
    !pattern.trim_end_matches('/').rsplit('/').next().unwrap_or_default().chars().all(|c| c == '*')
}

/// Turns shell-style paths such as `./tests` into gitignore syntax, in which they would silently match nothing.
fn as_gitignore_line(root: &Path, pattern: &str) -> Result<String, &'static str> {
    let (negation, path) = pattern.strip_prefix('!').map_or(("", pattern), |path| ("!", path));
    if path.is_empty() || path.starts_with('#') || path.contains('\n') {
        return Err("expected one path or gitignore pattern");
    }
    if path.split('/').any(|part| part == "..") {
        return Err("only files inside the working folder can be protected");
    }
    let from_root = Path::new(path).strip_prefix(root).or_else(|_| Path::new(path).strip_prefix("."));
    Ok(match from_root.ok().and_then(Path::to_str) {
        Some("") => format!("{negation}*"),
        Some(rest) => format!("{negation}/{rest}"),
        None => pattern.to_owned(),
    })
}
