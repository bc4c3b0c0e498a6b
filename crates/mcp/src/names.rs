//! Names that the API accepts, the same in every run.

use std::collections::HashSet;

const MAX_NAME: usize = 64;
/// `_` and eight hexadecimal digits.
const TAG: usize = 9;
const MAX_SERVER: usize = MAX_NAME - "mcp____".len() - TAG;

/// What the names of a server's tools and prompts begin with. It is never cut from them, so rules for the server hold.
pub(crate) fn prefix(server: &str) -> String {
    let clean = clean(server);
    format!("mcp__{}__", if clean.len() <= MAX_SERVER { clean } else { tagged(&clean, server, MAX_SERVER) })
}

/// The full name of each of these, which are sorted and distinct. One that is valid as it stands is never changed.
pub(crate) fn full_names(prefix: &str, names: &[&str]) -> Vec<String> {
    let room = MAX_NAME - prefix.len();
    let mut taken: HashSet<String> = names.iter().map(|&name| name.to_owned()).collect();
    let full_name = |&name: &&str| {
        let clean = clean(name);
        let is_free = clean.len() <= room && (clean == name || taken.insert(clean.clone()));
        format!("{prefix}{}", if is_free { clean } else { tagged(&clean, name, room) })
    };
    names.iter().map(full_name).collect()
}

fn clean(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

/// The hash is FNV-1a: rules and stored sessions hold these names, and the standard library's hash may change.
fn tagged(clean: &str, original: &str, room: usize) -> String {
    let hash = original.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{}_{hash:08x}", &clean[..clean.len().min(room - TAG)])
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
