//! Nested YAML in front matter, as the JSON that a settings file would hold in its place.

use serde_json::{Map, Value};
use yaml_rust2::{Event, parser::Parser, scanner::TScalarStyle};

const MAX_DEPTH: usize = 32;
/// The keys whose values are booleans or numbers. Every other scalar is text, as in `command: true` or `args: [--port,
/// 80]`.
const TYPED_KEYS: [&str; 4] = ["async", "once", "required", "timeout"];

/// Converts the YAML that follows a key's colon. The error says what is wrong with it.
pub(crate) fn to_json(written: &str) -> Result<Value, String> {
    let document = format!("key: {written}");
    let mut events = Events(Parser::new_from_str(&document));
    loop {
        if let start @ Event::MappingStart(..) = events.next()? {
            return Ok(events.value(start, "", 0)?["key"].take());
        }
    }
}

struct Events<'a>(Parser<std::str::Chars<'a>>);

impl Events<'_> {
    fn next(&mut self) -> Result<Event, String> {
        match self.0.next_token() {
            Ok((Event::StreamEnd, _)) => Err("it ends too soon".to_owned()),
            Ok((event, _)) => Ok(event),
            Err(error) => Err(format!("{}, on its line {}", error.info(), error.marker().line())),
        }
    }

    fn value(&mut self, first: Event, key: &str, depth: usize) -> Result<Value, String> {
        match first {
            _ if depth > MAX_DEPTH => Err(format!("it is nested more than {MAX_DEPTH} deep")),
            Event::Scalar(text, TScalarStyle::Plain, ..) if matches!(&*text, "" | "~" | "null") => Ok(Value::Null),
            Event::Scalar(text, ..) if TYPED_KEYS.contains(&key) => {
                Ok(text.to_lowercase().parse().unwrap_or(text.into()))
            }
            Event::Scalar(text, ..) => Ok(text.into()),
            Event::SequenceStart(..) => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        Event::SequenceEnd => return Ok(items.into()),
                        first => items.push(self.value(first, "", depth + 1)?),
                    }
                }
            }
            Event::MappingStart(..) => {
                let mut fields = Map::new();
                loop {
                    let key = match self.next()? {
                        Event::MappingEnd => return Ok(fields.into()),
                        Event::Scalar(key, ..) if !fields.contains_key(&key) => key,
                        Event::Scalar(key, ..) => return Err(format!("it has the key `{key}` twice")),
                        _ => return Err("one of its keys is not text".to_owned()),
                    };
                    let value = self.next().and_then(|first| self.value(first, &key, depth + 1))?;
                    fields.insert(key, value);
                }
            }
            _ => Err("aliases are not supported".to_owned()),
        }
    }
}
