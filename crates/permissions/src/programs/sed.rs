use std::{iter::Peekable, str::Chars};

use super::{Kind, Touch, Usage, options::Options};
use crate::shell::{Shape, Word};

const TAME: &str = "-n -E -r -s -z -u -e -i --quiet --silent --regexp-extended --expression --in-place";

pub(super) fn usage(arguments: &[Word]) -> Usage {
    // `-i` takes a value only if that is attached, which no other option does.
    let mut suffix = None;
    let split = |word: &Word| match word.text.strip_prefix("-i").or(word.text.strip_prefix("--in-place=")) {
        Some(attached) if !attached.is_empty() => {
            suffix = Some(attached.to_owned());
            Word::new("-i", word.shape)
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
    let is_tame = options.has_only(TAME)
        && !arguments.iter().any(hides_suffix)
        && suffix.as_ref().is_none_or(|suffix| !suffix.contains(['/', '*']))
        && scripts.iter().all(|script| script.is_plain() && only_edits_text(&script.text).is_some());
    let touch = if options.may_have("-i --in-place") { Touch::Write } else { Touch::Read };
    let mut usage = Usage::new(if is_tame { Kind::Editor } else { Kind::Other }, files.iter().copied(), touch);
    if let Some(suffix) = suffix {
        let backup = |file: &&Word| (Word { text: format!("{}{suffix}", file.text), ..(*file).clone() }, Touch::Write);
        usage.paths.extend(files.iter().filter(|file| file.shape != Shape::Pipe).map(backup));
    }
    usage
}

/// `Some` if the script surely has no command that runs a program or opens a file.
fn only_edits_text(script: &str) -> Option<()> {
    let mut letters = script.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '/' => delimited(&mut letters, '/', true)?,
            's' | 'y' => {
                let delimiter = letters.next().filter(|delimiter| "/|#,:@!%~_".contains(*delimiter))?;
                delimited(&mut letters, delimiter, letter == 's')?;
                delimited(&mut letters, delimiter, false)?;
                while letters.next_if(|flag| "gpiImM0123456789".contains(*flag)).is_some() {}
            }
            // The rest of the line is text to insert. A backslash at its end would take in the next script.
            'a' | 'i' | 'c' => while letters.next_if(|letter| *letter != '\n').is_some() {},
            _ if "0123456789$,~+!;{} \t\npPdDnNgGhHxqQ=".contains(letter) => {}
            _ => return None,
        }
    }
    (!script.ends_with('\\')).then_some(())
}

fn delimited(letters: &mut Peekable<Chars>, delimiter: char, is_pattern: bool) -> Option<()> {
    loop {
        match letters.next().filter(|letter| *letter != '\n')? {
            '\\' => drop(letters.next()?),
            '[' if is_pattern => bracket(letters, delimiter)?,
            letter if letter == delimiter => return Some(()),
            _ => {}
        }
    }
}

/// Versions of sed differ on a delimiter between brackets, so none is accepted there.
fn bracket(letters: &mut Peekable<Chars>, delimiter: char) -> Option<()> {
    letters.next_if_eq(&'^');
    letters.next_if_eq(&']');
    loop {
        match letters.next().filter(|letter| *letter != delimiter)? {
            ']' => return Some(()),
            '\\' if matches!(letters.peek(), Some(']' | '[')) => return None,
            '[' => {
                letters.next_if(|colon| *colon == ':' && delimiter != ':')?;
                while letters.next_if(char::is_ascii_lowercase).is_some() {}
                letters.next_if_eq(&':')?;
                letters.next_if_eq(&']')?;
            }
            _ => {}
        }
    }
}
