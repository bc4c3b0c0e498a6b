use std::path::Path;

use agent_core::{Access, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::{
    change::{Target, detail},
    damage,
    job::{Job, Work},
    text::counted,
};
use crate::path::absolute;

const DESCRIPTION: &str = "Creates a file and any missing folders, or replaces all of a file that you have read. \
    Use Edit to change part of a file.";

#[derive(Deserialize)]
pub(super) struct Write {
    file_path: String,
    content: String,
}

impl Job for Write {
    const PATH: &str = "file_path";

    fn spec() -> ToolSpec {
        let schema = json!({
            "type": "object",
            "properties": {"file_path": {"type": "string"}, "content": {"type": "string"}},
            "required": ["file_path", "content"],
        });
        ToolSpec::new("Write", DESCRIPTION, schema)
    }

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        absolute(cwd, &self.file_path).map(Access::Write)
    }

    fn run(self, work: &Work) -> Result<ToolOutput, String> {
        let target = Target::open(work, &self.file_path)?;
        let old = target.text()?;
        if !old.is_unicode() {
            return Err(damage::not_utf8(&target.name(), "Replacing it would lose the text that Read could not show."));
        }
        let (verb, kind) = if target.exists() { ("Replaced", "update") } else { ("Created", "create") };
        let mut message = format!("{verb} {} ({}).", target.name(), counted(self.content.lines().count(), "line"));

        // Read shows neither the mark nor the line ends, so the model could not have repeated them.
        let content = if old.is_marked() { self.content.trim_start_matches('\u{feff}') } else { &self.content };
        let mut output = if old.is_crlf() && !content.contains('\r') {
            message.push_str(" It keeps its CRLF line ends.");
            target.commit(&old, content.replace('\n', "\r\n").as_bytes(), message)?
        } else {
            target.commit(&old, content.as_bytes(), message)?
        };
        output.details["type"] = kind.into();
        output.details["content"] = detail(&self.content);
        Ok(output)
    }
}
