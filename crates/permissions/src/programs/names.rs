//! Commands that list file names, and those that pass such names to another program.

use agent_core::permission::wildcard;

use super::{Effects, PathAccess, ProgramKind, effects, filters, listed, options::Options, readers::GREP_VALUED};
use crate::shell::{self, Dialect, Step, Word, WordKind};

const FIND_TESTS_WITH_VALUE: &str = "-name -iname -path -ipath -regex -type -size -mtime -mmin -maxdepth -mindepth";

/// Output that holds only the names of files below some folders, one to a line.
#[derive(Clone)]
pub(crate) struct NameList {
    pub(crate) roots: Vec<Word>,
    /// Whether each name ends with a NUL or is an argument already, so that none is split at its spaces.
    pub(crate) is_null_separated: bool,
    pub(crate) has_links: bool,
    /// Whether the shell takes each name for a pattern.
    pub(crate) is_expanded: bool,
    /// A pattern that each file's name matches.
    pattern: Option<String>,
}

impl NameList {
    fn new<'a>(roots: impl IntoIterator<Item = &'a Word>, is_null_separated: bool, has_links: bool) -> Self {
        let mut roots: Vec<_> = roots.into_iter().cloned().collect();
        if roots.is_empty() {
            roots.push(Word::new(".", WordKind::Plain));
        }
        Self { roots, is_null_separated, has_links, is_expanded: false, pattern: None }
    }

    pub(crate) fn may_hold(&self, file_name: &str) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| wildcard(pattern, file_name))
    }

    /// The names that a word such as `$(git ls-files | sort)` becomes.
    pub(crate) fn substituted_for(word: &Word) -> Option<Self> {
        let script =
            word.raw.strip_prefix("$(")?.strip_suffix(')').filter(|script| !script.contains(['&', '(', ')']))?;
        let (mut names, mut is_first) = (None, true);
        for step in shell::parse(script, Dialect::Bash).ok()? {
            let Step::Run(command) = step else { continue };
            let is_plain = command.assignments.is_empty() && command.writes.iter().all(|to| to.text == "/dev/null");
            (is_plain && (std::mem::take(&mut is_first) || command.reads_previous)).then_some(())?;
            names = Some(Self::printed_by(&command.words, names)?);
        }
        names.filter(|names| !names.is_null_separated).map(|names| Self { is_expanded: true, ..names })
    }

    /// The names that this command prints, if it prints nothing else. `input` is what is piped to it.
    pub(crate) fn printed_by(words: &[Word], input: Option<Self>) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        if !program.is_plain() || arguments.iter().any(|word| matches!(word.kind, WordKind::Unknown | WordKind::Pipe)) {
            return None;
        }
        if selects_lines(&program.text, arguments) {
            return input.filter(|names| !names.is_null_separated);
        }
        match (program.text.as_str(), arguments) {
            ("find", _) => find(arguments),
            ("grep", _) => search(&Options::anywhere(arguments, GREP_VALUED), "-Z --null", "-r --recursive"),
            ("rg", _) => search(&filters::options("rg", arguments)?, "-0 --null", "-l --files"),
            ("git", [subcommand, rest @ ..]) if subcommand.text == "ls-files" => {
                let options = Options::anywhere(rest, "");
                let stays_here =
                    rest.iter().all(|word| !word.text.starts_with([':', '/', '~']) && !word.text.contains(".."));
                let is_names = options.has_only("-c -m -o -z --cached --exclude-standard --modified --others");
                (is_names && stays_here).then(|| Self::new([], options.has("-z"), true))
            }
            _ => None,
        }
    }
}

/// Whether a command prints only whole lines of its input.
fn selects_lines(name: &str, arguments: &[Word]) -> bool {
    let (valued, flags, operands) = match name {
        "sort" => ("", "-V -n -r -u", 0),
        "uniq" => ("", "", 0),
        "head" | "tail" => ("-n", "-n -0 -1 -2 -3 -4 -5 -6 -7 -8 -9", 0),
        "grep" => ("", "-E -F -i -v -w", 1),
        _ => return false,
    };
    let options = Options::anywhere(arguments, valued);
    arguments.iter().all(Word::is_plain) && options.has_only(flags) && options.operands.len() == operands
}

/// `grep -rl` and `rg -l`, which list no links that they come across.
fn search(options: &Options, null: &str, required: &str) -> Option<NameList> {
    let flags = "-0 -E -F -I -Z -g -i -l -r -s -t -w --exclude --exclude-dir --files --glob --hidden --include --null \
        --recursive --type";
    let has_pattern = !options.has("--files");
    let lists_names = options.has_only(flags) && options.has("-l --files") && options.has(required);
    let is_clear = !has_pattern || options.operands.first()?.is_plain();
    (lists_names && is_clear)
        .then(|| NameList::new(options.operands.iter().copied().skip(has_pattern.into()), options.has(null), false))
}

fn find(arguments: &[Word]) -> Option<NameList> {
    let starts = arguments.iter().take_while(|word| !word.text.starts_with('-') && !listed("( !", &word.text)).count();
    let (roots, expression) = arguments.split_at(starts);
    let mut names = NameList::new(roots, false, true);
    let (mut pattern, mut only_files, mut has_choice, mut is_negated) = (None, false, false, false);
    let mut depth = 0;
    let mut words = expression.iter().map(|word| word.is_plain().then_some(word.text.as_str())).peekable();
    while let Some(word) = words.next() {
        match word? {
            "!" | "-not" => {
                is_negated = true;
                continue;
            }
            "(" => depth += 1,
            ")" => depth -= 1,
            "-o" | "-or" => has_choice |= depth == 0,
            "-a" | "-and" | "-empty" | "-prune" => {}
            action @ ("-print" | "-print0") if words.peek().is_none() => names.is_null_separated = action == "-print0",
            test if listed(FIND_TESTS_WITH_VALUE, test) => match (test, words.next()??) {
                _ if is_negated || depth != 0 => {}
                ("-name", name) if !name.contains(['?', '[', '\\']) => pattern = Some(name.to_owned()),
                ("-type", "f") => only_files = true,
                _ => {}
            },
            _ => return None,
        }
        is_negated = false;
    }
    if !has_choice {
        (names.pattern, names.has_links) = (pattern, !only_files);
    }
    Some(names)
}

/// For `xargs READER` that is piped a list of names, and for `find -exec READER`: the names, and what the reader does
/// besides reading those files.
pub(crate) fn reader_of_names(words: &[Word], input: Option<&NameList>) -> Option<(NameList, Effects)> {
    let (program, arguments) = words.split_first().filter(|(program, _)| program.is_plain())?;
    let (names, command, placeholder) = match program.text.as_str() {
        "xargs" => {
            let (options, command) = Options::leading(arguments, "-I -L -P -n");
            let is_known = options.has_only("-0 -I -L -P -n -r --no-run-if-empty --null");
            let names = input.filter(|names| is_known && names.is_null_separated == options.has("-0 --null"))?;
            // After `-I`, `-L` and `-n` bring back the appending of names.
            let placeholder = options.values("-I").last().map(|word| word.text.clone());
            (placeholder.is_none() || !options.has("-L -n")).then_some(())?;
            (names.clone(), command, placeholder)
        }
        "find" => {
            let (tests, action) = arguments.split_at(arguments.iter().position(|word| word.text == "-exec")?);
            let (end, command) = action[1..].split_last()?;
            let is_end = |word: &Word| listed("; +", &word.text);
            let is_clear = is_end(end) && command.iter().all(|word| word.is_plain() && !is_end(word));
            let tests = [std::slice::from_ref(program), tests].concat();
            let names = NameList::printed_by(&tests, None).filter(|_| is_clear)?;
            (NameList { is_null_separated: true, ..names }, command, Some("{}".to_owned()))
        }
        _ => return None,
    };
    Some((names, with_names(command, placeholder.as_deref())?))
}

/// What a reader does besides reading the files that `names`, one of its words, stands for.
pub(crate) fn reader_of_word(words: &[Word], names: &Word) -> Option<Effects> {
    // No command holds a NUL.
    let mark = |word: &Word| if word.raw == names.raw { Word::new("\0", WordKind::Plain) } else { word.clone() };
    with_names(&words.iter().map(mark).collect::<Vec<_>>(), Some("\0"))
}

/// The effects of a command that gets any number of names, if all that it does with them is to read or list them.
fn with_names(command: &[Word], placeholder: Option<&str>) -> Option<Effects> {
    // A pipe is a path that needs no check, and that no program accepts as a script or as an option's value.
    let names = [(); 2].map(|()| Word::new("names", WordKind::Pipe));
    let mut words = Vec::new();
    for word in command {
        match placeholder.filter(|placeholder| word.text.contains(placeholder)) {
            Some(placeholder) if placeholder == word.text => words.extend(names.clone()),
            Some(_) => return None,
            None => words.push(word.clone()),
        }
    }
    words.extend(names.into_iter().filter(|_| placeholder.is_none()));
    let mut effects = effects(&words);
    let is_shallow = |(word, access): &(Word, PathAccess)| {
        // git may take the names from another folder.
        *access != PathAccess::Repository
            && (word.kind != WordKind::Pipe || matches!(access, PathAccess::Read | PathAccess::List))
    };
    let is_clear = command.iter().all(|word| word.kind != WordKind::Unknown);
    (is_clear && effects.kind == ProgramKind::Reader && effects.paths.iter().all(is_shallow)).then_some(())?;
    effects.paths.retain(|(word, _)| word.kind != WordKind::Pipe);
    Some(effects)
}
