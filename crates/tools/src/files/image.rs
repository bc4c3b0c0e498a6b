//! Checks an image by decoding it, and shrinks it to what every provider accepts.

use std::io::{self, Cursor};

use agent_core::{Block, ToolOutput, message::Media};
use base64::{Engine, prelude::BASE64_STANDARD};
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Limits, Rgb, RgbImage,
    codecs::jpeg::JpegEncoder, metadata::Orientation,
};
use serde_json::json;

/// The API's limit once a request holds many images, which a long conversation comes to.
const MAX_SIDE: u32 = 2_000;
/// Under 5 MB in base64.
const MAX_BYTES: usize = 3_700_000;
const MAX_DECODED_BYTES: u64 = 256 << 20;

pub(super) fn image(bytes: &[u8]) -> io::Result<ToolOutput> {
    prepare(bytes).map_err(|error| match error {
        ImageError::Limits(_) => io::Error::other(format!(
            "the image takes more than {} MiB to decode; shrink it with a command first",
            MAX_DECODED_BYTES >> 20
        )),
        error => io::Error::other(format!("the image is damaged ({error})")),
    })
}

fn prepare(bytes: &[u8]) -> ImageResult<ToolOutput> {
    let format = image::guess_format(bytes)?;
    let (mut picture, orientation) = decode(bytes, format)?;
    let (width, height) = (picture.width(), picture.height());
    let mut blocks = Vec::new();
    let (format, data) = if width.max(height) <= MAX_SIDE && bytes.len() <= MAX_BYTES {
        (format, BASE64_STANDARD.encode(bytes))
    } else {
        let mut side = width.max(height).min(MAX_SIDE);
        let (format, smaller) = loop {
            picture = picture.thumbnail(side, side);
            // Encoding drops the metadata that says which way is up.
            let mut upright = picture.clone();
            upright.apply_orientation(orientation);
            if let Some(encoded) = encode(&upright, format)? {
                break encoded;
            }
            side /= 2;
        };
        blocks.push(Block::text(format!("Scaled from {width}x{height} to {}x{}.", picture.width(), picture.height())));
        (format, BASE64_STANDARD.encode(smaller))
    };
    blocks.push(Block::Image(Media::base64(format.to_mime_type(), data)));
    let mut output = ToolOutput::blocks(blocks);
    output.details = json!({"type": "image", "file": {
        "type": format.to_mime_type(),
        "originalSize": bytes.len(),
        "dimensions": {
            "originalWidth": width,
            "originalHeight": height,
            "displayWidth": picture.width(),
            "displayHeight": picture.height(),
        },
    }});
    Ok(output)
}

fn decode(bytes: &[u8], format: ImageFormat) -> ImageResult<(DynamicImage, Orientation)> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

/// As PNG, which keeps text sharp, unless it was a JPEG or is too large that way. `None` if neither fits.
fn encode(picture: &DynamicImage, source: ImageFormat) -> ImageResult<Option<(ImageFormat, Vec<u8>)>> {
    let mut bytes = Vec::new();
    if source != ImageFormat::Jpeg {
        picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(Some((ImageFormat::Png, bytes)));
        }
        bytes.clear();
    }
    JpegEncoder::new_with_quality(&mut bytes, 85).encode_image(&on_white(picture))?;
    Ok((bytes.len() <= MAX_BYTES).then_some((ImageFormat::Jpeg, bytes)))
}

/// JPEG has no transparency, and the colour behind a clear pixel is often black.
fn on_white(picture: &DynamicImage) -> RgbImage {
    let picture = picture.to_rgba8();
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [red, green, blue, alpha] = picture.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|colour| ((colour * alpha + 255 * (255 - alpha)) / 255) as u8))
    })
}
