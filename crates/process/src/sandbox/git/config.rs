//! Git's configuration files. The reader follows git's own, and refuses whatever git would read differently.

use std::ops::Range;

/// A setting's name. The section and the name are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) section: String,
    pub(super) subsection: Option<Vec<u8>>,
    pub(super) name: String,
}

#[derive(Clone, Debug)]
pub(super) struct Setting {
    pub(super) key: Key,
    /// `None` if there is no `=`, which means true.
    pub(super) value: Option<Vec<u8>>,
    /// From the name to the end of its last line.
    pub(super) span: Range<usize>,
}

impl Setting {
    /// The setting with a section header of its own.
    pub(super) fn to_text(&self) -> Vec<u8> {
        let Key { section, subsection, name } = &self.key;
        let subsection = subsection.as_ref().map(|text| quoted(" ", text)).unwrap_or_default();
        let value = self.value.as_ref().map(|text| quoted(" = ", text)).unwrap_or_default();
        [b"[", section.as_bytes(), &subsection, b"]\n\t", name.as_bytes(), &value, b"\n"].concat()
    }
}

fn quoted(before: &str, text: &[u8]) -> Vec<u8> {
    let mut quoted = format!("{before}\"").into_bytes();
    for byte in text {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', *byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(*byte),
        }
    }
    quoted.push(b'"');
    quoted
}

/// The settings in their order, or `None` if the file is malformed.
pub(super) fn parse(text: &[u8]) -> Option<Vec<Setting>> {
    // Git cuts a key at a NUL, so a subsection could spell out another setting's name.
    if text.contains(&0) {
        return None;
    }
    let mut reader = Reader { text, at: if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 } };
    let (mut header, mut settings) = (None, Vec::new());
    while reader.at < text.len() {
        let start = reader.at;
        match reader.next() {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'#' | b';' => reader.skip_line(),
            b'[' => header = Some(reader.header()?),
            first if first.is_ascii_alphabetic() => {
                reader.at = start;
                let key = Key { name: reader.word(b"-"), ..header.clone()? };
                let value = match reader.next_after(b" \t") {
                    b'\n' => None,
                    b'=' => Some(reader.value()?),
                    _ => return None,
                };
                settings.push(Setting { key, value, span: start..reader.at });
            }
            _ => return None,
        }
    }
    Some(settings)
}

/// The longest section header. Each setting holds a copy of its own.
const MAX_HEADER_BYTES: usize = 1024;

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    /// CRLF and the end of the text both read as a line feed.
    fn next(&mut self) -> u8 {
        let (byte, length) = match self.text[self.at..] {
            [] => (b'\n', 0),
            [b'\r', b'\n', ..] => (b'\n', 2),
            [byte, ..] => (byte, 1),
        };
        self.at += length;
        byte
    }

    fn next_after(&mut self, skipped: &[u8]) -> u8 {
        loop {
            let byte = self.next();
            if !skipped.contains(&byte) {
                return byte;
            }
        }
    }

    fn skip_line(&mut self) {
        while self.next() != b'\n' {}
    }

    fn word(&mut self, also: &[u8]) -> String {
        let bytes = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || also.contains(byte));
        let word: String = bytes.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
        self.at += word.len();
        word
    }

    fn header(&mut self) -> Option<Key> {
        let start = self.at;
        let word = self.word(b"-.");
        let (section, subsection) = match (self.next(), word.split_once('.')) {
            (b']', Some((section, subsection))) => (section, Some(subsection.into())),
            (b']', None) => (&*word, None),
            (b' ' | b'\t', None) => (&*word, Some(self.subsection()?)),
            _ => return None,
        };
        let key = Key { section: section.to_owned(), subsection, name: String::new() };
        (!section.is_empty() && self.at - start <= MAX_HEADER_BYTES).then_some(key)
    }

    fn subsection(&mut self) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        (self.next_after(b" \t") == b'"').then_some(())?;
        loop {
            let byte = match self.next() {
                b'"' => return (self.next() == b']').then_some(text),
                b'\\' => self.next(),
                byte => byte,
            };
            text.push((byte != b'\n').then_some(byte)?);
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let (mut text, mut length, mut in_quotes) = (Vec::new(), 0, false);
        loop {
            match self.next() {
                b'\n' if in_quotes => return None,
                b'\n' => break,
                b'#' | b';' if !in_quotes => {
                    self.skip_line();
                    break;
                }
                space @ (b' ' | b'\t' | b'\r') if !in_quotes => {
                    text.extend((length > 0).then_some(space));
                    continue;
                }
                b'"' => in_quotes = !in_quotes,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b'n' => text.push(b'\n'),
                    b't' => text.push(b'\t'),
                    b'b' => text.push(8),
                    byte @ (b'"' | b'\\') => text.push(byte),
                    _ => return None,
                },
                byte => text.push(byte),
            }
            length = text.len();
        }
        text.truncate(length);
        Some(text)
    }
}
