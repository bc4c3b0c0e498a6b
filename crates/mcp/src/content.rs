//! From MCP's content to the API's blocks.

use agent_core::{
    Block, OutputKind, ToolOutput, ToolUse,
    message::{Media, estimate_bytes},
};
use serde_json::Value;

use crate::builder::ServerContext;

/// What each format that the API takes begins with, in base64. The API rejects an image whose label is wrong.
const IMAGE_SIGNATURES: [(&str, &str); 4] =
    [("iVBORw0KGg", "image/png"), ("/9j/", "image/jpeg"), ("R0lGOD", "image/gif"), ("UklGR", "image/webp")];
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_IMAGES: usize = 20;

pub(crate) fn block(content: &Value) -> Block {
    let text = |key: &str| content[key].as_str().unwrap_or_default();
    match text("type") {
        "text" => Block::text(text("text")),
        "image" | "audio" => binary(text("mimeType"), text("data"), "Content"),
        "resource" => resource(&content["resource"]),
        "resource_link" => {
            Block::text(format!("[Resource link: {} at {}] {}", text("name"), text("uri"), text("description")).trim())
        }
        _ => Block::text(content.to_string()),
    }
}

pub(crate) fn resource(resource: &Value) -> Block {
    let text = |key: &str| resource[key].as_str().unwrap_or_default();
    match resource["text"].as_str() {
        Some(words) => Block::text(format!("[Resource {}]\n{words}", text("uri"))),
        None => binary(text("mimeType"), text("blob"), &format!("Resource {}", text("uri"))),
    }
}

fn binary(media_type: &str, base64: &str, what: &str) -> Block {
    let format =
        IMAGE_SIGNATURES.iter().find(|(start, _)| media_type.starts_with("image/") && base64.starts_with(start));
    let why = match format {
        Some((_, format)) if base64.len() <= MAX_IMAGE_BYTES => {
            return Block::Image(Media::base64(format, base64.to_owned()));
        }
        Some(_) => format!("an image may take {} MiB", MAX_IMAGE_BYTES >> 20),
        None => "of binary data, only PNG, JPEG, GIF and WebP images can be shown".to_owned(),
    };
    Block::text(format!("[{what} of type {media_type:?} and about {} bytes is left out: {why}]", base64.len() / 4 * 3))
}

/// Cuts a result down to the limits, and saves the whole of its text if there is a store.
pub(crate) async fn limit_output(mut output: ToolOutput, call: &ToolUse, context: &ServerContext) -> ToolOutput {
    // This kind exempts the output from the engine's lower limit for plain results.
    output.kind = OutputKind::File;
    for image in output.content.iter_mut().filter(|block| block.holds_media()).skip(MAX_IMAGES) {
        *image = Block::text(format!("[An image is left out: a result may hold {MAX_IMAGES}]"));
    }
    // Masked first, since the cut could split a secret.
    context.secrets.mask_blocks(&mut output.content);
    let (whole, limit) = (output.to_text(), estimate_bytes(context.max_output_tokens));
    if whole.len() <= limit {
        return output;
    }
    let head = &whole[..whole.floor_char_boundary(limit)];
    let mut text =
        format!("{head}\n[Cut at {} tokens, after {limit} of {} bytes. ", context.max_output_tokens, whole.len());
    if let Some(store) = &context.store {
        output.saved_at = store.save(&format!("{}.txt", call.id), whole).await.ok();
    }
    match &output.saved_at {
        Some(path) => text += &format!("The whole is in {}]", path.display()),
        None => text += "Ask for less at a time.]",
    }
    output.content.retain(Block::holds_media);
    output.content.insert(0, Block::text(text));
    output
}
