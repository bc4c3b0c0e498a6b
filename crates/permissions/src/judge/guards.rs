//! What holds for a command in every mode: deny and ask rules, protected paths, and the guard on `rm`.

use std::path::Path;

use super::{CommandJudge, command::shown};
use crate::{
    analysis::is_no_file,
    place::{Place, resolve},
    programs::{
        self, Touch,
        wrappers::{self, Inner, MAX_LAYERS},
    },
    rule::Phrase,
    shell::{Command, Word},
};

impl CommandJudge<'_> {
    pub(super) fn guard(&mut self, command: &Command) {
        self.guard_text(&[command.typed.join(" ")]);
        command.reads.iter().for_each(|path| self.guard_path(path, Touch::Read));
        command.writes.iter().for_each(|path| self.guard_path(path, Touch::Write));
        self.guard_words(&command.words, command.input.as_deref(), 0);
    }

    fn guard_words(&mut self, words: &[Word], input: Option<&str>, depth: usize) {
        let Some((program, arguments)) = words.split_first() else { return };
        if depth > MAX_LAYERS {
            return self.guard_hidden(None);
        }
        let name = program.file_name();
        if !program.is_plain() && name.contains(['$', '`', ')', '*', '?', '[', '{', '\\']) {
            self.guard_hidden(None);
        }
        self.guard_text(&spellings(&program.text, arguments));
        // For rules, `/usr/bin/git -C x push` is `git push`.
        let essentials = if name == "git" { programs::git_subcommand(arguments) } else { arguments };
        if name != program.text {
            self.guard_text(&spellings(name, arguments));
        }
        if essentials.len() != arguments.len() {
            self.guard_text(&spellings(name, essentials));
        }
        if essentials.first().is_some_and(Word::may_hide_option) {
            self.guard_hidden(Some(name));
        }
        for (path, touch) in programs::usage(words).paths {
            self.guard_path(&path, touch);
        }
        for inner in wrappers::inner(words, input) {
            match inner {
                Inner::Words(words) => self.guard_words(words, input, depth + 1),
                Inner::Script(_) if self.scripts_left == 0 => self.guard_hidden(None),
                Inner::Script(script) => {
                    self.scripts_left -= 1;
                    self.script(&script, true);
                }
            }
        }
    }

    /// A rule that refuses may name a whole pipe or chain, as `Bash(curl * | sh)` does.
    pub(super) fn guard_whole(&mut self, source: &str) {
        let matches = |phrase: &Phrase| phrase.has_operator() && phrase.matches(source);
        if let Some(rule) = self.view.refusing_rules().find(|rule| rule.command().is_some_and(matches)) {
            self.findings.rule(rule, &format!("The command {}", shown(source)), None);
        }
    }

    fn guard_text(&mut self, spellings: &[String]) {
        for rule in self.view.refusing_rules() {
            if let Some(text) = rule.command().and_then(|phrase| spellings.iter().find(|text| phrase.matches(text))) {
                return self.findings.rule(rule, &format!("The command {}", shown(text)), None);
            }
        }
    }

    /// The program, or else the subcommand of this program, is only known once the command runs.
    fn guard_hidden(&mut self, program: Option<&str>) {
        let mut rules = self.view.refusing_rules().filter(|rule| {
            rule.command().is_some_and(|phrase| program.is_none_or(|program| phrase.names_subcommand_of(program)))
        });
        if let Some(rule) = rules.next().filter(|_| !self.is_guessing) {
            self.findings.may_match_rule = true;
            let reason = format!(
                "The command needs approval, since what it runs is only known once it runs and may match the rule \
                 `{}`. Write the command out.",
                rule.text
            );
            self.findings.guard(reason, None);
        }
    }

    fn guard_path(&mut self, word: &Word, touch: Touch) {
        let view = self.view;
        let writes = matches!(touch, Touch::Write | Touch::Remove);
        let shows_content = !writes && !matches!(touch, Touch::List | Touch::Repository);
        // Where the kernel keeps the bounds, it knows them better.
        let keeps_bounds = !view.setup.commands_are_contained;
        if is_no_file(word) {
            return;
        }
        let tool = if writes { "Edit" } else { "Read" };
        if let Some(rule) = view.refusing_rules().find(|rule| (writes || shows_content) && rule.covers_tool(tool)) {
            let verb = if writes { "Changing" } else { "Reading" };
            self.findings.rule(rule, &format!("{verb} {}", shown(&word.text)), None);
        }
        let may_be_refused = shows_content && (view.setup.blocks_outside_reads || view.refuses_some_reads());
        let may_be_out_of_bounds = keeps_bounds && view.setup.may_read.is_some();
        if !(writes || may_be_refused || may_be_out_of_bounds) {
            return;
        }
        for path in self.paths(word).known {
            let place = Place::new(&path);
            match writes {
                true => view.guard_write(&place, self.findings),
                false if shows_content => view.guard_read(&place, self.findings),
                false => {}
            }
            match writes {
                _ if !keeps_bounds => {}
                true => view.bound_write(&place, self.findings),
                false => view.bound_read(&place, self.findings),
            }
            if touch == Touch::Remove {
                // `rm link` removes the link, and `rm -r link/` what it leads to.
                let is_followed = word.text.ends_with('/') || word.text.ends_with("/.");
                self.guard_removal(if is_followed { &place.target } else { &place.entry }, word);
            }
        }
    }

    fn guard_removal(&mut self, path: &Path, word: &Word) {
        let setup = &self.view.setup;
        let home = setup.home.as_ref().map(|home| home.real.as_path());
        let is_top_level = path.parent().is_none_or(|parent| parent == Path::new("/") && !path.is_file());
        let empties_home = !word.is_plain() && path.ends_with("*") && path.parent() == home;
        let cwd = resolve(self.cwd);
        let holds_vital = [&*setup.root.real, &*cwd].into_iter().chain(home).any(|vital| vital.starts_with(path));
        if is_top_level || empties_home || holds_vital {
            let reason = format!(
                "Removing {} always needs approval: it is a top-level folder, or holds the home or the working folder.",
                path.display()
            );
            self.findings.guard(reason, Some(path));
        }
    }
}

/// The command without its quotes, and with them.
fn spellings(program: &str, arguments: &[Word]) -> [String; 2] {
    let join = |spell: fn(&Word) -> &str| [program].into_iter().chain(arguments.iter().map(spell)).collect::<Vec<_>>();
    [join(|word| &word.text).join(" "), join(|word| &word.raw).join(" ")]
}
