//! Programs that take a script or a format, and only read if that is harmless.

use super::{Effects, PathAccess::Read, ProgramKind::*, listed, options::Options};
use crate::shell::{Word, WordKind};

/// What lets an awk program run a command, open a file or see the environment.
const AWK_UNSAFE: &str = "system getline extension ENVIRON ARGV SYMTAB @";
const JQ_UNSAFE: &str = "env ENV import include modulemeta";
const JQ_FLAGS: &str = "-C -M -R -S -a -c -e -j -n -r -s --ascii-output --compact-output --exit-status --join-output \
    --null-input --raw-input --raw-output --slurp --sort-keys --tab";
const SHELL_OPTIONS: &str = "errexit nounset pipefail xtrace";

pub(super) fn effects(name: &str, arguments: &[Word]) -> Option<Effects> {
    let (is_safe, files) = match name {
        "awk" | "gawk" | "mawk" => awk(arguments),
        "jq" => jq(arguments),
        "printf" => (printf(arguments), Vec::new()),
        "date" => (date(arguments), Vec::new()),
        "set" => (set(arguments), Vec::new()),
        _ => return None,
    };
    Some(Effects::new(if is_safe { Reader } else { Other }, &files, Read))
}

fn awk(arguments: &[Word]) -> (bool, Vec<Word>) {
    let (options, rest) = Options::leading(arguments, "-F -v");
    let Some((program, files)) = rest.split_first().filter(|_| options.has_only("-F -v")) else {
        return (false, rest.to_vec());
    };
    let text = &program.text;
    // Only `print` and `printf` can write to a file or a command, so before them `>` and `|` are harmless.
    let may_redirect = text.find("print").is_some_and(|at| text[at..].contains(['>', '|']));
    let is_safe = program.is_plain()
        && !may_redirect
        && !text.contains("\\\n")
        && !AWK_UNSAFE.split(' ').any(|word| text.contains(word));
    (is_safe, files.to_vec())
}

fn jq(mut arguments: &[Word]) -> (bool, Vec<Word>) {
    let mut words = Vec::new();
    while let Some((word, rest)) = arguments.split_first() {
        arguments = match rest {
            [name, value, rest @ ..]
                if listed("--arg --argjson", &word.text) && name.is_plain() && value.is_plain() =>
            {
                rest
            }
            _ => {
                words.push(word.clone());
                rest
            }
        };
    }
    let options = Options::anywhere(&words, "");
    let Some((filter, files)) = options.operands.split_first() else { return (false, Vec::new()) };
    // `.env` is a field.
    let names = |name| {
        let is_part = |ch: char| ch.is_ascii_alphabetic() || ch == '_';
        filter.text.match_indices(name).any(|(at, _)| {
            let (before, after) = (&filter.text[..at], &filter.text[at + str::len(name)..]);
            !before.ends_with('.') && !before.ends_with(is_part) && !after.starts_with(is_part)
        })
    };
    let is_safe = options.has_only(JQ_FLAGS)
        && filter.is_plain()
        && !JQ_UNSAFE.split(' ').any(names)
        && words.iter().all(|word| word.text != "--" && word.kind != WordKind::Unknown);
    (is_safe, files.iter().copied().cloned().collect())
}

/// In bash, `-v` and `%n` set a variable.
fn printf(arguments: &[Word]) -> bool {
    let stores_count = |directive: &str| {
        directive.trim_start_matches(|ch: char| !ch.is_ascii_alphabetic() || "hjlLtz".contains(ch)).starts_with('n')
    };
    let format = arguments.iter().find(|word| word.text != "--");
    format.is_some_and(|format| {
        let mut directives = format.text.split('%').skip(1).map(|rest| rest.split('\\').next().unwrap_or_default());
        format.is_plain() && !format.text.starts_with("-v") && !directives.any(stores_count)
    })
}

/// An operand that is no format sets the clock.
fn date(arguments: &[Word]) -> bool {
    let without_precision =
        |word: &Word| if word.text.starts_with("-I") { Word::new("-I", word.kind) } else { word.clone() };
    let arguments: Vec<_> = arguments.iter().map(without_precision).collect();
    let options = Options::anywhere(&arguments, "-d --date");
    arguments.iter().all(Word::is_plain)
        && options.has_only("-I -R -d -u --date --iso-8601 --rfc-3339 --rfc-email --utc")
        && options.operands.iter().all(|operand| operand.text.starts_with('+'))
}

/// Only the options that make a script stop or trace itself. `set` alone prints every variable.
fn set(arguments: &[Word]) -> bool {
    let mut words = arguments.iter().map(|word| word.text.as_str());
    while let Some(word) = words.next() {
        let Some(letters) = word.strip_prefix(['-', '+']).filter(|letters| !letters.is_empty()) else { return false };
        let is_known = match letters.trim_start_matches(['e', 'u', 'x']) {
            "" => true,
            "o" => words.next().is_some_and(|option| listed(SHELL_OPTIONS, option)),
            _ => false,
        };
        if !is_known {
            return false;
        }
    }
    !arguments.is_empty()
}
