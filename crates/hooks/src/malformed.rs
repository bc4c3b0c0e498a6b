//! Finds a refusal in output that is not a well-formed answer: after a banner, under a missing or misspelt wrapper, or
//! in broken JSON. Nothing here can approve a call.

use serde_json::{Deserializer, Map, Value};

/// After this many failed parses the rest is searched as text, since each attempt may read to the end of the output.
const MAX_FAILED_PARSES: usize = 32;
/// Fields that hold a call's data, where a `decision` is not the hook's own.
const DATA_KEYS: [&str; 5] = ["toolinput", "toolresponse", "updatedinput", "updatedtooloutput", "updatedmcptooloutput"];
const DENIALS: [&str; 7] = ["deny", "denied", "block", "blocked", "reject", "rejected", "refuse"];

/// The refusal, if any, that a hook's output tries to express.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct MalformedRefusal {
    pub(crate) denies: bool,
    pub(crate) defers: bool,
    pub(crate) asks: bool,
    /// `"continue": false`
    pub(crate) stops: bool,
    pub(crate) reason: Option<String>,
}

impl MalformedRefusal {
    /// Searches a hook's output. With `is_context`, plain output is text for the model, whose code examples do not
    /// count.
    pub(crate) fn find(stdout: &str, stderr: &str, is_context: bool) -> Self {
        let mut refusal = Self::default();
        if is_context {
            refusal.read_text(&without_markdown_code(stdout));
        } else {
            refusal.read_text(stdout);
        }
        refusal.denies |= DENIALS.contains(&normalize(stdout).as_str());
        // Standard error also holds logs and shell traces, so only an object that fills whole lines counts there.
        for (object, _) in JsonObjects::of(stderr).filter(|(_, fills_lines)| *fills_lines) {
            refusal.read_object(&object);
        }
        refusal
    }

    fn read_text(&mut self, text: &str) {
        let mut objects = JsonObjects::of(text);
        objects.by_ref().for_each(|(object, _)| self.read_object(&object));
        self.read_loose(&objects.unparsed);
    }

    fn read_object(&mut self, object: &Map<String, Value>) {
        let (earlier_reason, had_refused) = (self.reason.take(), self.refuses());
        self.read_fields(object);
        // A log record's `message` is not the reason for a refusal in another object.
        if had_refused || !self.refuses() {
            self.reason = earlier_reason;
        }
    }

    fn read_fields(&mut self, fields: &Map<String, Value>) {
        for (key, value) in fields {
            let key = normalize(key);
            match value {
                Value::String(text) if key.ends_with("reason") => self.reason = Some(text.clone()),
                Value::String(text) if key == "message" => drop(self.reason.get_or_insert_with(|| text.clone())),
                Value::String(text) => self.read_pair(&key, &normalize(text)),
                Value::Bool(switch) => self.read_pair(&key, &switch.to_string()),
                _ if DATA_KEYS.contains(&key.as_str()) => {}
                Value::Object(inner) => self.read_fields(inner),
                Value::Array(items) => {
                    items.iter().filter_map(Value::as_object).for_each(|item| self.read_fields(item))
                }
                Value::Null | Value::Number(_) => {}
            }
        }
    }

    /// Reads `key: value` in braces that are not JSON, such as a Python dictionary or an object whose quotes a shell ate.
    fn read_loose(&mut self, text: &str) {
        let (mut depth, mut previous, mut has_colon) = (0_usize, "", false);
        let is_word = |character: char| character.is_alphanumeric() || "_-".contains(character);
        for piece in text.split_inclusive(|character| !is_word(character)) {
            let word = piece.trim_end_matches(|character| !is_word(character));
            if !word.is_empty() {
                if has_colon && (depth > 0 || normalize(previous) == "permissiondecision") {
                    self.read_pair(&normalize(previous), &normalize(word));
                }
                (previous, has_colon) = (word, false);
            }
            match &piece[word.len()..] {
                ":" | "=" => has_colon = true,
                "{" => (depth, has_colon) = (depth + 1, false),
                "}" => (depth, has_colon) = (depth.saturating_sub(1), false),
                "," => has_colon = false,
                _ => {}
            }
        }
    }

    fn read_pair(&mut self, key: &str, value: &str) {
        let decides = key.ends_with("decision")
            || (key.starts_with("permission") && !key.ends_with("reason"))
            || ["behavior", "behaviour", "action", "verdict"].contains(&key);
        match (key, value) {
            ("continue", "false") => self.stops = true,
            ("block" | "deny", "true") | ("allow", "false") => self.denies = true,
            (_, "ask") if decides => self.asks = true,
            (_, "defer") if decides => self.defers = true,
            _ => self.denies |= decides && DENIALS.contains(&value),
        }
    }

    fn refuses(&self) -> bool {
        self.denies || self.defers || self.asks || self.stops
    }
}

/// The JSON objects in a text, each with whether it has its lines to itself.
struct JsonObjects<'a> {
    text: &'a str,
    at: usize,
    failures: usize,
    /// All the text between them. Complete once the iterator has ended.
    unparsed: String,
}

impl<'a> JsonObjects<'a> {
    fn of(text: &'a str) -> Self {
        Self { text, at: 0, failures: 0, unparsed: String::new() }
    }

    fn skip_to(&mut self, end: usize) {
        self.unparsed += &self.text[self.at..end];
        self.at = end;
    }
}

impl Iterator for JsonObjects<'_> {
    type Item = (Map<String, Value>, bool);

    fn next(&mut self) -> Option<Self::Item> {
        while self.failures < MAX_FAILED_PARSES
            && let Some(offset) = self.text[self.at..].find('{')
        {
            self.skip_to(self.at + offset);
            let (before, rest) = self.text.split_at(self.at);
            let mut stream = Deserializer::from_str(rest).into_iter();
            if let Some(Ok(object)) = stream.next() {
                self.at += stream.byte_offset();
                let (before, after) = (before.trim_end_matches(' '), self.text[self.at..].trim_start_matches(' '));
                let starts_line = before.is_empty() || before.ends_with('\n');
                return Some((object, starts_line && (after.is_empty() || after.starts_with(['\r', '\n']))));
            }
            self.failures += usize::from(rest[1..].trim_start().starts_with('"'));
            self.skip_to(self.at + 1);
        }
        self.skip_to(self.text.len());
        None
    }
}

/// A word in lower case, without separators or quotes.
fn normalize(word: &str) -> String {
    word.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Leaves out fenced blocks, and lines whose first brace is in a code span. A Markdown parser would let a stray
/// backtick in a banner open a span over the next lines, and hide a real refusal.
fn without_markdown_code(text: &str) -> String {
    let mut in_fence = false;
    let is_plain = |line: &&str| {
        in_fence ^= line.trim_start().starts_with("```");
        let in_span = line.split_once('{').is_some_and(|(before, _)| before.matches('`').count() % 2 == 1);
        !in_fence && !in_span
    };
    text.split_inclusive('\n').filter(is_plain).collect()
}
