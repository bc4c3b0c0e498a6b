//! What differs between a run and its replay: folders, and random ids.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    hash::Hasher,
    path::Path,
};

use agent_core::Secrets;
use fnv::FnvHasher;

const MAX_VOLATILE_TOKENS: usize = 16;

/// One run's folders, secrets and random ids, which a recording masks or a replay substitutes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Surroundings {
    pub(crate) folders: BTreeMap<String, String>,
    pub(crate) secrets: Secrets,
    is_volatile: Option<fn(&str) -> bool>,
}

impl Surroundings {
    /// A run that works in this folder.
    pub fn new(root: impl AsRef<Path>) -> Self {
        Self::default().folder("working", root)
    }

    /// Names a further folder. A replay moves paths under it to its own folder of the same name.
    pub fn folder(mut self, name: impl Into<String>, path: impl AsRef<Path>) -> Self {
        self.folders.insert(name.into(), path.as_ref().to_string_lossy().into_owned());
        self
    }

    /// Values that are masked in a recording.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.secrets = secrets;
        self
    }

    /// Tells which words tools generate anew in each run, such as a task's id. Where a reply repeats one from a
    /// result, a replay puts in the word that its own result has in that place.
    pub fn volatile_tokens(mut self, is_volatile: fn(&str) -> bool) -> Self {
        self.is_volatile = Some(is_volatile);
        self
    }

    /// The distinct volatile tokens in `text`, in order.
    pub(crate) fn volatile_tokens_in(&self, text: &str) -> Vec<String> {
        let mut found: Vec<String> = Vec::new();
        let words = text.split(ends_word).filter(|word| self.is_volatile.is_some_and(|test| test(word)));
        for word in words {
            if found.len() < MAX_VOLATILE_TOKENS && !found.iter().any(|known| known == word) {
                found.push(word.to_owned());
            }
        }
        found
    }

    /// A hash of `text` that ignores folders and volatile tokens.
    pub(crate) fn digest(&self, text: &str) -> String {
        let neutral = Substitutions {
            folders: self.folders.iter().map(|(name, path)| (path.clone(), format!("<{name}>"))).collect(),
            words: self.volatile_tokens_in(text).into_iter().map(|word| (word, "<name>".to_owned())).collect(),
        };
        let mut hasher = FnvHasher::default();
        hasher.write(neutral.apply(text).as_bytes());
        format!("{:016x}", hasher.finish())
    }
}

/// Folders and volatile tokens, each with its replacement.
pub(crate) struct Substitutions {
    folders: Vec<(String, String)>,
    pub words: HashMap<String, String>,
}

impl Substitutions {
    pub(crate) fn between(recorded: &BTreeMap<String, String>, now: &Surroundings) -> Self {
        let folders = recorded.iter().filter_map(|(name, path)| Some((path.clone(), now.folders.get(name)?.clone())));
        Self { folders: folders.collect(), words: HashMap::new() }
    }

    pub(crate) fn apply_to_json(&self, value: &mut serde_json::Value) {
        use serde_json::Value;
        match value {
            Value::String(text) => *text = self.apply(text),
            Value::Array(values) => values.iter_mut().for_each(|value| self.apply_to_json(value)),
            Value::Object(fields) => fields.values_mut().for_each(|value| self.apply_to_json(value)),
            _ => {}
        }
    }

    fn apply(&self, text: &str) -> String {
        let (mut moved, mut done) = (String::with_capacity(text.len()), 0);
        for (start, _) in text.match_indices('/') {
            if start < done || text[..start].ends_with(continues_name) {
                continue;
            }
            // The innermost folder wins. Of equal ones the last does, which is the working folder.
            let holders = self.folders.iter().filter(|(from, _)| starts_with_folder(&text[start..], from));
            if let Some((from, to)) = holders.max_by_key(|(from, _)| from.len()) {
                moved.push_str(&self.rename(&text[done..start]));
                moved.push_str(to);
                done = start + from.len();
            }
        }
        moved + &self.rename(&text[done..])
    }

    fn rename<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.words.is_empty() {
            return text.into();
        }
        let pieces = text.split_inclusive(ends_word).flat_map(|piece| {
            let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
            [self.words.get(word).map_or(word, String::as_str), end]
        });
        pieces.collect()
    }
}

fn ends_word(character: char) -> bool {
    !character.is_alphanumeric()
}

fn continues_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '.')
}

fn starts_with_folder(text: &str, folder: &str) -> bool {
    // A full stop may end a sentence, or lead to an extension.
    let ends_there = |rest: &str| !rest.trim_start_matches('.').starts_with(continues_name);
    folder.len() > 1 && text.strip_prefix(folder).is_some_and(ends_there)
}
