//! Turns the words of a command into paths.

use std::{
    fs,
    path::{Path, PathBuf},
};

use agent_core::permission::wildcard;

use super::CommandJudge;
use crate::shell::{Word, WordKind};

/// The paths that a word may stand for.
pub(super) struct Paths {
    pub(super) known: Vec<PathBuf>,
    /// Whether there are surely no others, and none of them can be taken for an option.
    pub(super) is_complete: bool,
}

impl CommandJudge<'_> {
    pub(super) fn paths(&mut self, word: &Word) -> Paths {
        let home = self.policy.config.home.as_ref().map(|home| &home.named);
        let after = |starts: &[&str]| {
            let rest = starts.iter().find_map(|start| word.text.strip_prefix(start))?;
            (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_start_matches('/'))
        };
        let from_home = if word.from_home { after(&["~"]) } else { after(&["$HOME", "${HOME}"]) };
        let from_home = from_home.filter(|_| word.from_home || !word.is_plain());
        let from_here = after(&["$PWD", "${PWD}", "$(pwd)", "`pwd`"]).filter(|_| !word.is_plain());
        let (starts, rest, is_sure) = match (from_home, word.text.strip_prefix('/')) {
            (Some(rest), _) => (home.into_iter().cloned().collect(), rest, home.is_some()),
            // The links in /proc lead elsewhere for each process.
            (None, Some(rest)) => (vec![PathBuf::from("/")], rest, !Path::new(&word.text).starts_with("/proc")),
            (None, None) => {
                (self.folders.current.clone(), from_here.unwrap_or(&word.text), !self.folders.is_incomplete)
            }
        };
        let mut paths = Paths { known: Vec::new(), is_complete: is_sure && word.kind != WordKind::Unknown };
        for start in starts {
            // A pattern that matches nothing stands for itself.
            paths.known.push(start.join(rest));
            if !word.is_plain() && rest.contains(['*', '?', '[']) {
                self.expand(start, rest, word.may_hide_option(), &mut paths);
            }
        }
        paths
    }

    /// Adds the files that a pattern matches, and for `?` and brackets a few more.
    fn expand(&mut self, start: PathBuf, pattern: &str, may_be_option: bool, paths: &mut Paths) {
        let mut found = vec![start];
        for (index, part) in pattern.split('/').enumerate() {
            let widened = match (part.find('['), part.rfind(']')) {
                (Some(open), Some(close)) if open < close => format!("{}*{}", &part[..open], &part[close + 1..]),
                _ => part.to_owned(),
            };
            let widened = widened.replace('?', "*");
            if !widened.contains('*') {
                found.iter_mut().for_each(|path| path.push(part));
                continue;
            }
            let mut matches = Vec::new();
            for folder in &found {
                let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
                // Before version 5.2, bash matches `..` too.
                for name in entries.chain(["..".into()]) {
                    let Some(left) = self.entries_left.checked_sub(1) else {
                        paths.is_complete = false;
                        break;
                    };
                    self.entries_left = left;
                    let text = name.to_string_lossy();
                    if (part.starts_with('.') || !text.starts_with('.')) && wildcard(&widened, &text) {
                        paths.is_complete &= !(index == 0 && may_be_option && text.starts_with('-'));
                        matches.push(folder.join(&name));
                    }
                }
            }
            found = matches;
        }
        paths.known.extend(found);
    }
}
