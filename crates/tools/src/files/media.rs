//! Files that go to the model as they are: images and PDFs, known by their bytes and never by their names.

use std::{io, path::Path};

use agent_core::{Block, ToolOutput, message::Media};
use base64::{Engine, prelude::BASE64_STANDARD};
use memchr::memmem;
use serde_json::json;

#[cfg(feature = "images")]
pub(super) use super::image::image;
#[cfg(feature = "pdf")]
use super::pdf_pages::select_pages;

/// How many leading bytes identify a [`MediaKind`].
pub(super) const SIGNATURE_BYTES: u64 = 16;

const MAX_PDF: usize = 5_000_000;
/// In base64 this still leaves room in a request of 32 MB.
const MAX_PDF_LARGE: usize = 20_000_000;
const MAX_PDF_PAGES: usize = 100;

pub(super) enum MediaKind {
    Image,
    Pdf,
}

pub(super) fn kind_of(bytes: &[u8]) -> Option<MediaKind> {
    let signatures: [&[u8]; 4] = [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"];
    let is_webp = bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP");
    if is_webp || signatures.iter().any(|signature| bytes.starts_with(signature)) {
        return Some(MediaKind::Image);
    }
    bytes.starts_with(b"%PDF-").then_some(MediaKind::Pdf)
}

#[cfg(not(feature = "images"))]
pub(super) fn image(_: &[u8]) -> io::Result<ToolOutput> {
    Err(io::Error::other("it is an image, and this program was built without support for images"))
}

#[cfg(not(feature = "pdf"))]
fn select_pages(_: &[u8], _: &str) -> Result<(Vec<u8>, String), String> {
    Err("this program was built without support for picking out pages; leave out pages".to_owned())
}

pub(super) fn pdf(whole: &[u8], path: &Path, pages: Option<&str>, allow_large: bool) -> io::Result<ToolOutput> {
    let pages = pages.filter(|pages| !pages.trim().is_empty());
    let selected = pages.map(|pages| select_pages(whole, pages)).transpose().map_err(io::Error::other)?;
    let (bytes, note) = selected.as_ref().map_or((whole, "The PDF follows."), |(bytes, note)| (bytes, note));
    let holds = |marker: &str| memmem::rfind(bytes, marker.as_bytes()).is_some();
    let limit = if allow_large { MAX_PDF_LARGE } else { MAX_PDF };
    let problem = if bytes.len() > limit {
        let remedy = if bytes.len() <= MAX_PDF_LARGE { " without allow_large" } else { "" };
        Some(format!("is larger than the limit of {} MB{remedy}", limit / 1_000_000))
    } else if !holds("%%EOF") {
        Some("is cut short or damaged".to_owned())
    } else if holds("/Encrypt ") || holds("/Encrypt<") {
        Some("is encrypted".to_owned())
    } else {
        (visible_pages(bytes) > MAX_PDF_PAGES).then(|| format!("has more than the limit of {MAX_PDF_PAGES} pages"))
    };
    if let Some(problem) = problem {
        return Err(io::Error::other(format!(
            "the PDF {problem}. Ask for fewer pages, or try a command such as pdftotext"
        )));
    }
    let document = Block::Document(Media::base64("application/pdf", BASE64_STANDARD.encode(bytes)));
    let mut output = ToolOutput::blocks(vec![Block::text(note), document]);
    output.details = json!({"type": "pdf", "file": {"filePath": path.to_string_lossy(), "originalSize": whole.len()}});
    Ok(output)
}

/// Counts the pages that are visible without decompressing anything. The API counts the rest.
fn visible_pages(bytes: &[u8]) -> usize {
    let is_page = |at: &usize| {
        let rest = bytes[at + "/Type".len()..].trim_ascii_start().strip_prefix(b"/Page");
        rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphabetic))
    };
    memmem::find_iter(bytes, "/Type").filter(is_page).count()
}
