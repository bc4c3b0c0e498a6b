//! Names of folders, files and sessions.

use std::path::Path;

use agent_core::Id;
use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;

use crate::Error;

pub(crate) const MAX_NAME: usize = 1_000;
const MAX_KEY: usize = 200;
const MAX_FILE_NAME: usize = 128;
/// Never to change: the ids of named sessions are made from it.
const NAMESPACE: Uuid = Uuid::from_u128(0x6f1c_52a8_93d4_4b7e_a0c5_1e8d_7b39_24f6);

/// The name of the folder that holds the sessions of the project at this real, absolute path.
pub fn project_key(root: &Path) -> String {
    let path: String = root.to_string_lossy().nfc().collect();
    let key: String = path.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    if key.len() <= MAX_KEY {
        return key;
    }
    let hash = path.chars().fold(0_i32, |hash, c| hash.wrapping_mul(31).wrapping_add(c as i32));
    let quotients = std::iter::successors(Some(hash.unsigned_abs()), |rest| (*rest >= 36).then_some(rest / 36));
    let digits: Vec<char> = quotients.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
    format!("{}-{}", &key[..MAX_KEY], digits.iter().rev().collect::<String>())
}

pub(crate) fn checked_name(name: &str) -> Result<String, Error> {
    let name = name.trim();
    if (1..=MAX_NAME).contains(&name.chars().count()) { Ok(name.to_owned()) } else { Err(Error::BadName) }
}

/// The same name always gives the same id, so runs agree on a file without an index.
pub(crate) fn id_of_name(project: &str, name: &str) -> Id {
    Id::from_bits(Uuid::new_v5(&NAMESPACE, format!("{project}/{name}").as_bytes()).as_u128())
}

pub(crate) fn session_file(id: Id) -> String {
    format!("{id}.jsonl")
}

pub(crate) fn id_of_file(path: &Path) -> Option<Id> {
    path.file_name()?.to_str()?.strip_suffix(".jsonl")?.parse().ok()
}

/// A plain name as it is; for any other, a plain one that no different name gives.
pub(crate) fn plain_file_name(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=MAX_FILE_NAME).contains(&name.len()) && !name.starts_with('.') && name.chars().all(is_plain) {
        return name.to_owned();
    }
    let readable: String = name.chars().filter(|c| is_plain(*c)).take(MAX_FILE_NAME / 2).collect();
    format!("{}-{readable}", Uuid::new_v5(&NAMESPACE, name.as_bytes()).simple())
}
