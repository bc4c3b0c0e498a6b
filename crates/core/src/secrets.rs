//! Masking of secret values.

use std::{
    borrow::Cow,
    fmt,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use memchr::memmem::Finder;
use parking_lot::RwLock;
use serde_json::Value;

use crate::Block;

/// Shorter values turn up in ordinary text, which masking them would damage.
const SHORTEST_SECRET: usize = 12;
const MASK_START: &str = "[masked:";

/// Values that must not leave the process. Each is replaced by the *mask* `[masked:NAME]`. Clones share the values.
#[derive(Clone, Default)]
pub struct Secrets {
    list: Arc<RwLock<Vec<Secret>>>,
    expects_unknown_masks: Arc<AtomicBool>,
}

struct Secret {
    finder: Finder<'static>,
    mask: String,
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.list.read().iter().map(|secret| &secret.mask)).finish()
    }
}

impl Secrets {
    /// Secrets from pairs of a name and a value. A value of under 12 characters is not masked.
    pub fn new(named: impl IntoIterator<Item = (String, String)>) -> Self {
        let secrets = Self::default();
        named.into_iter().for_each(|(name, value)| secrets.add(&name, &value));
        secrets
    }

    /// Masks one more value from now on, such as a token that was just issued.
    pub fn add(&self, name: &str, value: &str) {
        if value.chars().count() < SHORTEST_SECRET {
            return;
        }
        let mut list = self.list.write();
        if list.iter().all(|secret| secret.finder.needle() != value.as_bytes()) {
            list.push(Secret { finder: Finder::new(value).into_owned(), mask: format!("{MASK_START}{name}]") });
        }
    }

    /// This text with every secret masked.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.list.read().iter().all(|secret| secret.finder.find(text.as_bytes()).is_none()) {
            return Cow::Borrowed(text);
        }
        let (masked, _) = self.mask_up_to(text.as_bytes(), text.len());
        Cow::Owned(String::from_utf8_lossy(&masked).into_owned())
    }

    /// Masks a string in place.
    pub fn mask_string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    /// Masks every string in a JSON value, keys included.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask_string(text),
            Value::Array(values) => values.iter_mut().for_each(|value| self.mask_json(value)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|value| self.mask_json(value));
                if fields.keys().any(|key| matches!(self.mask(key), Cow::Owned(_))) {
                    let masked = std::mem::take(fields).into_iter().map(|(key, value)| (self.mask(&key).into(), value));
                    *fields = masked.collect();
                }
            }
            _ => {}
        }
    }

    /// Masks the text blocks.
    pub fn mask_blocks(&self, blocks: &mut [Block]) {
        for block in blocks {
            if let Block::Text(block) = block {
                self.mask_string(&mut block.text);
            }
        }
    }

    /// Recognises `[masked:NAME]` as a mask from now on, whatever the name. A resumed conversation needs this, because
    /// it may hold the masks of variables that are no longer set.
    pub fn expect_unknown_masks(&self) {
        self.expects_unknown_masks.store(true, Ordering::Relaxed);
    }

    /// The masks that this text holds, also with the closing bracket escaped for a shell or a regular expression.
    pub fn masks_in<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        text.match_indices(MASK_START).filter_map(move |(start, _)| {
            let rest = &text[start + MASK_START.len()..];
            let end = rest.find(['[', ']']).filter(|&end| rest[end..].starts_with(']'))?;
            self.is_mask_name(rest[..end].trim_end_matches('\\')).then(|| &text[start..=start + MASK_START.len() + end])
        })
    }

    fn is_mask_name(&self, name: &str) -> bool {
        let is_well_formed = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c));
        (is_well_formed && self.expects_unknown_masks.load(Ordering::Relaxed))
            || self.list.read().iter().any(|secret| secret.mask[MASK_START.len()..secret.mask.len() - 1] == *name)
    }

    /// The first mask that this text holds. Writing such text to a file would put the mask in the value's place.
    pub fn find_mask<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.masks_in(text).next()
    }

    /// The first mask in any string of a JSON value, keys included.
    pub fn find_mask_in_json<'a>(&self, value: &'a Value) -> Option<&'a str> {
        match value {
            Value::String(text) => self.find_mask(text),
            Value::Array(values) => values.iter().find_map(|value| self.find_mask_in_json(value)),
            Value::Object(fields) => {
                fields.iter().find_map(|(key, value)| self.find_mask(key).or_else(|| self.find_mask_in_json(value)))
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => None,
        }
    }

    /// The range and the mask of each secret in `bytes`, ordered by start. Ranges may overlap.
    pub fn find_all(&self, bytes: &[u8]) -> Vec<(Range<usize>, String)> {
        let mut places = Vec::new();
        for Secret { finder, mask } in self.list.read().iter() {
            places.extend(finder.find_iter(bytes).map(|start| (start..start + finder.needle().len(), mask.clone())));
        }
        places.sort_by_key(|(place, _)| (place.start, std::cmp::Reverse(place.end)));
        places
    }

    /// The secret that has this mask and this length, for restoring a file's exact content.
    pub fn unmask(&self, mask: &str, length: usize) -> Option<Vec<u8>> {
        let matches = |secret: &&Secret| secret.mask == mask && secret.finder.needle().len() == length;
        self.list.read().iter().find(matches).map(|secret| secret.finder.needle().to_vec())
    }

    /// A masker for bytes that arrive in pieces.
    pub fn stream(&self) -> MaskedStream {
        MaskedStream { secrets: self.clone(), held: Vec::new() }
    }

    /// Masks the secrets that start before `end`. Returns the masked bytes, and how many input bytes they cover.
    fn mask_up_to(&self, bytes: &[u8], end: usize) -> (Vec<u8>, usize) {
        let (mut masked, mut done) = (Vec::with_capacity(end), 0);
        for (place, mask) in self.find_all(bytes).into_iter().take_while(|(place, _)| place.start < end) {
            if place.end > done {
                masked.extend_from_slice(&bytes[done..place.start.max(done)]);
                masked.extend_from_slice(mask.as_bytes());
                done = place.end;
            }
        }
        masked.extend_from_slice(&bytes[done..end.max(done)]);
        (masked, end.max(done))
    }

    /// Where the longest tail of `bytes` starts that could be the beginning of a secret.
    fn unfinished_from(&self, bytes: &[u8]) -> usize {
        let list = self.list.read();
        let starts = list.iter().filter_map(|secret| {
            let value = secret.finder.needle();
            (bytes.len().saturating_sub(value.len() - 1)..bytes.len()).find(|&start| value.starts_with(&bytes[start..]))
        });
        starts.min().unwrap_or(bytes.len())
    }
}

/// Masks secrets even where they are split between reads.
#[derive(Debug)]
pub struct MaskedStream {
    secrets: Secrets,
    held: Vec<u8>,
}

impl MaskedStream {
    /// Adds the next bytes, and returns all that can no longer be part of a secret, masked.
    pub fn push<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.secrets.list.read().is_empty() {
            return Cow::Borrowed(bytes);
        }
        self.held.extend_from_slice(bytes);
        let (masked, done) = self.secrets.mask_up_to(&self.held, self.secrets.unfinished_from(&self.held));
        self.held.drain(..done);
        Cow::Owned(masked)
    }

    /// Returns the bytes that were held back, masked.
    pub fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        self.secrets.mask_up_to(&held, held.len()).0
    }
}
