//! A result's `structuredContent`.

use agent_core::{Block, off_thread};
use serde_json::Value;

/// The structure as JSON text, unless the result's content already says all of it.
pub(crate) fn block(result: &Value) -> Option<Block> {
    let data = result.get("structuredContent").filter(|data| !data.is_null())?;
    let content = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let mut said = content.to_vec();
    for text in content.iter().filter_map(|block| block["text"].as_str()) {
        said.push(text.into());
        said.extend(serde_json::from_str(text));
    }
    (!is_said(data, &said)).then(|| Block::text(data.to_string()))
}

/// Many servers wrap their text or their list of blocks in an object of one field, such as `result`.
fn is_said(data: &Value, said: &[Value]) -> bool {
    let is_wrapped = |inner: &Value| match inner {
        Value::Array(items) if !items.is_empty() && items.len() <= said.len() => {
            items.iter().all(|item| said.contains(item))
        }
        _ => false,
    };
    let only_field = data.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    said.contains(data) || only_field.is_some_and(|inner| said.contains(inner) || is_wrapped(inner))
}

/// A warning if a result breaks its tool's `outputSchema`. It is no error, since the call has had its effect.
pub(crate) async fn mismatch(mut result: Value, schema: Option<&Value>) -> Option<Block> {
    let schema = schema.filter(|_| result["isError"] != true)?.clone();
    let data = result.get_mut("structuredContent")?.take();
    let problem = off_thread(move || {
        let validator = jsonschema::options().offline().should_validate_formats(false).build(&schema).ok()?;
        validator.validate(&data).err().map(|error| format!("{} at `{}`", error.masked(), error.instance_path()))
    });
    Some(Block::text(format!("[This result does not fit the tool's output schema: {:.500}]", problem.await?)))
}
