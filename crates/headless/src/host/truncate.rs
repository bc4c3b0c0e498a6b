//! Makes JSON for the host fit on a line.

use serde_json::{Value, json};

use crate::{
    conversation::MEDIA_LEFT_OUT,
    line::{cut, to_line},
};

/// Fits a session's entry, dropping first what a resume needs least. Media are replaced whole, since the API would
/// reject cut ones.
pub(super) fn truncate_entry(entry: &mut Value, max_bytes: usize) {
    let fits = |entry: &Value| to_line(entry).len() <= max_bytes;
    if fits(entry) {
        return;
    }
    entry.as_object_mut().map(|fields| fields.shift_remove("toolUseResult"));
    if !fits(entry) {
        entry.pointer_mut("/message/content").into_iter().for_each(drop_media);
        truncate_json(entry, max_bytes);
    }
}

fn drop_media(content: &mut Value) {
    for block in content.as_array_mut().into_iter().flatten() {
        if matches!(block["type"].as_str(), Some("image" | "document")) {
            *block = json!({"type": "text", "text": MEDIA_LEFT_OUT});
        }
        block.get_mut("content").into_iter().for_each(drop_media);
    }
}

/// Cuts the longest strings and arrays in `value` until its JSON takes no more than `max_bytes`.
pub(super) fn truncate_json(value: &mut Value, max_bytes: usize) {
    let mut longest = max_bytes;
    while to_line(value).len() > max_bytes {
        longest /= 2;
        if longest < 64 {
            return *value = "[Too large for this output.]".into();
        }
        cut_all(value, longest);
    }
}

fn cut_all(value: &mut Value, longest: usize) {
    match value {
        Value::String(text) if text.len() > longest => *text = cut(text, longest),
        Value::Array(items) => {
            items.truncate(longest);
            items.iter_mut().for_each(|item| cut_all(item, longest));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| cut_all(field, longest)),
        _ => {}
    }
}
