//! Path patterns in the syntax of gitignore.

use std::{path::Path, sync::OnceLock};

use globset::{Glob, GlobBuilder, GlobSet};

use super::Anchors;
use crate::resolved_path::{Folder, ResolvedPath, resolve};

#[derive(Debug)]
pub(crate) struct PathPattern {
    base: Folder,
    /// Two globs: for what the pattern names, and for everything below that.
    globs: Vec<Glob>,
    only_folders: bool,
    /// Whether the pattern belongs to a deny or ask rule, where doubt counts as a match.
    refuses: bool,
    compiled: OnceLock<Option<GlobSet>>,
    /// Every path that the pattern matches holds one of these.
    pub(super) literals: Vec<Vec<u8>>,
}

impl PathPattern {
    pub(super) fn new(pattern: &str, refuses: bool, anchors: &Anchors) -> Result<Self, String> {
        let (mut base, rest, is_anchored) = if let Some(rest) = pattern.strip_prefix("//") {
            (Folder::new(Path::new("/")), rest, true)
        } else if let Some(rest) = pattern.strip_prefix("~/").or((pattern == "~").then_some("")) {
            (anchors.home.ok_or("there is no home folder for `~` to stand for")?.clone(), rest, true)
        } else if let Some(rest) = pattern.strip_prefix('/') {
            (anchors.source.clone(), rest, true)
        } else {
            let has_slash = pattern.trim_end_matches('/').contains('/');
            let is_dotted = matches!(pattern.split('/').next(), Some("." | ".."));
            (anchors.root.clone(), pattern, is_dotted || (has_slash && !refuses))
        };
        let mut parts: Vec<&str> = rest.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let is_literal = |part: &&&str| !part.contains(['*', '?', '[', '{', '\\']);
        let literal = parts.iter().take_while(is_literal).count();
        let up_to_last_parent = parts.iter().rposition(|part| *part == "..").map_or(0, |at| at + 1);
        if up_to_last_parent > literal {
            return Err("`..` cannot follow a wildcard".to_owned());
        }
        if up_to_last_parent > 0 {
            base = Folder::new(&base.named.join(parts.drain(..up_to_last_parent).collect::<Vec<_>>().join("/")));
        }
        if refuses && is_anchored {
            // What is refused under one name is refused under its real one too.
            let prefix = parts.drain(..literal - up_to_last_parent).collect::<Vec<_>>().join("/");
            base = Folder { named: base.named.join(&prefix), real: resolve(&base.real.join(&prefix)) };
        }
        // `folder/**` covers the folder itself, so that it can be searched or, if refused, not be removed.
        let covers_folder = parts.last() == Some(&"**");
        parts.truncate(parts.len() - usize::from(covers_folder));
        let named = format!("{}{}", if is_anchored { "" } else { "**/" }, parts.join("/"));
        let glob = |text: &str| {
            let glob = GlobBuilder::new(text).literal_separator(true).backslash_escape(true).build();
            glob.map_err(|error| format!("its path is not a valid pattern: {}", error.kind()))
        };
        let globs = if parts.is_empty() { Vec::new() } else { vec![glob(&named)?, glob(&format!("{named}/**"))?] };
        let (literals, only_folders) = (literals(&named, &base), covers_folder || rest.ends_with('/'));
        Ok(Self { base, globs, only_folders, refuses, compiled: OnceLock::new(), literals })
    }

    pub(super) fn moved(&self, from: &Folder, to: &Path) -> Option<Self> {
        let base = Folder::new(&to.join(from.strip(&self.base.named).or(from.strip(&self.base.real))?));
        let literals = literals(self.globs.first().map_or("", Glob::glob), &base);
        Some(Self { base, literals, globs: self.globs.clone(), compiled: OnceLock::new(), ..*self })
    }

    /// An allow rule must match both a link and its target. A deny or ask rule may match either.
    pub(super) fn matches(&self, file: &ResolvedPath, exceptions: &[impl AsRef<Self>]) -> bool {
        let covers = |path: &Path| self.covers(path) && !exceptions.iter().any(|other| other.as_ref().covers(path));
        match self.refuses {
            true => file.spellings().into_iter().any(covers),
            false => covers(&file.target) && (covers(&file.typed) || covers(&file.entry)),
        }
    }

    fn covers(&self, path: &Path) -> bool {
        let Some(rest) = self.base.strip(path) else { return false };
        if self.globs.is_empty() || rest.as_os_str().is_empty() {
            return self.globs.is_empty();
        }
        let Some(compiled) = self.compiled.get_or_init(|| GlobSet::new(&self.globs).ok()) else { return self.refuses };
        compiled.matches(rest).into_iter().any(|glob| glob == 1 || !self.only_folders || path.is_dir())
    }
}

/// The longest plain text in a glob or, if it has none, the names of the folder that it starts in.
fn literals(glob: &str, base: &Folder) -> Vec<Vec<u8>> {
    let simple = glob.split(['[', '{', '\\']).next().unwrap_or_default();
    let name = |path: &Path| path.file_name().unwrap_or("/".as_ref()).as_encoded_bytes().to_vec();
    match simple.split(['*', '?', '/']).filter(|text| !text.is_empty()).max_by_key(|text| text.len()) {
        Some(text) => vec![text.into()],
        None => vec![name(&base.named), name(&base.real)],
    }
}
