//! Finds instruction files and follows their imports. Everything here blocks.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::GlobSet;

use crate::{
    files::{Reach, Unread, note_garbled, note_unread, read_text},
    front_matter::FrontMatter,
    layout::{Places, glob_set},
    markdown::{locate, references, without_comments},
};

const MAX_IMPORT_HOPS: usize = 4;
/// These two bound the start, and then each folder that is entered.
pub(super) const MAX_TOTAL_BYTES: usize = 512 * 1024;
const MAX_LOOKUPS: usize = 2_000;

const CLAUDE_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];

/// One file, ready to be told.
pub(super) struct Instruction {
    pub(super) key: String,
    pub(super) text: String,
    /// The files that it waits for, if it does.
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
struct Origin {
    owner: &'static str,
    /// Words that follow the file's name, on where it holds.
    extent: String,
    reach: Reach,
    excludable: bool,
    condition: Option<Arc<Condition>>,
}

impl Origin {
    fn new(owner: &'static str, reach: Reach) -> Self {
        Self { owner, extent: String::new(), reach, excludable: true, condition: None }
    }
}

pub(super) struct Loader<'a> {
    places: &'a Places,
    /// Files that are told unconditionally, so that nothing need import them again.
    seen: HashSet<PathBuf>,
    bytes: usize,
    lookups: usize,
    pub(super) found: Vec<Instruction>,
    pub(super) notices: Vec<String>,
}

impl<'a> Loader<'a> {
    pub(super) fn new(places: &'a Places) -> Self {
        Self { places, seen: HashSet::new(), bytes: 0, lookups: 0, found: Vec::new(), notices: Vec::new() }
    }

    /// Loads what applies from the start, the most general first. Tells whether `AGENTS.md` files stand in.
    pub(super) fn load_start(&mut self) -> bool {
        let places = self.places;
        let layout = &places.layout;
        if let Some(folder) = &layout.managed_folder {
            let origin = Origin { excludable: false, ..Origin::new("the organisation", Reach::anywhere()) };
            self.file(&folder.join("CLAUDE.md"), &origin);
            self.rules(&folder.join(".claude/rules"), &layout.root, &origin);
        }
        if let Some(folder) = places.user_folder() {
            let origin = Origin::new("the user", Reach::anywhere());
            self.file(&folder.join("CLAUDE.md"), &origin);
            self.rules(&folder.join("rules"), &layout.root, &origin);
        }
        let mut use_agents = false;
        if layout.project_source || layout.local_source {
            let folders: Vec<_> = layout.root.ancestors().collect();
            use_agents = !folders.iter().any(|folder| self.has_claude_file(folder));
            for folder in folders.into_iter().rev() {
                self.folder(
                    folder,
                    &Origin::new("the project", places.reach(folder)),
                    layout.project_source,
                    use_agents,
                );
            }
        }
        for folder in &layout.extra_folders {
            self.load_folder(folder, places.reach(folder), true, true);
        }
        use_agents
    }

    /// Loads the files of a folder that is not the root or above it, which hold only there.
    pub(super) fn load_folder(&mut self, folder: &Path, reach: Reach, shared: bool, use_agents: bool) {
        let extent = format!(", for work in {}/", self.places.shown(folder));
        let origin = Origin { extent, ..Origin::new("the project", reach) };
        self.folder(folder, &origin, shared, use_agents && !self.has_claude_file(folder));
    }

    fn has_claude_file(&self, folder: &Path) -> bool {
        let applies = |name: &str| !name.starts_with(".claude") || self.places.config_of(folder).is_some();
        CLAUDE_FILES.iter().any(|name| folder.join(name).exists() && applies(name))
    }

    fn folder(&mut self, folder: &Path, origin: &Origin, shared: bool, use_agents: bool) {
        if shared {
            self.file(&folder.join(if use_agents { "AGENTS.md" } else { "CLAUDE.md" }), origin);
            if let Some(config) = self.places.config_of(folder) {
                self.file(&config.join("CLAUDE.md"), origin);
                self.rules(&config.join("rules"), folder, origin);
            }
        }
        if self.places.layout.local_source {
            self.file(&folder.join("CLAUDE.local.md"), origin);
        }
    }

    fn rules(&mut self, folder: &Path, base: &Path, origin: &Origin) {
        for file in origin.reach.markdown_below(folder, &mut self.notices) {
            let Some((real, text)) = self.read(&file, origin, &HashSet::new()) else { continue };
            let (front, body) = FrontMatter::split(&text).unwrap_or((FrontMatter::default(), &text));
            self.bytes += text.len() - body.len();
            let (paths, mut origin) = (front.globs("paths"), origin.clone());
            if !paths.is_empty() {
                match glob_set(paths.iter().map(|glob| anchored(glob))) {
                    Ok(globs) => {
                        origin.extent = format!(", for files that match {}", paths.join(" or "));
                        origin.condition = Some(Arc::new(Condition { base: base.to_path_buf(), globs }));
                    }
                    Err(cause) => self.notices.push(format!("{} applies to every file: {cause}.", file.display())),
                }
            }
            self.add(&file, real, body, &origin, 0, &mut HashSet::new());
        }
    }

    fn file(&mut self, file: &Path, origin: &Origin) {
        if let Some((real, text)) = self.read(file, origin, &HashSet::new()) {
            self.add(file, real, &text, origin, 0, &mut HashSet::new());
        }
    }

    fn read(&mut self, file: &Path, origin: &Origin, family: &HashSet<PathBuf>) -> Option<(PathBuf, String)> {
        let layout = &self.places.layout;
        let excluded = |path: &Path| {
            let from_root = path.strip_prefix(&layout.root).unwrap_or(path);
            origin.excludable && (layout.excludes.is_match(path) || layout.excludes.is_match(from_root))
        };
        if excluded(file) || self.bytes > MAX_TOTAL_BYTES {
            return None;
        }
        let read = origin.reach.resolve(file).and_then(|real| {
            if excluded(&real) || self.seen.contains(&real) || family.contains(&real) {
                return Err(Unread::Missing);
            }
            read_text(&real).map(|text| (real, text))
        });
        let read = read.inspect_err(|cause| note_unread(&mut self.notices, file, cause));
        read.ok().inspect(|(_, text)| note_garbled(&mut self.notices, file, text))
    }

    /// `family` holds what the same first file has brought in.
    fn add(
        &mut self,
        file: &Path,
        real: PathBuf,
        text: &str,
        origin: &Origin,
        hops: usize,
        family: &mut HashSet<PathBuf>,
    ) {
        let shown = self.places.shown(if hops == 0 { file } else { &real }).to_string();
        self.bytes += text.len() + shown.len() + origin.extent.len();
        if self.bytes > MAX_TOTAL_BYTES {
            let limit = MAX_TOTAL_BYTES / 1024;
            self.notices
                .push(format!("Skipped {shown} and all instruction files after it: they pass {limit} KiB in all."));
            return;
        }
        let text = without_comments(text);
        let text = text.trim_start_matches('\n').trim_end();
        if !text.is_empty() {
            let Origin { owner, extent, .. } = origin;
            self.found.push(Instruction {
                key: format!("instructions:{}", self.places.portable_name(&real)),
                text: format!(
                    "Standing instructions from {owner} ({shown}){extent}:\n<instructions>\n{text}\n</instructions>"
                ),
                condition: origin.condition.clone(),
            });
        }
        let base = real.parent().unwrap_or(&real).to_path_buf();
        if origin.condition.is_none() { &mut self.seen } else { &mut *family }.insert(real);
        for reference in references(text) {
            self.lookups += 1;
            if self.lookups > MAX_LOOKUPS {
                self.notices
                    .push(format!("Skipped imports of {shown}: more than {MAX_LOOKUPS} `@` references in all."));
                return;
            }
            // What names no file is a handle or a package, not an import.
            let target = locate(&reference, &base, self.places.layout.home.as_deref()).filter(|path| !path.is_dir());
            let Some(target) = target else { continue };
            let Some((real, text)) = self.read(&target, origin, family) else { continue };
            if hops == MAX_IMPORT_HOPS {
                self.notices
                    .push(format!("Skipped @{reference} in {shown}: imports go {MAX_IMPORT_HOPS} deep at most."));
            } else {
                self.add(&target, real, &text, origin, hops + 1, family);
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
