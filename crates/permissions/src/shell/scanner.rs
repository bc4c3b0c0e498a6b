//! Splits a script into commands and their redirections.

use std::mem;

use super::{Command, Dialect, ParseError, Step, Word, WordKind, grammar, heredoc::Heredoc, is_name};

const MAX_DEPTH: usize = 32;
const MAX_WORDS: usize = 10_000;
const REDIRECTIONS: [&str; 12] = ["<<<", "<<-", "&>>", "<<", ">>", "&>", ">&", "<&", ">|", "<>", "<", ">"];
pub(super) const OPERATORS: [&str; 6] = ["&&", "||", "|&", "|", "&", ";"];
pub(super) const SYNTAX: ParseError = "its syntax is wrong or unusual";

pub(super) struct Scanner<'a> {
    /// The script. It is cut short while the inside of a here-document or of backquotes is read.
    pub(super) source: &'a str,
    pub(super) at: usize,
    pub(super) steps: Vec<Step>,
    pub(super) heredocs: Vec<Heredoc>,
    pub(super) depth: usize,
    /// The source for tree-sitter: ASCII, with dots in place of the parts that were checked separately.
    pub(super) outline: Vec<u8>,
    /// Where the operators of the current script end.
    operators: Vec<usize>,
    words: usize,
    dialect: Dialect,
}

/// The state of one shell's list of commands.
#[derive(Default)]
struct CommandList {
    command: Command,
    loops: usize,
    in_for_header: bool,
    /// Whether an operator still awaits its right side, so that a new line ends nothing.
    is_open: bool,
    /// Whether the current command may be skipped, negated or put in a pipe while the chain goes on.
    is_optional: bool,
    /// Whether the current command redirects one descriptor to another.
    joins_outputs: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(source: &'a str, dialect: Dialect) -> Self {
        let visible = |byte: u8| if byte.is_ascii_graphic() || b" \t\n".contains(&byte) { byte } else { b'.' };
        let outline = source.bytes().map(visible).collect();
        Self { source, at: 0, steps: vec![], heredocs: vec![], depth: 0, outline, operators: vec![], words: 0, dialect }
    }

    pub(super) fn scan(mut self) -> Result<Vec<Step>, ParseError> {
        self.script(false)?;
        Ok(self.steps)
    }

    /// Accepts syntax that only bash is sure to read as this scanner does.
    pub(super) fn require_bash(&self) -> Result<(), ParseError> {
        if self.dialect == Dialect::Bash {
            Ok(())
        } else {
            Err("it uses syntax of bash's own, and the shell here is sh")
        }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// Reads a whole script or a substitution, up to a `)` if `is_closed`, and has the grammar confirm it.
    pub(super) fn script(&mut self, is_closed: bool) -> Result<(), ParseError> {
        let start = self.at;
        let outer_operators = mem::take(&mut self.operators);
        let outer_heredocs = mem::take(&mut self.heredocs);
        self.subshell(is_closed)?;
        if !outer_heredocs.is_empty() && self.source[start..self.at].contains('\n') {
            return Err(SYNTAX);
        }
        self.heredocs = outer_heredocs;
        let operators = mem::replace(&mut self.operators, outer_operators);
        let outline = &mut self.outline[start..self.at];
        grammar::confirm(outline, operators.iter().map(|end| end - start))?;
        outline.fill(b'.');
        Ok(())
    }

    fn subshell(&mut self, is_closed: bool) -> Result<(), ParseError> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("it is nested more than 32 deep");
        }
        self.steps.push(Step::EnterSubshell);
        let mut list = CommandList::default();
        loop {
            self.skip_blanks()?;
            if self.rest().is_empty() || self.rest().starts_with(')') {
                break;
            }
            self.token(&mut list)?;
        }
        self.finish(&mut list, "")?;
        if self.rest().is_empty() == is_closed || !self.heredocs.is_empty() {
            return Err(SYNTAX);
        }
        self.steps.push(Step::LeaveSubshell);
        self.depth -= 1;
        Ok(())
    }

    pub(super) fn skip_blanks(&mut self) -> Result<(), ParseError> {
        loop {
            if self.eat("\\\n") {
                let is_apart = self.source[..self.at - 2].ends_with([' ', '\t', '\n']);
                if !is_apart && !self.rest().starts_with([' ', '\t']) {
                    return Err("a backslash joins two lines in the middle of a word");
                }
            } else if !self.eat(" ") && !self.eat("\t") {
                return Ok(());
            }
        }
    }

    fn token(&mut self, list: &mut CommandList) -> Result<(), ParseError> {
        let rest = self.rest();
        if rest.starts_with('#') {
            let end = self.at + rest.find('\n').unwrap_or(rest.len());
            self.outline[self.at..end].fill(b' ');
            self.at = end;
        } else if self.eat("\n") {
            if !list.is_open || !self.heredocs.is_empty() {
                let is_optional = list.is_open && list.is_optional;
                self.finish(list, "\n")?;
                list.is_optional = is_optional;
                self.heredoc_bodies()?;
            }
        } else if rest.starts_with("((") {
            return Err("it uses an arithmetic command");
        } else if self.eat("(") {
            if !list.command.is_empty() {
                return Err("it defines a function or an array, or has a stray parenthesis");
            }
            list.command.reads_previous = false;
            self.operators.push(self.at);
            self.subshell(true)?;
            self.at += 1;
            self.operators.push(self.at);
            list.is_open = false;
        } else if self.redirection(list)? {
            list.is_open = false;
        } else if let Some(operator) = OPERATORS.into_iter().find(|operator| self.eat(operator)) {
            self.operators.push(self.at);
            self.finish(list, operator)?;
            list.is_open = !matches!(operator, ";" | "&");
        } else {
            list.is_open = false;
            self.command_word(list)?;
        }
        Ok(())
    }

    fn command_word(&mut self, list: &mut CommandList) -> Result<(), ParseError> {
        let (chars, raw) = self.chars()?;
        if list.command.is_empty() && !list.in_for_header && self.keyword(raw, list)? {
            list.command.reads_previous = false;
            return Ok(());
        }
        let command = &mut list.command;
        let names_descriptor = raw.starts_with('{') && self.rest().starts_with(['<', '>']);
        let has_subscript = command.words.is_empty() && raw.split_once('[').is_some_and(|(name, _)| is_name(name));
        if names_descriptor || has_subscript {
            return Err(SYNTAX);
        }
        command.typed.push(raw.to_owned());
        let word = chars.to_word(raw);
        if command.words.is_empty() && word.assigned_name().is_some() {
            if raw.split('=').next().is_some_and(|name| name.ends_with('+')) {
                self.require_bash()?;
            }
            command.assignments.push(word);
            return Ok(());
        }
        let words = chars.into_words(raw)?;
        if words.first().is_none_or(|first| first.raw != raw) {
            self.require_bash()?;
        }
        self.words += words.len();
        command.words.extend(words);
        if self.words > MAX_WORDS { Err("it expands to more than 10,000 words") } else { Ok(()) }
    }

    fn keyword(&mut self, word: &str, list: &mut CommandList) -> Result<bool, ParseError> {
        match word {
            "!" => list.is_optional = true,
            "{" | "if" => {}
            "}" | "then" | "elif" | "else" | "fi" | "do" => self.steps.push(Step::Unconditional),
            "for" | "while" | "until" => {
                list.loops += 1;
                list.in_for_header = word == "for";
            }
            "done" => list.loops = list.loops.saturating_sub(1),
            "case" | "esac" | "select" | "function" | "coproc" => {
                return Err("it uses case, select, function or coproc");
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Ends the current command at this operator.
    fn finish(&mut self, list: &mut CommandList, operator: &str) -> Result<(), ParseError> {
        let mut command = mem::take(&mut list.command);
        if mem::take(&mut list.in_for_header) {
            command = loop_variable(command)?;
        }
        // Between double brackets, operators mean something else.
        if command.typed.first().is_some_and(|first| first == "[[") && command.typed.last().is_none_or(|w| w != "]]") {
            return Err("it has a compound test in double brackets");
        }
        let is_stdout_alone =
            !mem::take(&mut list.joins_outputs) && command.writes.iter().all(|to| to.text == "/dev/null");
        list.command.reads_previous = operator == "|" && !command.words.is_empty() && is_stdout_alone;
        command.reads_previous &= command.reads.is_empty() && command.input.is_none();
        if !command.is_empty() {
            command.gates_next = operator == "&&" && !list.is_optional;
            command.in_loop = list.loops > 0;
            for heredoc in &mut self.heredocs {
                heredoc.step.get_or_insert(self.steps.len());
            }
            self.steps.push(Step::Run(command));
        }
        if !matches!(operator, "&&" | "|" | "|&") {
            self.steps.push(Step::Unconditional);
        }
        list.is_optional = matches!(operator, "||" | "|" | "|&");
        Ok(())
    }

    /// Reads a redirection, if one starts here.
    fn redirection(&mut self, list: &mut CommandList) -> Result<bool, ParseError> {
        let after_digits = self.rest().trim_start_matches(|ch: char| ch.is_ascii_digit());
        let digits = self.rest().len() - after_digits.len();
        let Some(operator) = REDIRECTIONS.into_iter().find(|operator| after_digits.starts_with(operator)) else {
            return Ok(false);
        };
        if after_digits.starts_with("<(") || after_digits.starts_with(">(") || (digits > 0 && operator.contains("&>")) {
            return Ok(false);
        }
        // A file that is open for reading as descriptor 1 or 2 could be written through /dev/stdout or /dev/stderr.
        if digits > 2 || operator == "<&" || (digits > 0 && operator.starts_with('<')) {
            return Err("it redirects an unusual descriptor");
        }
        let command = &mut list.command;
        list.joins_outputs |= operator == ">&";
        if operator.starts_with('&') || digits > 1 {
            self.require_bash()?;
        }
        self.at += digits + operator.len();
        self.skip_blanks()?;
        if self.rest().starts_with('#') {
            return Err(SYNTAX);
        }
        let (chars, raw) = self.chars()?;
        let target = chars.to_word(raw);
        match operator {
            "<<" | "<<-" => {
                self.heredocs.push(Heredoc::new(&target, operator == "<<-")?);
                command.input = Some(String::new());
            }
            "<<<" => {
                command.expanded_input.extend((!target.is_plain()).then_some(target.raw));
                command.input = Some(target.text);
            }
            "<" => command.reads.push(target),
            ">&" if matches!(raw.as_bytes(), [b'1'..=b'9' | b'-']) => {
                command.writes.push(Word::new("/dev/null", WordKind::Plain));
            }
            // Bash expands this operator's file name twice.
            ">&" if raw.starts_with(|first: char| first == '-' || first.is_ascii_digit()) || !is_simple_path(raw) => {
                return Err("it redirects an unusual descriptor");
            }
            _ => command.writes.push(target),
        }
        Ok(true)
    }
}

fn is_simple_path(raw: &str) -> bool {
    raw.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte))
}

/// Turns the header `for NAME in WORDS` into its only effect, which is to set a variable.
fn loop_variable(header: Command) -> Result<Command, ParseError> {
    match header.typed.as_slice() {
        [name, keyword, ..] if is_name(name) && keyword == "in" && header.writes.is_empty() => {
            let assignment = Word::new(&format!("{name}="), WordKind::Plain);
            Ok(Command {
                typed: [vec!["for".to_owned()], header.typed].concat(),
                assignments: vec![assignment],
                loop_words: header.words,
                ..Command::default()
            })
        }
        _ => Err(SYNTAX),
    }
}
