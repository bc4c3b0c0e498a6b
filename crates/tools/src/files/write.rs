use std::path::Path;

use agent_core::{Access, ToolOutput, tool::names};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    change::{Evidence, LockedFile, detail},
    operation::{FileContext, FileOperation},
    safeguards,
    text::counted,
};
use crate::path::absolute;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Write {
    file_path: String,
    content: String,
}

impl FileOperation for Write {
    const NAME: &str = names::WRITE;
    const DESCRIPTION: &str = "Creates a file and any missing folders, or replaces all of a file that you have read.";

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        absolute(cwd, &self.file_path).map(Access::Write)
    }

    fn run(self, context: &FileContext) -> Result<ToolOutput, String> {
        let target = LockedFile::open(context, &self.file_path, Evidence::Read)?;
        let old = target.text()?;
        if !old.is_unicode() {
            let cause = "Replacing it would lose the text that Read could not show.";
            return Err(safeguards::not_utf8(&target.name(), cause));
        }
        let (verb, kind) = if target.exists() { ("Replaced", "update") } else { ("Created", "create") };
        let mut message = format!("{verb} {} ({}).", target.name(), counted(self.content.lines().count(), "line"));

        // Read shows neither the mark nor the line ends, so the model could not have repeated them.
        let content = if old.has_bom() { self.content.trim_start_matches('\u{feff}') } else { &self.content };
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
