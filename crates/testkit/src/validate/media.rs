use agent_core::ModelFacts;
use base64::{Engine, prelude::BASE64_STANDARD};
use imagesize::ImageType;
use serde_json::Value;

use super::Envelope;
use crate::{
    Rejection,
    prompt::{Prompt, block_type, blocks, string},
    rejection::require,
};

const MAX_SIDE: usize = 8000;
/// With more images than this, the longest side allowed is shorter.
const MANY_IMAGES: usize = 20;
const MAX_SIDE_OF_MANY: usize = 2000;

pub(super) fn check(prompt: &Prompt<'_>, envelope: &Envelope, facts: &ModelFacts) -> Result<(), Rejection> {
    let max_items = if facts.context_window > 200_000 { 600 } else { 100 };
    let images = sources(prompt, "image");
    require!(images.len() <= max_items, "too many images: {} > {max_items} maximum", images.len());
    for (path, source) in images.iter().filter(|(_, source)| source["type"] == "base64") {
        let (size, limit) = (string(&source["data"]).len(), envelope.max_image_bytes);
        require!(size <= limit, "{path}: image exceeds {} MB maximum: {size} bytes > {limit} bytes", limit >> 20);
        check_image(path, source, images.len() > MANY_IMAGES)?;
    }
    let mut pages = 0;
    for (path, source) in sources(prompt, "document").iter().filter(|(_, source)| source["type"] == "base64") {
        let bytes = decode(path, source)?;
        if !bytes.starts_with(b"%PDF-") {
            let message = format!("{path}: The PDF specified was not valid.");
            return Err(Rejection::new(400, message).with_code("media_processing_failed"));
        }
        // Pages inside compressed object streams go uncounted.
        let text = String::from_utf8_lossy(&bytes).replace("/Type /", "/Type/");
        pages += text.matches("/Type/Page").count() - text.matches("/Type/Pages").count();
        require!(pages <= max_items, "{path}: A maximum of {max_items} PDF pages may be provided.");
    }
    Ok(())
}

/// The path and the `source` of each block of this type, those inside results too.
fn sources<'a>(prompt: &Prompt<'a>, kind: &str) -> Vec<(String, &'a Value)> {
    let mut found = Vec::new();
    for part in &prompt.parts {
        if block_type(part.block) == kind {
            found.push((format!("{}.{kind}.source.base64", part.place), &part.block["source"]));
        } else if block_type(part.block) == "tool_result" {
            let inner =
                blocks(&part.block["content"]).iter().enumerate().filter(|(_, inner)| block_type(inner) == kind);
            found.extend(inner.map(|(index, inner)| {
                (format!("{}.tool_result.content.{index}.{kind}.source.base64", part.place), &inner["source"])
            }));
        }
    }
    found
}

fn decode(path: &str, source: &Value) -> Result<Vec<u8>, Rejection> {
    let invalid = |_| Rejection::new(400, format!("{path}: invalid base64 data"));
    BASE64_STANDARD.decode(string(&source["data"])).map_err(invalid)
}

fn check_image(path: &str, source: &Value, one_of_many: bool) -> Result<(), Rejection> {
    let bytes = decode(path, source)?;
    let corrupt = || Rejection::new(400, "Could not process image").with_code("media_processing_failed");
    let actual = match imagesize::image_type(&bytes) {
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Gif) => "image/gif",
        Ok(ImageType::Webp) => "image/webp",
        _ => return Err(corrupt()),
    };
    let claimed = string(&source["media_type"]);
    require!(
        claimed == actual,
        "{path}: The image was specified using the {claimed} media type, but the image appears to be a {actual} image"
    );
    let size = imagesize::blob_size(&bytes).map_err(|_| corrupt())?;
    let (limit, case) = if one_of_many { (MAX_SIDE_OF_MANY, " for many-image requests") } else { (MAX_SIDE, "") };
    if size.width.max(size.height) > limit {
        let message =
            format!("{path}: At least one of the image dimensions exceed max allowed size{case}: {limit} pixels");
        return Err(Rejection::new(400, message).with_code("image_dimensions_too_large"));
    }
    Ok(())
}
