use std::{iter::Peekable, str::Chars};

use super::{Effects, PathAccess::*, ProgramKind::*, options::Options};
use crate::shell::{Word, WordKind};

const SAFE_OPTIONS: &str = "-n -E -r -s -z -u -e -i --quiet --silent --regexp-extended --expression --in-place";

pub(super) fn effects(arguments: &[Word]) -> Effects {
    // `-i` takes a value only if that is attached, which no other option does.
    let mut suffix = None;
    let split = |word: &Word| match word.text.strip_prefix("-i").or(word.text.strip_prefix("--in-place=")) {
        Some(attached) if !attached.is_empty() => {
            suffix = Some(attached.to_owned());
            Word::new("-i", word.kind)
        }
        _ => word.clone(),
    };
    let arguments: Vec<Word> = arguments.iter().map(split).collect();
    let options = Options::anywhere(&arguments, "-e -f -l --expression --file --line-length");
    let mut scripts: Vec<&Word> = options.values("-e --expression").collect();
    let mut files = options.operands.as_slice();
    if !options.may_have("-e -f --expression --file")
        && let Some((script, rest)) = files.split_first()
    {
        scripts.push(script);
        files = rest;
    }
    // In a cluster such as `-nie`, what follows the `i` is a suffix, not more options.
    let hides_suffix = |word: &Word| {
        word.text.starts_with('-') && !word.text.starts_with("--") && word.text.trim_end_matches('i').contains('i')
    };
    let is_safe = options.has_only(SAFE_OPTIONS)
        && !arguments.iter().any(hides_suffix)
        && suffix.as_ref().is_none_or(|suffix| !suffix.contains(['/', '*']))
        && scripts.iter().all(|script| script.is_plain() && only_edits_text(&script.text).is_some());
    let access = if options.may_have("-i --in-place") { Write } else { Read };
    // BSD's sed takes its first operand for the script, and later options for files.
    let has_late_script =
        Options::anywhere(Options::leading(&arguments, "-e --expression").1, "").may_have("-e --expression");
    let only_reads = access == Read && suffix.is_none() && !has_late_script;
    let kind = match (is_safe, only_reads) {
        (true, true) => Reader,
        (true, false) => Editor,
        (false, _) => Other,
    };
    let mut effects = Effects::new(kind, files.iter().copied(), access);
    if let Some(suffix) = suffix {
        let backup = |file: &&Word| (Word { text: format!("{}{suffix}", file.text), ..(*file).clone() }, Write);
        effects.paths.extend(files.iter().filter(|file| file.kind != WordKind::Pipe).map(backup));
    }
    effects
}

/// `Some` if the script surely has no command that runs a program or opens a file.
fn only_edits_text(script: &str) -> Option<()> {
    let mut chars = script.chars().peekable();
    while let Some(ch) = chars.next() {
        match ch {
            '/' => delimited(&mut chars, '/', true)?,
            's' | 'y' => {
                let delimiter = chars.next().filter(|delimiter| "/|#,:@!%~_".contains(*delimiter))?;
                delimited(&mut chars, delimiter, ch == 's')?;
                delimited(&mut chars, delimiter, false)?;
                // GNU sed allows blanks between the flags of `s`, so an `i` after one is no command.
                while chars.next_if(|flag| "gpiImM0123456789 \t".contains(*flag)).is_some() {}
            }
            // The rest of the line is text to insert. A backslash at its end would take in the next script.
            'a' | 'i' | 'c' => while chars.next_if(|ch| *ch != '\n').is_some() {},
            _ if "0123456789$,~+!;{} \t\nlpPdDnNgGhHxqQ=".contains(ch) => {}
            _ => return None,
        }
    }
    (!script.ends_with('\\')).then_some(())
}

fn delimited(chars: &mut Peekable<Chars>, delimiter: char, is_pattern: bool) -> Option<()> {
    loop {
        match chars.next().filter(|ch| *ch != '\n')? {
            '\\' => drop(chars.next()?),
            '[' if is_pattern => bracket(chars, delimiter)?,
            ch if ch == delimiter => return Some(()),
            _ => {}
        }
    }
}

/// Skips a bracket expression. Versions of sed differ on a delimiter inside one, so none is accepted there.
fn bracket(chars: &mut Peekable<Chars>, delimiter: char) -> Option<()> {
    chars.next_if_eq(&'^');
    chars.next_if_eq(&']');
    loop {
        match chars.next().filter(|ch| *ch != delimiter && *ch != '\n')? {
            ']' => return Some(()),
            '\\' if matches!(chars.peek(), Some(']' | '[')) => return None,
            '[' => {
                chars.next_if(|colon| *colon == ':' && delimiter != ':')?;
                while chars.next_if(char::is_ascii_lowercase).is_some() {}
                chars.next_if_eq(&':')?;
                chars.next_if_eq(&']')?;
            }
            _ => {}
        }
    }
}
