use super::{Command, Step, Word, WordKind};

const KEYWORDS: [&str; 11] = ["!", "{", "}", "if", "then", "elif", "else", "while", "until", "do", "coproc"];

/// Guesses at the commands in text that cannot be parsed, by ignoring its quotes. Use it only to deny, never to allow.
pub(crate) fn guess_steps(source: &str) -> Vec<Step> {
    let text = source.replace("\\\n", "").replace(['\'', '"', '\\'], "").replace(">|", ">");
    let text = text.replace('>', " > ").replace('<', " < ");
    text.split([';', '&', '|', '\n', '(', ')', '`']).map(|piece| Step::Run(command(piece))).collect()
}

fn command(piece: &str) -> Command {
    let mut command = Command::default();
    let mut redirection = None;
    for text in piece.split_whitespace() {
        let kind = if text.contains(['*', '?']) { WordKind::Glob } else { WordKind::Plain };
        let word = Word { from_home: text == "~" || text.starts_with("~/"), ..Word::new(text, kind) };
        match (text, redirection.take()) {
            (">" | "<", _) => redirection = Some(text),
            (_, Some(">")) => command.writes.push(word),
            (_, Some(_)) => command.reads.push(word),
            _ if command.words.is_empty() && (KEYWORDS.contains(&text) || word.assigned_name().is_some()) => {}
            // As `{rm,a}` is `rm a`.
            _ if command.words.is_empty() && text.contains('{') && text.contains(',') => {
                let parts = text.replace(['{', '}'], "");
                let parts = parts.split(',').filter(|part| !part.is_empty());
                command.words.extend(parts.map(|part| Word::new(part, kind)));
            }
            _ => command.words.push(word),
        }
    }
    command
}
