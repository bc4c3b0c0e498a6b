//! No secret survives masking, however the text is split, and text without one is left as it is.

#![no_main]

use agent_core::Secrets;
use agent_fuzz::{pieces, two_texts};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (values, template) = two_texts(input);
    // A value that could overlap a mask's own text would be found again in it.
    let is_apart_from_masks = |value: &&str| !value.contains(['[', ']']);
    let values: Vec<_> = values.lines().filter(is_apart_from_masks).take(4).collect();
    let secrets = Secrets::new(values.iter().map(|value| ("S".to_owned(), (*value).to_owned())));
    // The digits 0 to 3 stand for the values, which a fuzzer would seldom spell twice.
    let spell = |c: char| c.to_digit(4).and_then(|at| values.get(at as usize)).map_or(c.into(), |v| (*v).to_owned());
    let text: String = template.chars().take(200).map(spell).collect();

    let mut stream = secrets.stream();
    let mut streamed: Vec<u8> = pieces(text.as_bytes()).flat_map(|piece| stream.push(piece).into_owned()).collect();
    streamed.extend(stream.finish());
    let streamed = String::from_utf8(streamed).expect("masking cuts no character");

    let holds_secret = |text: &str| values.iter().any(|value| value.chars().count() >= 12 && text.contains(value));
    for masked in [&*secrets.mask(&text), &streamed] {
        assert!(!holds_secret(masked), "{masked:?}");
        assert_eq!(masked != text, holds_secret(&text));
    }
});
