//! The parser on bytes alone.

use agent_core::{ModelError, ModelErrorKind, Reply};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use super::{MAX_EVENT_BYTES, MessagesEvents, ReplyFormat, parser::Parser, sse::SseFraming};

/// The events, as text since they cannot be compared, and the outcome.
fn parse<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (String, Result<Reply, ModelError>) {
    let framing = Box::new(SseFraming::default());
    let mut parser = Parser::new(ReplyFormat {
        model: "m".into(),
        partial_events: true,
        framing,
        translator: Box::new(MessagesEvents),
    });
    let mut events = Vec::new();
    let early = pieces.into_iter().find_map(|piece| parser.push(piece, &mut events).transpose());
    let outcome = early.unwrap_or_else(|| parser.finish(&mut events));
    (format!("{events:?}"), outcome)
}

fn split<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut ends: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).chain([0, bytes.len()]).collect();
    ends.sort_unstable();
    ends.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

/// A block, and the deltas that build it from its start.
fn block() -> impl Strategy<Value = (Value, Value, Vec<Value>)> {
    (0..3, vec("[a-c \"\\\\\r\n:{<é€😀\u{feff}]{0,6}", 0..4)).prop_map(|(kind, pieces)| {
        let whole = pieces.concat();
        if kind == 0 {
            let deltas = pieces.iter().map(|text| json!({"type": "text_delta", "text": text}));
            (json!({"type": "text", "text": whole}), json!({"type": "text", "text": ""}), deltas.collect())
        } else if kind == 1 {
            let deltas = pieces.iter().map(|text| json!({"type": "thinking_delta", "thinking": text}));
            let deltas = deltas.chain([json!({"type": "signature_delta", "signature": "s"})]).collect();
            (json!({"type": "thinking", "thinking": whole, "signature": "s"}), json!({"type": "thinking"}), deltas)
        } else {
            let input = json!({"text": whole});
            let delta = |piece: char| json!({"type": "input_json_delta", "partial_json": piece});
            let deltas = input.to_string().chars().map(delta).collect();
            let call = |input| json!({"type": "tool_use", "id": "t", "name": "T", "input": input});
            (call(input), call(json!({})), deltas)
        }
    })
}

/// The content of a reply, and its stream in one of the framings that servers use.
fn stream() -> impl Strategy<Value = (Value, Vec<u8>)> {
    let framing = (select(&["", "\u{feff}", "\n\n"][..]), select(&["\n", "\r\n", "\r"][..]), any::<bool>());
    (vec(block(), 0..4), framing).prop_map(|(blocks, (lead, newline, named))| {
        let mut events = vec![json!({"type": "message_start", "message": {"id": "m", "usage": {"input_tokens": 3}}})];
        for (index, (_, start, deltas)) in blocks.iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
            events.extend(deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})));
            events.extend([json!({"type": "ping"}), json!({"type": "content_block_stop", "index": index})]);
        }
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}));
        events.push(json!({"type": "message_stop"}));
        let frame = |event: &Value| {
            let first = if named { format!("event: {}", event["type"].as_str().unwrap()) } else { ": hi".to_owned() };
            format!("{first}{newline}data: {event}{newline}{newline}")
        };
        let text = lead.to_owned() + &events.iter().map(frame).collect::<String>();
        (blocks.into_iter().map(|(whole, ..)| whole).collect(), text.into_bytes())
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_split_gives_the_same_events_and_the_reply_that_was_sent(
        (content, bytes) in stream(),
        cuts in vec(any::<Index>(), 0..12),
    ) {
        let whole = parse([&bytes[..]]);
        prop_assert_eq!(json!(whole.1.as_ref().unwrap().message.content()), content);
        prop_assert_eq!(&parse(split(&bytes, &cuts)), &whole);
        prop_assert_eq!(&parse(bytes.chunks(1)), &whole);
    }

    #[test]
    fn a_stream_cut_before_its_last_event_gives_no_reply((_, bytes) in stream(), end: Index) {
        let end = end.index(bytes.trim_ascii_end().len());
        prop_assert_eq!(parse([&bytes[..end]]).1.map_err(|error| error.kind), Err(ModelErrorKind::Broken));
    }

    #[test]
    fn a_damaged_stream_is_read_the_same_however_it_is_split(
        (_, mut bytes) in stream(),
        damage in vec(any::<(Index, u8)>(), 1..4),
        cuts in vec(any::<Index>(), 0..12),
    ) {
        // A call that loses its id gets a random one.
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        let whole = parse([&bytes[..]]);
        prop_assume!(!whole.0.contains("call_"));
        prop_assert_eq!(parse(split(&bytes, &cuts)), whole);
    }
}

#[test]
fn an_endless_event_is_given_up_for_good() {
    let filler = vec![b'x'; 1 << 20];
    let pieces = [&b"data: "[..]].into_iter().chain(std::iter::repeat_n(&filler[..], MAX_EVENT_BYTES >> 20));
    let error = parse(pieces).1.unwrap_err();
    assert!(!error.is_transient() && error.message.contains("32 MiB"), "{error}");
}
