//! Shows a Jupyter notebook as its cells and their outputs.

use std::{fmt::Write, path::Path};

use agent_core::Block;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{media, text::Text};

const MAX_IMAGES: usize = 4;
/// A training log should not push the cells after it out of view.
const MAX_OUTPUT_LINES: usize = 100;

pub(super) fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// A cell's own id, or one made from its place for notebooks from before there were ids.
pub(super) fn cell_id(own: Option<&str>, index: usize) -> String {
    own.map_or_else(|| format!("cell-{index}"), str::to_owned)
}

#[derive(Default)]
pub(super) struct Rendered {
    pub(super) text: String,
    /// The images among the outputs, in base64.
    images: Vec<String>,
}

/// Renders a notebook. `None` if the file is not a valid one, so that `Read` shows its text and it can be repaired.
pub(super) fn render(bytes: &[u8]) -> Option<Rendered> {
    let notebook: Value = serde_json::from_slice(&Text::decode(bytes).ok()?.body).ok()?;
    let cells = notebook["cells"].as_array().filter(|cells| !cells.is_empty())?;
    let mut rendered = Rendered::default();
    for (index, cell) in cells.iter().enumerate() {
        let kind = cell["cell_type"].as_str().unwrap_or("unknown");
        let _ = writeln!(rendered.text, "--- {kind} cell, id {} ---", cell_id(cell["id"].as_str(), index));
        rendered.push_lines(&joined(&cell["source"], ""), usize::MAX);
        cell["outputs"].as_array().into_iter().flatten().for_each(|output| rendered.push_output(output));
    }
    Some(rendered)
}

impl Rendered {
    /// The first images among the outputs, each after its label.
    pub(super) fn images(&self) -> Vec<Block> {
        let labelled = |(index, data): (usize, &String)| {
            let image = BASE64_STANDARD.decode(data).ok().and_then(|bytes| media::image(&bytes).ok()?.content.pop());
            let label = format!("Image {}{}", index + 1, if image.is_some() { ":" } else { " cannot be shown." });
            [Block::text(label)].into_iter().chain(image)
        };
        self.images.iter().enumerate().flat_map(labelled).collect()
    }

    fn push_output(&mut self, output: &Value) {
        let data = &output["data"];
        self.text.push_str("--- output ---\n");
        let text = match output["output_type"].as_str() {
            Some("stream") => joined(&output["text"], ""),
            Some("error") => {
                let (name, value) = (joined(&output["ename"], ""), joined(&output["evalue"], ""));
                format!("{name}: {value}\n{}", without_colours(&joined(&output["traceback"], "\n")))
            }
            _ => joined(data.get("text/plain").unwrap_or(&data["text/markdown"]), ""),
        };
        self.push_lines(&text, MAX_OUTPUT_LINES);
        match data.get("image/png").or(data.get("image/jpeg")) {
            Some(image) if self.images.len() < MAX_IMAGES => {
                self.images.push(joined(image, "").split_ascii_whitespace().collect());
                let _ = writeln!(self.text, "[Image {}]", self.images.len());
            }
            Some(_) => self.text.push_str("[An image, not shown]\n"),
            None => {}
        }
    }

    /// Adds text, less its middle if it has more than `limit` lines.
    fn push_lines(&mut self, text: &str, limit: usize) {
        let left_out = text.lines().count().saturating_sub(limit);
        for (index, line) in text.lines().enumerate() {
            if !(limit / 2..limit / 2 + left_out).contains(&index) {
                let _ = writeln!(self.text, "{line}");
            } else if index == limit / 2 {
                let _ = writeln!(self.text, "[{left_out} lines left out; Grep finds them in the file]");
            }
        }
    }
}

/// Notebooks store text as one string or as a list of them.
fn joined(text: &Value, separator: &str) -> String {
    match text {
        Value::Array(parts) => parts.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator),
        text => text.as_str().unwrap_or_default().to_owned(),
    }
}

fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let plain = parts.next().into_iter();
    plain.chain(parts.map(|part| part.split_once(char::is_alphabetic).map_or(part, |(_, rest)| rest))).collect()
}
