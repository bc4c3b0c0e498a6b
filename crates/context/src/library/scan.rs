//! Walks the folders that hold definitions, in order of precedence. Everything here blocks.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use agent_core::context::parse_slash_command;

use super::{
    Definitions, Plugin, Skill,
    definition::{Definition, Source},
};
use crate::{
    Error, Layout,
    files::{cap_notices, note_invalid_text, note_skipped},
    front_matter::FrontMatter,
    layout::ResolvedLayout,
};

const MAX_TOTAL_BYTES: usize = 16 * 1024 * 1024;
const MAX_NAME_BYTES: usize = 128;

/// The files and folders that hold one source's definitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Folders {
    pub(super) skills: Vec<PathBuf>,
    pub(super) commands: Vec<PathBuf>,
    pub(super) agents: Vec<PathBuf>,
    pub(super) output_styles: Vec<PathBuf>,
}

impl Folders {
    pub(super) fn usual(top: &Path) -> Self {
        let [skills, commands, agents, output_styles] =
            ["skills", "commands", "agents", "output-styles"].map(|name| vec![top.join(name)]);
        Self { skills, commands, agents, output_styles }
    }
}

pub(super) fn scan(resolved: &ResolvedLayout) -> Result<Definitions, Error> {
    let layout = &resolved.layout;
    let trusted = |folder: &Path| (Folders::usual(folder), Source::trusted());
    let managed: Vec<_> = layout.managed_folder.iter().map(|folder| trusted(&folder.join(".claude"))).collect();
    let user: Vec<_> = resolved.user_folder().into_iter().map(trusted).collect();
    let in_checkout =
        layout.root.ancestors().take_while(|folder| layout.project_source && folder.starts_with(&resolved.checkout));
    let project: Vec<_> = in_checkout
        .chain(layout.extra_folders.iter().map(PathBuf::as_path))
        .filter_map(|folder| {
            let distrust = (!layout.trusted).then_some("the project is not trusted");
            let source = Source { distrust, boundary: resolved.boundary(folder), ..Source::trusted() };
            Some((Folders::usual(&resolved.config_of(folder)?), source))
        })
        .collect();

    let mut scan = Scan::new(&layout.root);
    scan.plugins(layout)?;
    let plugins = scan.definitions.plugins.iter().map(|plugin| (plugin.folders.clone(), Source::of_plugin(plugin)));
    let plugins: Vec<_> = plugins.collect();
    let own_skills = user.iter().chain(&project).filter(|_| layout.own_skills);
    for (folders, source) in managed.iter().chain(own_skills).chain(&plugins) {
        folders.skills.iter().for_each(|top| scan.skills(top, source));
        folders.commands.iter().for_each(|top| scan.commands(top, source));
    }
    let own_agents = project.iter().chain(&user).filter(|_| layout.own_agents);
    for (folders, source) in managed.iter().chain(own_agents).chain(&plugins) {
        folders.agents.iter().for_each(|top| scan.agents(top, source));
    }
    for (folders, source) in [&managed, &project, &user, &plugins].into_iter().flatten() {
        folders.output_styles.iter().for_each(|top| scan.output_styles(top, source));
    }
    Ok(Definitions { notices: cap_notices(scan.notices), ..scan.definitions })
}

/// The skills of a subfolder that the model has entered, and notices about them. Their names begin with its path.
pub(super) fn scan_subfolder(folder: &Path, resolved: &ResolvedLayout) -> (Vec<Skill>, Vec<String>) {
    let Some(config) = resolved.config_of(folder) else { return Default::default() };
    let path = folder.strip_prefix(&resolved.layout.root).ok().or(folder.file_name().map(Path::new));
    let prefix = path.unwrap_or(folder).to_string_lossy().replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    let source = Source {
        distrust: Some("a subfolder's skill is read in mid-run, when a command may have written it"),
        boundary: resolved.confined(folder),
        prefix: Some(prefix),
        plugin: None,
    };
    let mut scan = Scan::new(&resolved.layout.root);
    scan.skills(&config.join("skills"), &source);
    (scan.definitions.skills.into_values().collect(), scan.notices)
}

struct Scan<'a> {
    root: &'a Path,
    definitions: Definitions,
    notices: Vec<String>,
    /// The file that has each name of each kind.
    taken: BTreeMap<(&'static str, String), PathBuf>,
    bytes: usize,
}

impl<'a> Scan<'a> {
    fn new(root: &'a Path) -> Self {
        let (definitions, notices, taken) = Default::default();
        Self { root, definitions, notices, taken, bytes: 0 }
    }

    fn plugins(&mut self, layout: &Layout) -> Result<(), Error> {
        let (user_folder, plugins) = (layout.user_folder.as_deref(), &mut self.definitions.plugins);
        for folder in &layout.plugin_folders {
            let plugin = Plugin::read(folder, None, user_folder, &mut self.notices);
            plugins.push(plugin.map_err(|cause| Error::Plugin { folder: folder.clone(), cause })?);
        }
        for installed in &layout.installed_plugins {
            let plugin = Plugin::read(&installed.folder, Some(installed), user_folder, &mut self.notices);
            let plugin = plugin.and_then(|plugin| match plugins.iter().find(|other| other.name == plugin.name) {
                Some(other) => Err(format!("{} has the same name", other.path.display())),
                None => Ok(plugin),
            });
            match plugin {
                Ok(plugin) => plugins.push(plugin),
                Err(cause) => self.notices.push(format!("Skipped the plugin {}: {cause}.", installed.id)),
            }
        }
        Ok(())
    }

    /// Reads a folder of skills. A plugin's manifest may also name one skill's folder or file.
    fn skills(&mut self, top: &Path, source: &Source) {
        let named = source.plugin.as_ref().map_or(&[][..], |plugin| &plugin.folders.skills);
        let own_file = || if top.is_file() { Some(top.to_owned()) } else { skill_file(top) };
        if let Some(file) = source.plugin.as_ref().and_then(|_| own_file()) {
            return self.skill_in_folder(&file, source);
        }
        for folder in source.boundary.entries(top, &mut self.notices) {
            let is_plugin = folder.join(".claude-plugin/plugin.json").exists() && source.plugin.is_none();
            match skill_file(&folder) {
                Some(file) => self.skill_in_folder(&file, source),
                None if is_plugin => self.skip(&folder, "it is a plugin; load it with --plugin-dir"),
                None if folder.ends_with("README.md") || named.iter().any(|path| path.starts_with(&folder)) => {}
                None => self.skip(&folder, "a skill is a folder that holds SKILL.md"),
            }
        }
    }

    fn skill_in_folder(&mut self, file: &Path, source: &Source) {
        let folder = file.parent().unwrap_or(file);
        let name = match source.plugin.as_ref().filter(|plugin| plugin.path == folder) {
            // An installed plugin's folder is named after its version.
            Some(plugin) => {
                let own = || FrontMatter::split(&source.boundary.read(file).ok()?).ok()?.0.word("name");
                own().unwrap_or_else(|| plugin.name.clone())
            }
            None => folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        };
        self.skill(file, &name, false, source);
    }

    /// This file, or the Markdown files in and below this folder.
    fn files(&mut self, top: &Path, source: &Source) -> Vec<PathBuf> {
        let is_file = source.plugin.is_some() && top.is_file();
        if is_file { vec![top.to_owned()] } else { source.boundary.markdown_below(top, &mut self.notices) }
    }

    fn commands(&mut self, top: &Path, source: &Source) {
        for file in self.files(top, source) {
            let folder = top.parent().filter(|_| file == top).unwrap_or(top);
            let name = file.strip_prefix(folder).unwrap_or(&file).with_extension("");
            self.skill(&file, &name.to_string_lossy().replace('/', ":"), true, source);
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
        for file in self.files(top, source) {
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
        for file in self.files(top, source) {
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

/// On macOS and Windows, where many skills are written, the case of the file's name does not matter.
fn skill_file(folder: &Path) -> Option<PathBuf> {
    ["SKILL.md", "skill.md", "Skill.md"].iter().map(|name| folder.join(name)).find(|file| file.exists())
}
