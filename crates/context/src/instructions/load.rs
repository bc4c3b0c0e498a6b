//! Finds instruction files and follows their imports. Everything here blocks.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::GlobSet;

use crate::{
    files::{ReadBoundary, ReadError, note_invalid_text, note_skipped, read_text},
    front_matter::FrontMatter,
    layout::{ResolvedLayout, glob_set},
    markdown::{locate, references, without_comments},
};

const MAX_IMPORT_HOPS: usize = 4;
/// This and `MAX_LOOKUPS` apply once to the initial files, and again to each folder that is entered.
pub(super) const MAX_TOTAL_BYTES: usize = 512 * 1024;
const MAX_LOOKUPS: usize = 2_000;

const LOCAL_FILE: &str = "CLAUDE.local.md";
const CLAUDE_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", LOCAL_FILE];

/// One instruction file, formatted for the model.
pub(super) struct Instruction {
    pub(super) key: String,
    pub(super) text: String,
    /// For a rule with `paths`, the files that must be touched before it applies.
    pub(super) condition: Option<Arc<Condition>>,
}

pub(super) struct Condition {
    base: PathBuf,
    globs: GlobSet,
}

impl Condition {
    pub(super) fn matches(&self, file: &Path) -> bool {
        // A glob that matches a folder covers all that is in it.
        file.strip_prefix(&self.base).is_ok_and(|rest| rest.ancestors().any(|path| self.globs.is_match(path)))
    }
}

/// What a file has in common with those that it imports.
#[derive(Clone)]
struct FileOrigin {
    owner: &'static str,
    /// A phrase after the file's name that says where its instructions apply.
    applies_to: String,
    boundary: ReadBoundary,
    excludable: bool,
    condition: Option<Arc<Condition>>,
}

impl FileOrigin {
    fn new(owner: &'static str, boundary: ReadBoundary) -> Self {
        Self { owner, applies_to: String::new(), boundary, excludable: true, condition: None }
    }
}

pub(super) struct Loader<'a> {
    resolved: &'a ResolvedLayout,
    /// Files that are loaded unconditionally, and so are not imported again.
    seen: HashSet<PathBuf>,
    bytes: usize,
    lookups: usize,
    pub(super) found: Vec<Instruction>,
    pub(super) notices: Vec<String>,
}

impl<'a> Loader<'a> {
    pub(super) fn new(resolved: &'a ResolvedLayout) -> Self {
        Self { resolved, seen: HashSet::new(), bytes: 0, lookups: 0, found: Vec::new(), notices: Vec::new() }
    }

    /// Loads the initial files, the most general first. Returns whether `AGENTS.md` is used in place of `CLAUDE.md`.
    pub(super) fn load_start(&mut self) -> bool {
        let resolved = self.resolved;
        let layout = &resolved.layout;
        if let Some(folder) = &layout.managed_folder {
            let origin =
                FileOrigin { excludable: false, ..FileOrigin::new("the organisation", ReadBoundary::anywhere()) };
            self.file(&folder.join("CLAUDE.md"), &origin);
            self.rules(&folder.join(".claude/rules"), &layout.root, &origin);
        }
        if let Some(folder) = resolved.user_folder() {
            let origin = FileOrigin::new("the user", ReadBoundary::anywhere());
            self.file(&folder.join("CLAUDE.md"), &origin);
            self.rules(&folder.join("rules"), &layout.root, &origin);
        }
        let mut use_agents = false;
        if layout.project_source || layout.local_source {
            let folders =
                resolved.instruction_folders().into_iter().map(|folder| (folder, resolved.is_in_other_tree(folder)));
            let folders: Vec<_> = folders.collect();
            use_agents = !folders.iter().any(|(folder, is_other)| !is_other && self.has_claude_file(folder));
            for (folder, is_other) in folders.into_iter().rev() {
                // A worktree has its own version of what is committed, and usually lacks the local file.
                if !(is_other && resolved.checkout.join(LOCAL_FILE).exists()) {
                    let origin = FileOrigin::new("the project", resolved.boundary(folder));
                    self.folder(folder, &origin, layout.project_source && !is_other, use_agents);
                }
            }
        }
        for folder in &layout.extra_folders {
            self.load_folder(folder, resolved.boundary(folder), true, true);
        }
        use_agents
    }

    /// Loads the files of a subfolder or an extra folder, which apply only to work there.
    pub(super) fn load_folder(&mut self, folder: &Path, boundary: ReadBoundary, shared: bool, use_agents: bool) {
        let applies_to = format!(", for work in {}/", self.resolved.shown(folder));
        let origin = FileOrigin { applies_to, ..FileOrigin::new("the project", boundary) };
        self.folder(folder, &origin, shared, use_agents && !self.has_claude_file(folder));
    }

    fn has_claude_file(&self, folder: &Path) -> bool {
        let applies = |name: &str| !name.starts_with(".claude") || self.resolved.config_of(folder).is_some();
        CLAUDE_FILES.iter().any(|name| folder.join(name).exists() && applies(name))
    }

    fn folder(&mut self, folder: &Path, origin: &FileOrigin, shared: bool, use_agents: bool) {
        if shared {
            self.file(&folder.join(if use_agents { "AGENTS.md" } else { "CLAUDE.md" }), origin);
            if let Some(config) = self.resolved.config_of(folder) {
                self.file(&config.join("CLAUDE.md"), origin);
                self.rules(&config.join("rules"), folder, origin);
            }
        }
        if self.resolved.layout.local_source {
            self.file(&folder.join(LOCAL_FILE), origin);
        }
    }

    fn rules(&mut self, folder: &Path, base: &Path, origin: &FileOrigin) {
        for file in origin.boundary.markdown_below(folder, &mut self.notices) {
            let Some((real, text)) = self.read(&file, origin, &HashSet::new()) else { continue };
            let (front, body) = FrontMatter::split(&text).unwrap_or((FrontMatter::default(), &text));
            self.bytes += text.len() - body.len();
            let (paths, mut origin) = (front.globs("paths"), origin.clone());
            if !paths.is_empty() {
                match glob_set(paths.iter().map(|glob| anchored(glob))) {
                    Ok(globs) => {
                        origin.applies_to = format!(", for files that match {}", paths.join(" or "));
                        origin.condition = Some(Arc::new(Condition { base: base.to_path_buf(), globs }));
                    }
                    Err(cause) => self.notices.push(format!("{} applies to every file: {cause}.", file.display())),
                }
            }
            self.add(&file, real, body, &origin, 0, &mut HashSet::new());
        }
    }

    fn file(&mut self, file: &Path, origin: &FileOrigin) {
        if let Some((real, text)) = self.read(file, origin, &HashSet::new()) {
            self.add(file, real, &text, origin, 0, &mut HashSet::new());
        }
    }

    fn read(&mut self, file: &Path, origin: &FileOrigin, imported: &HashSet<PathBuf>) -> Option<(PathBuf, String)> {
        let layout = &self.resolved.layout;
        let excluded = |path: &Path| {
            let from_root = path.strip_prefix(&layout.root).unwrap_or(path);
            origin.excludable && (layout.excludes.is_match(path) || layout.excludes.is_match(from_root))
        };
        if excluded(file) || self.bytes > MAX_TOTAL_BYTES {
            return None;
        }
        let read = origin.boundary.resolve(file).and_then(|real| {
            if excluded(&real) || self.seen.contains(&real) || imported.contains(&real) {
                return Err(ReadError::Missing);
            }
            read_text(&real).map(|text| (real, text))
        });
        let read = read.inspect_err(|cause| note_skipped(&mut self.notices, file, cause));
        read.ok().inspect(|(_, text)| note_invalid_text(&mut self.notices, file, text))
    }

    /// Adds a file and follows its imports. `imported` holds the files that the same top-level file has already brought
    /// in.
    fn add(
        &mut self,
        file: &Path,
        real: PathBuf,
        text: &str,
        origin: &FileOrigin,
        hops: usize,
        imported: &mut HashSet<PathBuf>,
    ) {
        let shown = self.resolved.shown(if hops == 0 { file } else { &real }).to_string();
        self.bytes += text.len() + shown.len() + origin.applies_to.len();
        if self.bytes > MAX_TOTAL_BYTES {
            let limit = MAX_TOTAL_BYTES / 1024;
            self.notices
                .push(format!("Skipped {shown} and all instruction files after it: they pass {limit} KiB in all."));
            return;
        }
        let text = without_comments(text);
        let text = text.trim_start_matches('\n').trim_end();
        if !text.is_empty() {
            let FileOrigin { owner, applies_to, .. } = origin;
            self.found.push(Instruction {
                key: format!("instructions:{}", self.resolved.portable_name(&real)),
                text: format!(
                    "Standing instructions from {owner} ({shown}){applies_to}:\n<instructions>\n{text}\n</instructions>"
                ),
                condition: origin.condition.clone(),
            });
        }
        let base = real.parent().unwrap_or(&real).to_path_buf();
        if origin.condition.is_none() { &mut self.seen } else { &mut *imported }.insert(real);
        for reference in references(text) {
            self.lookups += 1;
            if self.lookups > MAX_LOOKUPS {
                self.notices
                    .push(format!("Skipped imports of {shown}: more than {MAX_LOOKUPS} `@` references in all."));
                return;
            }
            // What names no file is a handle or a package, not an import.
            let target = locate(&reference, &base, self.resolved.layout.home.as_deref()).filter(|path| !path.is_dir());
            let Some(target) = target else { continue };
            let Some((real, text)) = self.read(&target, origin, imported) else { continue };
            if hops == MAX_IMPORT_HOPS {
                self.notices
                    .push(format!("Skipped @{reference} in {shown}: imports go {MAX_IMPORT_HOPS} deep at most."));
            } else {
                self.add(&target, real, &text, origin, hops + 1, imported);
            }
        }
    }
}

/// As in `.gitignore`, a glob with no slash before its end matches at any depth.
fn anchored(glob: &str) -> String {
    let glob = glob.trim_end_matches('/');
    if glob.contains('/') {
        glob.trim_start_matches("./").trim_start_matches('/').to_owned()
    } else {
        format!("**/{glob}")
    }
}
