//! Characters that a model is apt to type in place of others.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// What is left of a character without its accents and typographic form. Invisible ones leave nothing.
pub(super) fn plain(character: char) -> impl Iterator<Item = char> {
    character.nfkd().filter_map(|part| match part {
        '\u{2018}'..='\u{201b}' | '\u{2032}' | '\u{2bc}' => Some('\''),
        '\u{201c}'..='\u{201f}' => Some('"'),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => None,
        _ if is_combining_mark(part) => None,
        _ => Some(part),
    })
}

/// Names the characters of `real` that are not ASCII and that `typed` lacks, or else gives nothing.
pub(super) fn name_differences(real: &str, typed: &str) -> String {
    let mut codes = Vec::new();
    for character in real.chars().filter(|character| !character.is_ascii() && !typed.contains(*character)) {
        let code = format!("U+{:04X}", u32::from(character));
        if !codes.contains(&code) && codes.len() < 8 {
            codes.push(code);
        }
    }
    if codes.is_empty() { String::new() } else { format!(" (it has {})", codes.join(", ")) }
}
