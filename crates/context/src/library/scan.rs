//! Walks the folders that hold definitions, in order of precedence. Everything here blocks.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::context::parse_slash_command;

use super::{
    Definitions, Plugin,
    definition::{Definition, Source},
};
use crate::{
    Error,
    files::{cap_notices, note_invalid_text, note_skipped},
    front_matter::FrontMatter,
    layout::ResolvedLayout,
};

const MAX_TOTAL_BYTES: usize = 16 * 1024 * 1024;
const MAX_NAME_BYTES: usize = 128;

pub(super) fn scan(resolved: &ResolvedLayout) -> Result<Definitions, Error> {
    let layout = &resolved.layout;
    let trusted = |folder: PathBuf| (folder, Source::trusted());
    let managed: Vec<_> = layout.managed_folder.iter().map(|folder| trusted(folder.join(".claude"))).collect();
    let user: Vec<_> = resolved.user_folder().iter().map(|folder| trusted(folder.to_path_buf())).collect();
    let in_checkout =
        layout.root.ancestors().take_while(|folder| layout.project_source && folder.starts_with(&resolved.checkout));
    let project: Vec<_> = in_checkout
        .chain(layout.extra_folders.iter().map(PathBuf::as_path))
        .filter_map(|folder| {
            let source = Source { trusted: layout.trusted, boundary: resolved.boundary(folder), plugin: None };
            Some((resolved.config_of(folder)?, source))
        })
        .collect();

    let (definitions, notices, taken) = Default::default();
    let mut scan = Scan { root: &layout.root, definitions, notices, taken, bytes: 0 };
    let plugins = layout.plugin_folders.iter().map(|folder| scan.plugin(folder)).collect::<Result<Vec<_>, _>>()?;
    let own_skills = user.iter().chain(&project).filter(|_| layout.own_skills);
    for (folder, source) in managed.iter().chain(own_skills).chain(&plugins) {
        scan.skills(&folder.join("skills"), source);
        scan.commands(&folder.join("commands"), source);
    }
    let own_agents = project.iter().chain(&user).filter(|_| layout.own_agents);
    for (folder, source) in managed.iter().chain(own_agents).chain(&plugins) {
        scan.agents(&folder.join("agents"), source);
    }
    for (folder, source) in [&managed, &project, &user, &plugins].into_iter().flatten() {
        scan.output_styles(&folder.join("output-styles"), source);
    }
    Ok(Definitions { notices: cap_notices(scan.notices), ..scan.definitions })
}

struct Scan<'a> {
    root: &'a Path,
    definitions: Definitions,
    notices: Vec<String>,
    /// The file that has each name of each kind.
    taken: BTreeMap<(&'static str, String), PathBuf>,
    bytes: usize,
}

impl Scan<'_> {
    fn plugin(&mut self, folder: &Path) -> Result<(PathBuf, Source), Error> {
        let plugin = Plugin::read(folder, &mut self.notices)
            .map_err(|cause| Error::Plugin { folder: folder.to_path_buf(), cause })?;
        let source = Source { plugin: Some(Arc::new(plugin.clone())), ..Source::trusted() };
        let folder = plugin.path.clone();
        self.definitions.plugins.push(plugin);
        Ok((folder, source))
    }

    fn skills(&mut self, top: &Path, source: &Source) {
        for folder in source.boundary.entries(top, &mut self.notices) {
            // On macOS and Windows, where many are written, the case of the name does not matter.
            match ["SKILL.md", "skill.md", "Skill.md"].iter().map(|name| folder.join(name)).find(|file| file.exists()) {
                Some(file) => {
                    self.skill(&file, &folder.file_name().unwrap_or_default().to_string_lossy(), false, source)
                }
                None if folder.ends_with("README.md") => {}
                None => self.skip(&folder, "a skill is a folder that holds SKILL.md"),
            }
        }
    }

    fn commands(&mut self, top: &Path, source: &Source) {
        for file in source.boundary.markdown_below(top, &mut self.notices) {
            let name = file.strip_prefix(top).unwrap_or(&file).with_extension("").to_string_lossy().replace('/', ":");
            self.skill(&file, &name, true, source);
        }
    }

    fn skill(&mut self, file: &Path, name: &str, is_command: bool, source: &Source) {
        let name = source.qualified(name);
        if parse_slash_command(&format!("/{name}")) != Some((&name, "")) {
            return self.skip(file, "a name may hold only letters, digits and `-_:.`");
        }
        let Some((front, body)) = self.read(file, source) else { return };
        if body.is_empty() && !front.has("description") {
            self.skip(file, "it is empty");
        } else if self.claim("skill", &name, file) {
            let definition = Definition { file, front: &front, body: &body, source, notices: &mut self.notices };
            match definition.skill(name.clone(), is_command, self.root) {
                Ok(skill) => drop(self.definitions.skills.insert(name, skill)),
                Err(cause) => self.skip(file, &cause),
            }
        }
    }

    fn agents(&mut self, top: &Path, source: &Source) {
        for file in source.boundary.markdown_below(top, &mut self.notices) {
            let Some((front, body)) = self.read(&file, source) else { continue };
            match (Definition { file: &file, front: &front, body: &body, source, notices: &mut self.notices }).agent() {
                Ok(agent) if self.claim("agent", &agent.name, &file) => {
                    self.definitions.agents.insert(agent.name.clone(), agent);
                }
                Err(cause) if !file.ends_with("README.md") => self.skip(&file, &cause),
                _ => {}
            }
        }
    }

    fn output_styles(&mut self, top: &Path, source: &Source) {
        for file in source.boundary.markdown_below(top, &mut self.notices) {
            let Some((front, body)) = self.read(&file, source) else { continue };
            let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let name = source.qualified(&front.word("name").unwrap_or_else(stem));
            if self.claim("style", &name, &file) {
                self.definitions.output_styles.insert(name, body);
            }
        }
    }

    fn read(&mut self, file: &Path, source: &Source) -> Option<(FrontMatter, String)> {
        if self.bytes > MAX_TOTAL_BYTES {
            self.skip(file, &format!("the definitions before it hold more than {} MiB", MAX_TOTAL_BYTES >> 20));
            return None;
        }
        let text = source.boundary.read(file).inspect_err(|cause| note_skipped(&mut self.notices, file, cause)).ok()?;
        self.bytes += text.len();
        note_invalid_text(&mut self.notices, file, &text);
        let (front, body) = FrontMatter::split(&text).inspect_err(|cause| self.skip(file, &cause.to_string())).ok()?;
        Some((front, body.trim().to_owned()))
    }

    /// Claims a name for this file. Returns false, with a notice, if a file of higher precedence has it.
    fn claim(&mut self, kind: &'static str, name: &str, file: &Path) -> bool {
        let key = (kind, name.to_owned());
        let cause = match self.taken.get(&key) {
            Some(winner) if winner == file => return false,
            Some(winner) => format!("{} has the same name", winner.display()),
            None if name.len() > MAX_NAME_BYTES => format!("its name is longer than {MAX_NAME_BYTES} bytes"),
            None => return self.taken.insert(key, file.to_path_buf()).is_none(),
        };
        self.skip(file, &cause);
        false
    }

    fn skip(&mut self, file: &Path, cause: &str) {
        self.notices.push(format!("Skipped {}: {cause}.", file.display()));
    }
}
