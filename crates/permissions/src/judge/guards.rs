//! The checks on a command that apply in every mode: deny and ask rules, protected paths, and the guard on `rm`.

use std::path::Path;

use agent_core::tool::names::{EDIT, READ};

use super::{CommandJudge, command::shown};
use crate::{
    analysis::is_stream,
    programs::{
        self, PathAccess,
        wrappers::{self, Inner, MAX_LAYERS},
    },
    resolved_path::{ResolvedPath, resolve},
    rule::TextPattern,
    shell::{Command, Word},
};

impl CommandJudge<'_> {
    pub(super) fn guard(&mut self, command: &Command) {
        self.guard_text(&[command.typed.join(" ")]);
        command.reads.iter().for_each(|path| self.guard_path(path, PathAccess::Read));
        command.writes.iter().for_each(|path| self.guard_path(path, PathAccess::Write));
        self.guard_words(&command.words, command.input.as_deref(), 0);
    }

    pub(super) fn guard_words(&mut self, words: &[Word], input: Option<&str>, depth: usize) {
        let Some((program, arguments)) = words.split_first() else { return };
        if depth > MAX_LAYERS {
            return self.guard_dynamic(None);
        }
        let name = program.file_name();
        if !program.is_plain() && name.contains(['$', '`', ')', '*', '?', '[', '{', '\\']) {
            self.guard_dynamic(None);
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
            self.guard_dynamic(Some(name));
        }
        for (path, access) in programs::effects(words).paths {
            self.guard_path(&path, access);
        }
        for inner in wrappers::inner(words, input) {
            match inner {
                Inner::Words(words) => self.guard_words(words, input, depth + 1),
                Inner::Script(_) if self.scripts_left == 0 => self.guard_dynamic(None),
                Inner::Script(script) => {
                    self.scripts_left -= 1;
                    self.script(&script, true);
                }
            }
        }
    }

    /// Checks the command's whole text, since a deny or ask rule may name a pipe or chain, as `Bash(curl * | sh)` does.
    pub(super) fn guard_whole(&mut self, source: &str) {
        let matches = |pattern: &TextPattern| pattern.has_operator() && pattern.matches(source);
        if let Some(rule) = self.policy.deny_and_ask_rules().find(|rule| rule.command().is_some_and(matches)) {
            self.findings.matched_rule(rule, &format!("The command {}", shown(source)), None);
        }
    }

    fn guard_text(&mut self, spellings: &[String]) {
        for rule in self.policy.deny_and_ask_rules() {
            if let Some(text) = rule.command().and_then(|pattern| spellings.iter().find(|text| pattern.matches(text))) {
                let quoted = shown(if self.is_guessing { text } else { &self.typed });
                return self.findings.matched_rule(rule, &format!("The command {quoted}"), None);
            }
        }
    }

    /// Asks for approval if a deny or ask rule could match a program, or a subcommand of `program`, that is computed at
    /// run time.
    fn guard_dynamic(&mut self, program: Option<&str>) {
        let mut rules = self.policy.deny_and_ask_rules().filter(|rule| {
            rule.command().is_some_and(|pattern| program.is_none_or(|program| pattern.names_subcommand_of(program)))
        });
        if let Some(rule) = rules.next().filter(|_| !self.is_guessing) {
            self.findings.may_match_rule = true;
            let reason = format!(
                "The command needs approval, since what it runs is only known once it runs and may match the rule \
                 `{}`. Write the command out.",
                rule.text
            );
            self.findings.ask(reason, None);
        }
    }

    pub(super) fn guard_path(&mut self, word: &Word, access: PathAccess) {
        let policy = self.policy;
        let writes = matches!(access, PathAccess::Write | PathAccess::Remove);
        let shows_content =
            !writes && !matches!(access, PathAccess::List | PathAccess::Repository | PathAccess::Toolchain);
        // In a sandbox the kernel enforces the bounds on commands, and more exactly than this could.
        let keeps_bounds = !policy.config.commands_are_contained;
        if is_stream(word) {
            return;
        }
        let tool = if writes { EDIT } else { READ };
        if let Some(rule) = policy.deny_and_ask_rules().find(|rule| (writes || shows_content) && rule.covers_tool(tool))
        {
            let verb = if writes { "Changing" } else { "Reading" };
            self.findings.matched_rule(rule, &format!("{verb} {}", shown(&word.text)), None);
        }
        let may_be_refused = shows_content && (policy.config.blocks_outside_reads || policy.refuses_some_reads());
        let may_be_out_of_bounds = keeps_bounds && policy.config.may_read.is_some();
        if !(writes || may_be_refused || may_be_out_of_bounds) {
            return;
        }
        for path in self.paths(word).known {
            let file = ResolvedPath::new(&path);
            match writes {
                true => policy.guard_write(&file, self.findings),
                false if shows_content => policy.guard_read(&file, self.findings),
                false => {}
            }
            match writes {
                _ if !keeps_bounds => {}
                true => policy.check_sandbox_write(&file, self.findings),
                false => policy.check_sandbox_read(&file, self.findings),
            }
            if access == PathAccess::Remove {
                // `rm link` removes the link, and `rm -r link/` what it leads to.
                let is_followed = word.text.ends_with('/') || word.text.ends_with("/.");
                self.guard_removal(if is_followed { &file.target } else { &file.entry }, word);
            }
        }
    }

    fn guard_removal(&mut self, path: &Path, word: &Word) {
        let config = &self.policy.config;
        let home = config.home.as_ref().map(|home| home.real.as_path());
        let is_top_level = path.parent().is_none_or(|parent| parent == Path::new("/") && !path.is_file());
        let empties_home = !word.is_plain() && path.ends_with("*") && path.parent() == home;
        let cwd = resolve(self.cwd);
        let is_critical =
            [&*config.root.real, &*cwd].into_iter().chain(home).any(|critical| critical.starts_with(path));
        if is_top_level || empties_home || is_critical {
            let reason = format!(
                "Removing {} always needs approval: it is a top-level folder, or holds the home or the working folder.",
                path.display()
            );
            self.findings.ask(reason, Some(path));
        }
    }
}

/// The command without its quotes, and with them.
fn spellings(program: &str, arguments: &[Word]) -> [String; 2] {
    let join = |spell: fn(&Word) -> &str| [program].into_iter().chain(arguments.iter().map(spell)).collect::<Vec<_>>();
    [join(|word| &word.text).join(" "), join(|word| &word.raw).join(" ")]
}
