use agent_core::Secrets;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

const TOKEN: &str = "tok_0123456789ab";
const LONGER: &str = "tok_0123456789ab_and_more";

fn secrets() -> Secrets {
    Secrets::new([("A", TOKEN), ("B", LONGER), ("SHORT", "hunter2")].map(|(name, value)| (name.into(), value.into())))
}

#[test]
fn the_longest_match_is_masked_and_short_values_are_left() {
    assert_eq!(secrets().mask(&format!("{LONGER} é {TOKEN} hunter2")), "[masked:B] é [masked:A] hunter2");
}

#[test]
fn a_secret_added_later_is_masked_by_every_clone() {
    let (secrets, value) = (secrets(), "issued-just-now-123");
    secrets.clone().add("NEW", value);
    assert_eq!(secrets.mask(value), "[masked:NEW]");
    assert_eq!(secrets.find_mask("key = [masked:NEW]"), Some("[masked:NEW]"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_stream_is_masked_the_same_however_it_is_split(
        pieces in vec(select(vec![TOKEN, LONGER, "tok_", "tok_0123456789a", "é", " "]), 0..12),
        size in 1..40_usize,
    ) {
        let (text, secrets) = (pieces.concat(), secrets());
        let mut stream = secrets.stream();
        let mut masked: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| stream.push(chunk).into_owned()).collect();
        masked.extend(stream.finish());
        prop_assert_eq!(String::from_utf8(masked).unwrap(), secrets.mask(&text));
    }
}
