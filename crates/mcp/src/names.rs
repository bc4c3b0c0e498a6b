//! Names that the API accepts, the same in every run.

use std::collections::HashSet;

const MAX_NAME: usize = 64;
/// `_` and eight hexadecimal digits.
const HASH_LENGTH: usize = 9;
const MAX_SERVER: usize = MAX_NAME - "mcp____".len() - HASH_LENGTH;

/// The prefix of a server's tool and prompt names. It is never shortened later, so rules for the server keep matching.
pub(crate) fn prefix(server: &str) -> String {
    let safe = sanitize(server);
    format!("mcp__{}__", if safe.len() <= MAX_SERVER { safe } else { with_hash(&safe, server, MAX_SERVER) })
}

/// The full name for each of `names`, which are sorted and distinct. A name that is already valid is never changed.
pub(crate) fn full_names(prefix: &str, names: &[&str]) -> Vec<String> {
    let room = MAX_NAME - prefix.len();
    let mut taken: HashSet<String> = names.iter().map(|&name| name.to_owned()).collect();
    let full_name = |&name: &&str| {
        let safe = sanitize(name);
        let is_free = safe.len() <= room && (safe == name || taken.insert(safe.clone()));
        format!("{prefix}{}", if is_free { safe } else { with_hash(&safe, name, room) })
    };
    names.iter().map(full_name).collect()
}

fn sanitize(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

/// Rules and stored sessions hold these names, so the hash must stay 32-bit FNV-1a. The `fnv` crate has only 64 bits.
fn with_hash(safe: &str, original: &str, room: usize) -> String {
    let hash = original.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{}_{hash:08x}", &safe[..safe.len().min(room - HASH_LENGTH)])
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_set, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn names_are_valid_and_distinct(server in ".{1,70}", names in btree_set("[a_./é]{1,3}|.{1,90}", 0..12)) {
            let (prefix, names) = (prefix(&server), names.iter().map(String::as_str).collect::<Vec<_>>());
            let full = full_names(&prefix, &names);
            for name in &full {
                prop_assert!(name.len() <= 64 && name.starts_with(&prefix));
                prop_assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)));
            }
            prop_assert_eq!(full.iter().collect::<HashSet<_>>().len(), names.len());
        }
    }
}
