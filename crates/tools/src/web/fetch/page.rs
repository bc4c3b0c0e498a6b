//! A download as the text that a model is shown.

use std::thread;

use agent_core::ToolOutput;
use encoding_rs::{Encoding, UTF_8};
use htmd::{HtmlToMarkdown, node::Node};
use serde_json::json;
use url::Url;

use super::download::{Download, MAX_BYTES};

/// Leaves room for the notes under the cap that the engine puts on a result.
const SHOWN_BYTES: usize = 28_000;
const SHOWN_OF_ERROR: usize = 1_000;
/// The converter recurses, so an unbounded depth could overflow any stack.
const MAX_DEPTH: usize = 512;
const STACK_BYTES: usize = 32 << 20;
/// An image's address can be a megabyte of base64, and the model cannot look at it anyway.
const SKIPPED_TAGS: [&str; 7] = ["script", "style", "noscript", "template", "svg", "iframe", "img"];

pub(super) struct Page {
    url: Url,
    status: u16,
    text: String,
    is_cut: bool,
}

impl Page {
    /// Converts a download on a thread of its own, which has a large stack and does not hold up the runtime's shutdown.
    pub(super) async fn of(download: Download) -> Result<Self, String> {
        let (sender, converted) = tokio::sync::oneshot::channel();
        let converting = thread::Builder::new().stack_size(STACK_BYTES).spawn(|| sender.send(Self::convert(download)));
        converting.map_err(|error| format!("Cannot convert the page: {error}."))?;
        converted.await.map_err(|_| "Converting the page failed.")?
    }

    fn convert(download: Download) -> Result<Self, String> {
        let text = text_of(&download);
        let Download { url, status, is_cut, .. } = download;
        if !status.is_success() {
            return Err(format!("{url} answered {status}.\n{:.SHOWN_OF_ERROR$}", text.unwrap_or_default()));
        }
        let text = text.map_err(|problem| format!("Cannot show {url}: {problem}."))?;
        Ok(Self { url, status: status.as_u16(), text, is_cut })
    }

    pub(super) fn size(&self) -> usize {
        self.text.len()
    }

    /// The part that starts `offset` bytes in, up to a line end if one is near.
    pub(super) fn show(&self, offset: usize) -> Result<ToolOutput, String> {
        let total = self.text.len();
        if offset > 0 && offset >= total {
            return Err(format!("offset {offset} is past the end; the page has {total} bytes."));
        }
        let start = self.text.floor_char_boundary(offset);
        let rest = &self.text[start..];
        let mut part = &rest[..rest.floor_char_boundary(SHOWN_BYTES)];
        let note = if part.len() < rest.len() {
            part = part.rfind('\n').filter(|&end| end > SHOWN_BYTES / 2).map_or(part, |end| &part[..=end]);
            format!("\n[Bytes {start}-{end} of {total}. Go on with offset={end}.]", end = start + part.len())
        } else if self.is_cut {
            format!("\n[The download was cut at the limit of {} MiB.]", MAX_BYTES >> 20)
        } else if rest.trim().is_empty() && start == 0 {
            "[The page has no text. It may need scripts, which are not run.]".to_owned()
        } else {
            String::new()
        };
        let mut output = ToolOutput::text(format!("{part}{note}"));
        output.details = json!({"url": self.url.as_str(), "code": self.status, "bytes": total});
        Ok(output)
    }
}

fn text_of(Download { content_type, body, .. }: &Download) -> Result<String, String> {
    let mut fields = content_type.split(';').map(str::trim);
    let media_type = fields.next().unwrap_or_default();
    let charset = fields.find_map(|field| field.strip_prefix("charset=")).unwrap_or_default().trim_matches('"');
    let (text, ..) = Encoding::for_label(charset.as_bytes()).unwrap_or(UTF_8).decode(body);
    match media_type {
        "text/html" | "application/xhtml+xml" => markdown(&text),
        _ if media_type == "application/pdf" || text.contains('\0') => {
            Err(format!("it is not text (its type is `{media_type:.80}`)"))
        }
        _ => Ok(text.into_owned()),
    }
}

fn markdown(html: &str) -> Result<String, String> {
    let converter = HtmlToMarkdown::builder().skip_tags(SKIPPED_TAGS.into()).build();
    let tree = converter.html_to_tree(html).map_err(|error| error.to_string())?;
    if is_deeper(&tree.root(), MAX_DEPTH) {
        return Err(format!("its elements are nested deeper than the limit of {MAX_DEPTH}"));
    }
    converter.convert(&tree).map_err(|error| error.to_string())
}

fn is_deeper(node: &Node, limit: usize) -> bool {
    node.children().iter().any(|child| limit == 0 || is_deeper(&child, limit - 1))
}
