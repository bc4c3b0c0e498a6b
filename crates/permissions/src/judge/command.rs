//! Judges a shell command, step by step.

use std::{mem, path::Path};

use agent_core::{
    Behavior, PermissionMode,
    tool::names::{EDIT, READ},
};

use super::{Findings, folders::PossibleFolders, loops::LoopVariables, suggestion};
use crate::{
    analysis::{has_harmless_assignments, is_stream, may_be_socket},
    programs::{self, Effects, NameList, PathAccess, ProgramKind, wrappers},
    resolved_path::{ResolvedPath, normalize, resolve},
    rule::TextPattern,
    shell::{self, Command, Step, Word, WordKind},
    state::PolicySnapshot,
};

/// How many directory entries are looked at for the patterns of one command.
const MAX_ENTRIES: usize = 10_000;
/// How many directory entries are looked at to tell what the searches of one command reach.
const MAX_WALKED: usize = 200_000;
/// How many refused parts of a command a message names.
const MAX_PARTS_SHOWN: usize = 8;
/// How many scripts within the command, as of `sh -c`, are read.
const MAX_SCRIPTS: usize = 32;

pub(super) struct CommandJudge<'a> {
    pub(super) policy: &'a PolicySnapshot,
    pub(super) cwd: &'a Path,
    pub(super) findings: &'a mut Findings,
    pub(super) folders: PossibleFolders,
    pub(super) entries_left: usize,
    pub(super) scripts_left: usize,
    /// Whether the current steps come from the fallback parser.
    pub(super) is_guessing: bool,
    pub(super) walked_left: usize,
    pub(super) loops: LoopVariables,
    /// The simple command that is being judged, as it was typed.
    pub(super) typed: String,
    tool: &'a str,
}

/// How the simple commands of a script fared.
#[derive(Default)]
pub(super) struct Parts {
    refused: Vec<String>,
    has_allowed: bool,
}

impl Parts {
    fn add(&mut self, command: &Command, is_refused: bool) {
        if !is_refused {
            self.has_allowed |= !command.words.is_empty();
            return;
        }
        let has_redirection = !command.reads.iter().chain(&command.writes).all(is_stream);
        self.refused.push(match (command.typed.is_empty(), has_redirection) {
            (true, _) => "a redirection".to_owned(),
            (false, true) => format!("{} with its redirection", shown(&command.typed.join(" "))),
            (false, false) => shown(&command.typed.join(" ")),
        });
    }

    fn advice(&self) -> Option<String> {
        (self.has_allowed && (1..=MAX_PARTS_SHOWN).contains(&self.refused.len())).then(|| {
            format!("Of the whole command, this is refused: {}. The rest may run alone.", self.refused.join(", "))
        })
    }
}

/// A piece of a command as messages quote it.
pub(super) fn shown(text: &str) -> String {
    let cut = text.char_indices().nth(120).map(|(at, _)| &text[..at]);
    cut.map_or_else(|| format!("`{text}`"), |start| format!("`{start}…`"))
}

impl<'a> CommandJudge<'a> {
    pub(super) fn new(policy: &'a PolicySnapshot, tool: &'a str, cwd: &'a Path, findings: &'a mut Findings) -> Self {
        let (folders, entries_left, scripts_left) = (PossibleFolders::new(cwd), MAX_ENTRIES, MAX_SCRIPTS);
        Self {
            policy,
            cwd,
            findings,
            folders,
            entries_left,
            scripts_left,
            is_guessing: false,
            walked_left: MAX_WALKED,
            loops: LoopVariables::default(),
            typed: String::new(),
            tool,
        }
    }

    /// Judges a whole command. `is_allowed` says that the mode or a rule allows every call of the tool, which plan mode
    /// ignores.
    pub(super) fn judge(mut self, source: &str, is_allowed: bool) {
        let is_planning = self.policy.mode() == PermissionMode::Plan;
        let is_allowed = (is_allowed || self.policy.config.commands_are_contained) && !is_planning;
        let whole = source.trim_ascii();
        self.guard_whole(whole);
        let has_exact_rule = self.allow_patterns().any(|pattern| pattern.equals(whole));
        let is_refused_whole = self.findings.count > 0;
        self.findings.used_rule = is_allowed || has_exact_rule;
        let parts = self.script(source, is_allowed || has_exact_rule);
        self.findings.advice = parts.advice().filter(|_| !is_refused_whole);
    }

    /// Checks every step against the deny and ask rules and, unless `is_allowed`, against the allow rules.
    pub(super) fn script(&mut self, source: &str, mut is_allowed: bool) -> Parts {
        let (mut parts, mut printed) = (Parts::default(), None);
        let was_guessing = self.is_guessing;
        let mut outer = vec![self.folders.clone()];
        let steps = shell::parse(source, self.policy.config.dialect).unwrap_or_else(|cause| {
            self.findings.may_match_rule = true;
            self.is_guessing = true;
            if !mem::replace(&mut is_allowed, true) {
                self.need_whole_tool(format!("The command cannot be checked against the rules, because {cause}."));
            }
            shell::guess_steps(source)
        });
        let outer_loops = mem::replace(&mut self.loops, LoopVariables::of(&steps));
        for step in steps {
            let previous_output = printed.take();
            match step {
                Step::EnterSubshell => {
                    let inner = self.folders.for_subshell();
                    outer.push(mem::replace(&mut self.folders, inner));
                }
                Step::LeaveSubshell => self.folders = outer.pop().unwrap_or_else(|| PossibleFolders::new(self.cwd)),
                Step::Unconditional => self.folders.assume_cd_may_have_failed(),
                Step::Run(command) => {
                    let before = self.findings.count;
                    printed = self.run(&command, previous_output.filter(|_| command.reads_previous), is_allowed);
                    parts.add(&command, self.findings.count > before);
                }
            }
        }
        (self.folders, self.loops) = (outer.swap_remove(0), outer_loops);
        if mem::replace(&mut self.is_guessing, was_guessing) { Parts::default() } else { parts }
    }

    /// Judges a simple command. `input` and the result are the file names that it is piped and that it prints.
    fn run(&mut self, command: &Command, input: Option<NameList>, is_allowed: bool) -> Option<NameList> {
        let outer = mem::replace(&mut self.typed, command.typed.join(" "));
        self.guard(command);
        let layers = wrappers::layers(&command.words);
        let words = layers.last().map_or(&[][..], Vec::as_slice);
        let destination = destination(words);
        if !is_allowed {
            let effects = match &destination {
                Some(folder) if words[0].text == "cd" => {
                    Effects { kind: ProgramKind::Reader, paths: vec![(folder.clone(), PathAccess::List)] }
                }
                _ => programs::effects(words),
            };
            self.require_program(command, &layers, &effects, input.as_ref());
            for word in &command.reads {
                self.redirected_files(word).iter().for_each(|path| self.require_redirection(path, false));
            }
            command.writes.iter().for_each(|path| self.require_redirection(path, true));
            if destination.is_some() && command.in_loop {
                self.need_whole_tool(
                    "The command changes folder inside a loop, so its paths are not known.".to_owned(),
                );
            }
        }
        if let Some(folder) = destination {
            let paths = self.paths(&folder);
            self.folders.is_incomplete |= !paths.is_complete;
            // A rule such as `Bash(make test)` would otherwise run a Makefile that the model wrote there.
            let is_writable = |path: &Path| ResolvedPath::new(path).is_within(self.policy.config.writable.iter());
            if !is_allowed && paths.known.iter().any(|path| is_writable(path) || is_writable(&normalize(path))) {
                let folder = shown(&folder.raw);
                self.need_whole_tool(format!("No rule allows entering {folder}. Name its files by their paths."));
            }
            // Bash takes `..` off the path as typed, and follows links first only if that fails.
            let targets = paths.known.iter().flat_map(|path| [normalize(path), resolve(path)]);
            self.folders.change(targets, command.gates_next && layers.len() == 1 && paths.is_complete);
        }
        self.typed = outer;
        NameList::printed_by(&command.words, input).filter(|_| command.assignments.is_empty())
    }

    fn allow_patterns(&self) -> impl Iterator<Item = &'a TextPattern> + use<'a> {
        self.policy.rules(Behavior::Allow).filter_map(|rule| rule.command())
    }

    fn need_whole_tool(&mut self, reason: String) {
        let rule = (self.policy.mode() != PermissionMode::Plan).then(|| self.tool.to_owned());
        self.findings.need_rule(reason, rule, None);
    }

    fn require_program(
        &mut self,
        command: &Command,
        layers: &[Vec<Word>],
        effects: &Effects,
        input: Option<&NameList>,
    ) {
        let is_harmless = has_harmless_assignments(command);
        let typed = self.typed.clone();
        let mut spellings = Vec::new();
        for (index, words) in layers.iter().enumerate() {
            for spell in [Word::canonical, (|word| &word.raw) as fn(&Word) -> &str] {
                let join =
                    |assignments: &[Word]| assignments.iter().chain(words).map(spell).collect::<Vec<_>>().join(" ");
                spellings.extend((index == 0).then(|| join(&command.assignments)));
                spellings.extend(is_harmless.then(|| join(&[])));
            }
        }
        let needs_exact_rule = effects.kind == ProgramKind::NeedsExactRule;
        let has_rule = self.allow_patterns().any(|pattern| {
            let fits = |text: &String| if needs_exact_rule { pattern.equals(text) } else { pattern.matches(text) };
            pattern.equals(&typed) || spellings.iter().any(fits)
        });
        if has_rule {
            self.findings.used_rule = true;
            return;
        }
        let accepts_edits = self.policy.mode() == PermissionMode::AcceptEdits;
        let reader_of_names = programs::reader_of_names(&command.words, input);
        let problem = match effects.kind {
            _ if !is_harmless => Some(", which sets a variable that can change what programs do".to_owned()),
            _ if self.reads_loop_values(&command.words) || self.reads_substituted_names(&command.words) => None,
            _ if reader_of_names.is_some() => reader_of_names
                .and_then(|(names, reader)| self.check_names(&names).or_else(|| self.check_paths(&reader))),
            ProgramKind::Reader => self.check_paths(effects),
            ProgramKind::Editor if accepts_edits => self.check_paths(effects),
            ProgramKind::UnboundedReader => Some(", which may read outside the working folders".to_owned()),
            ProgramKind::NeedsExactRule => {
                Some(", which may run programs or change files, so only an exact rule covers it".into())
            }
            ProgramKind::Editor | ProgramKind::Other => Some(String::new()),
        };
        let problem = problem.or_else(|| {
            let secret = programs::secret_in(command, &self.policy.config.secret_variables)?;
            Some(format!(", which may show the secret in {secret}"))
        });
        let Some(problem) = problem else { return };
        let reason = format!("No rule allows the command {}{problem}.", shown(&typed));
        let rule = match layers.last() {
            _ if needs_exact_rule => suggestion::exact(&typed),
            Some(innermost) if is_harmless => suggestion::for_command(&typed, &[], innermost),
            _ => suggestion::for_command(&typed, &command.assignments, &command.words),
        };
        match rule {
            Some(rule) => self.findings.need_rule(reason, Some(rule), None),
            None => self.need_whole_tool(reason),
        }
    }

    pub(super) fn allows_tool(&self, tool: &str) -> bool {
        self.policy.rules(Behavior::Allow).any(|rule| rule.covers_tool(tool))
    }

    fn require_redirection(&mut self, word: &Word, writes: bool) {
        if is_stream(word) {
            return;
        }
        let paths = self.paths(word);
        if !paths.is_complete || may_be_socket(word) {
            let target = shown(&word.raw);
            return self.need_whole_tool(format!("The command has a redirection, {target}, that is no known file."));
        }
        for file in paths.known.iter().map(|path| ResolvedPath::new(path)) {
            match writes {
                true if !self.allows_tool(EDIT) => self.policy.require_write(&file, self.findings),
                false if !self.allows_tool(READ) => self.policy.require_read(&file, self.findings),
                _ => {}
            }
        }
    }
}

/// The folder to which this command moves the shell, if it is one that does.
pub(super) fn destination(words: &[Word]) -> Option<Word> {
    let (program, arguments) = words.split_first()?;
    let arguments = arguments.split_first().filter(|(first, _)| first.text == "--").map_or(arguments, |(_, rest)| rest);
    Some(match (program.text.as_str(), arguments) {
        ("cd", []) => Word { from_home: true, ..Word::new("~", WordKind::Plain) },
        ("cd" | "pushd", [folder]) if !folder.text.starts_with(['-', '+']) => folder.clone(),
        ("cd" | "pushd" | "popd", _) => Word::new("$OLDPWD", WordKind::Unknown),
        _ => return None,
    })
}
