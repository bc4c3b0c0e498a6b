//! Judges a shell command, step by step.

use std::{mem, path::Path};

use agent_core::{Behavior, PermissionMode};

use super::{Findings, folders::Folders, suggestion};
use crate::{
    analysis::{has_harmless_assignments, is_no_file, may_be_socket},
    place::{Place, normalize, resolve},
    programs::{self, Kind, Touch, Usage, wrappers},
    rule::Phrase,
    shell::{self, Command, Shape, Step, Word},
    state::View,
};

/// How many directory entries are looked at for the patterns of one command.
const MAX_ENTRIES: usize = 10_000;
/// How many scripts within the command, as of `sh -c`, are read.
const MAX_SCRIPTS: usize = 32;

pub(super) struct CommandJudge<'a> {
    pub(super) view: &'a View,
    pub(super) cwd: &'a Path,
    pub(super) findings: &'a mut Findings,
    pub(super) folders: Folders,
    pub(super) entries_left: usize,
    pub(super) scripts_left: usize,
    /// Whether the steps at hand are guesses at text that is not understood.
    pub(super) is_guessing: bool,
    tool: &'a str,
}

/// A piece of a command as messages quote it.
pub(super) fn shown(text: &str) -> String {
    let cut = text.char_indices().nth(120).map(|(at, _)| &text[..at]);
    cut.map_or_else(|| format!("`{text}`"), |start| format!("`{start}…`"))
}

impl<'a> CommandJudge<'a> {
    pub(super) fn new(view: &'a View, tool: &'a str, cwd: &'a Path, findings: &'a mut Findings) -> Self {
        let folders = Folders::new(cwd);
        Self {
            view,
            cwd,
            findings,
            folders,
            entries_left: MAX_ENTRIES,
            scripts_left: MAX_SCRIPTS,
            is_guessing: false,
            tool,
        }
    }

    /// `is_allowed` says that the mode or a rule allows every call of the tool. In plan mode that is not enough.
    pub(super) fn judge(mut self, source: &str, is_allowed: bool) {
        let is_planning = self.view.mode() == PermissionMode::Plan;
        let is_allowed = (is_allowed || self.view.setup.commands_are_contained) && !is_planning;
        let whole = source.trim_ascii();
        self.guard_whole(whole);
        let is_spelled_out = self.allow_phrases().any(|phrase| phrase.spells_out(whole));
        self.script(source, is_allowed || is_spelled_out);
    }

    /// Guards every step and, unless `is_allowed`, looks for what allows each.
    pub(super) fn script(&mut self, source: &str, mut is_allowed: bool) {
        let was_guessing = self.is_guessing;
        let mut outer = vec![self.folders.clone()];
        let steps = shell::parse(source).unwrap_or_else(|doubt| {
            self.findings.may_match_rule = true;
            self.is_guessing = true;
            if !mem::replace(&mut is_allowed, true) {
                self.need_whole_tool(format!("The command cannot be checked against the rules, because {doubt}."));
            }
            shell::guess(source)
        });
        for step in steps {
            match step {
                Step::Enter => {
                    let inner = self.folders.for_subshell();
                    outer.push(mem::replace(&mut self.folders, inner));
                }
                Step::Leave => self.folders = outer.pop().unwrap_or_else(|| Folders::new(self.cwd)),
                Step::Break => self.folders.loosen(),
                Step::Run(command) => self.run(&command, is_allowed),
            }
        }
        self.folders = outer.swap_remove(0);
        self.is_guessing = was_guessing;
    }

    fn run(&mut self, command: &Command, is_allowed: bool) {
        self.guard(command);
        let layers = wrappers::layers(&command.words);
        let words = layers.last().map_or(&[][..], Vec::as_slice);
        let destination = destination(words);
        if !is_allowed {
            let usage = match &destination {
                Some(folder) if words[0].text == "cd" => {
                    Usage { kind: Kind::Reader, paths: vec![(folder.clone(), Touch::List)] }
                }
                _ => programs::usage(words),
            };
            self.require_program(command, &layers, &usage);
            command.reads.iter().for_each(|path| self.require_redirection(path, false));
            command.writes.iter().for_each(|path| self.require_redirection(path, true));
            if destination.is_some() && command.in_loop {
                self.need_whole_tool(
                    "The command changes folder inside a loop, so its paths are not known.".to_owned(),
                );
            }
        }
        if let Some(folder) = destination {
            let paths = self.paths(&folder);
            self.folders.is_lost |= !paths.is_complete;
            // Bash takes `..` off the path as typed, and follows links first only if that fails.
            let targets = paths.known.iter().flat_map(|path| [normalize(path), resolve(path)]);
            self.folders.change(targets, command.gates_next && layers.len() == 1 && paths.is_complete);
        }
    }

    fn allow_phrases(&self) -> impl Iterator<Item = &'a Phrase> + use<'a> {
        self.view.rules(Behavior::Allow).filter_map(|rule| rule.command())
    }

    fn need_whole_tool(&mut self, reason: String) {
        let rule = (self.view.mode() != PermissionMode::Plan).then(|| self.tool.to_owned());
        self.findings.need(reason, rule, None);
    }

    fn require_program(&mut self, command: &Command, layers: &[Vec<Word>], usage: &Usage) {
        let is_harmless = has_harmless_assignments(command);
        let typed = command.typed.join(" ");
        let mut spellings = Vec::new();
        for (index, words) in layers.iter().enumerate() {
            for spell in [Word::canonical, (|word| &word.raw) as fn(&Word) -> &str] {
                let join =
                    |assignments: &[Word]| assignments.iter().chain(words).map(spell).collect::<Vec<_>>().join(" ");
                spellings.extend((index == 0).then(|| join(&command.assignments)));
                spellings.extend(is_harmless.then(|| join(&[])));
            }
        }
        let is_deceptive = usage.kind == Kind::Deceptive;
        let has_rule = self.allow_phrases().any(|phrase| {
            let fits = |text: &String| if is_deceptive { phrase.spells_out(text) } else { phrase.matches(text) };
            phrase.spells_out(&typed) || spellings.iter().any(fits)
        });
        if has_rule {
            return;
        }
        let accepts_edits = self.view.mode() == PermissionMode::AcceptEdits;
        let objection = match usage.kind {
            _ if !is_harmless => Some(", which sets a variable that can change what programs do".to_owned()),
            Kind::Reader => self.objection_to_paths(usage),
            Kind::Editor if accepts_edits => self.objection_to_paths(usage),
            Kind::RoamingReader => Some(", which may read outside the working folders".to_owned()),
            Kind::Deceptive => Some(", which may run programs or change files, so only an exact rule covers it".into()),
            Kind::Editor | Kind::Other => Some(String::new()),
        };
        let Some(objection) = objection else { return };
        let reason = format!("No rule allows the command {}{objection}.", shown(&typed));
        let rule = match layers.last() {
            _ if is_deceptive => suggestion::exact(&typed),
            Some(innermost) if is_harmless => suggestion::for_command(&typed, &[], innermost),
            _ => suggestion::for_command(&typed, &command.assignments, &command.words),
        };
        match rule {
            Some(rule) => self.findings.need(reason, Some(rule), None),
            None => self.need_whole_tool(reason),
        }
    }

    /// Why a built-in command does not run without a rule, as the end of a sentence.
    fn objection_to_paths(&mut self, usage: &Usage) -> Option<String> {
        for (word, touch) in usage.paths.iter().filter(|(word, touch)| !is_no_file(word) || *touch == Touch::Remove) {
            let paths = self.paths(word);
            if !paths.is_complete {
                return Some(format!(", since the files that {} stands for are not known", shown(&word.raw)));
            }
            for place in paths.known.iter().map(|path| Place::new(path)) {
                let path = place.target.display();
                let is_inside = match touch {
                    Touch::Write | Touch::Remove => self.view.is_writable(&place),
                    _ => self.view.is_readable(&place) || self.allows_tool("Read"),
                };
                return Some(match touch {
                    _ if !is_inside => format!(", and {path} is outside the working folders"),
                    Touch::Compare if place.target.is_dir() => format!(", which follows the links in {path}"),
                    Touch::Search if self.view.refuses_some_reads() && place.target.is_dir() => {
                        format!(
                            ", which may read files in {path} that a Read rule keeps back; the Grep tool skips them"
                        )
                    }
                    Touch::Repository if self.is_in_bare_repository(&place.target) => {
                        format!(", since git may obey a bare repository's configuration in {path}")
                    }
                    _ => continue,
                });
            }
        }
        None
    }

    /// A checkout can carry a bare repository, whose configuration names programs for git to run.
    fn is_in_bare_repository(&self, folder: &Path) -> bool {
        let mut candidates = folder.ancestors().take_while(|folder| !folder.join(".git").exists());
        candidates.any(|folder| folder.join("HEAD").is_file() && !folder.ends_with(".git"))
    }

    fn allows_tool(&self, tool: &str) -> bool {
        self.view.rules(Behavior::Allow).any(|rule| rule.covers_tool(tool))
    }

    fn require_redirection(&mut self, word: &Word, writes: bool) {
        if is_no_file(word) {
            return;
        }
        let paths = self.paths(word);
        if !paths.is_complete || may_be_socket(word) {
            let target = shown(&word.raw);
            return self.need_whole_tool(format!("The command has a redirection, {target}, that is no known file."));
        }
        for place in paths.known.iter().map(|path| Place::new(path)) {
            match writes {
                true if !self.allows_tool("Edit") => self.view.require_write(&place, self.findings),
                false if !self.allows_tool("Read") => self.view.require_read(&place, self.findings),
                _ => {}
            }
        }
    }
}

/// The folder to which this command moves the shell, if it is one that does.
fn destination(words: &[Word]) -> Option<Word> {
    let (program, arguments) = words.split_first()?;
    let arguments = arguments.split_first().filter(|(first, _)| first.text == "--").map_or(arguments, |(_, rest)| rest);
    Some(match (program.text.as_str(), arguments) {
        ("cd", []) => Word { from_home: true, ..Word::new("~", Shape::Plain) },
        ("cd" | "pushd", [folder]) if !folder.text.starts_with(['-', '+']) => folder.clone(),
        ("cd" | "pushd" | "popd", _) => Word::new("$OLDPWD", Shape::Unknown),
        _ => return None,
    })
}
