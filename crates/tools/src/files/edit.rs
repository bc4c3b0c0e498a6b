use std::path::Path;

use agent_core::{Access, ToolOutput, tool::names};
use memchr::{memchr, memmem::Finder, memrchr};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    change::{Evidence, LockedFile, detail, too_large},
    disk::MAX_LOADED,
    mismatch,
    operation::{FileContext, FileOperation},
    safeguards,
    text::{LfText, Text, counted},
};
use crate::path::absolute;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Edit {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl FileOperation for Edit {
    const NAME: &str = names::EDIT;
    const DESCRIPTION: &str = "Replaces text in a file. old_string must match exactly, indentation included and \
        without line numbers, and only once: add nearby lines, or set replace_all. An empty old_string creates the \
        file. Edits in one reply apply in order. Success needs no re-read.";

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        if self.old_string == self.new_string {
            return Err("old_string and new_string are the same, so there is nothing to change.".to_owned());
        }
        absolute(cwd, &self.file_path).map(Access::Write)
    }

    fn run(self, context: &FileContext) -> Result<ToolOutput, String> {
        let target = LockedFile::open(context, &self.file_path, Evidence::Quote)?;
        let old = target.text()?;
        let (new, message) = if self.old_string.is_empty() {
            if !old.body.is_empty() {
                return Err("old_string is empty, but the file is not. Give the text to replace.".to_owned());
            }
            (self.new_string.clone().into_bytes(), format!("Wrote {}.", target.name()))
        } else {
            target.require_existing()?;
            self.apply(&old, &target, context)?
        };
        if new == *old.body {
            return Err("Only the line ends differ, and Edit keeps the file's. Convert them with a command.".to_owned());
        }
        let mut output = target.commit(&old, &new, message)?;
        output.details["oldString"] = detail(&self.old_string);
        output.details["newString"] = detail(&self.new_string);
        output.details["replaceAll"] = self.replace_all.unwrap_or(false).into();
        Ok(output)
    }
}

impl Edit {
    /// The edited text, and what to tell the model.
    fn apply(&self, old: &Text, target: &LockedFile, context: &FileContext) -> Result<(Vec<u8>, String), String> {
        let (body, is_unicode) = (&*old.body, old.is_unicode());
        let text = LfText::new(body);
        let wanted = self.old_string.replace("\r\n", "\n");
        let finder = Finder::new(&wanted);
        let Some(first) = finder.find(&text.bytes) else {
            return Err(mismatch::not_found(&text, &wanted, target.path(), context.secrets()));
        };
        // The search resumes at the next byte, so that a match which overlaps the first counts too.
        if self.replace_all != Some(true) && finder.find(&text.bytes[first + 1..]).is_some() {
            return Err(mismatch::ambiguous(&text, &finder, context.secrets()));
        }

        if !(is_unicode || self.old_string.is_ascii() && self.new_string.is_ascii()) {
            return Err(safeguards::not_utf8(&target.name(), "Text that is not ASCII could damage it."));
        }

        let with_lf = self.new_string.replace("\r\n", "\n");
        let with_crlf = with_lf.replace('\n', "\r\n");
        let last_line_end = memrchr(b'\n', &text.bytes);
        let (mut edited, mut done, mut count) = (Vec::with_capacity(body.len()), 0, 0);
        let mut line_end = memchr(b'\n', &text.bytes);
        for start in finder.find_iter(&text.bytes) {
            if !is_unicode && safeguards::may_split_character(&text.bytes, start) {
                let cause = format!("The match in line {} may start inside a character.", text.line_of(start));
                return Err(safeguards::not_utf8(&target.name(), &cause));
            }
            // Where line ends are mixed, new text takes that of the line in which it starts.
            if line_end < Some(start) && line_end != last_line_end {
                line_end = memchr(b'\n', &text.bytes[start..]).map(|ahead| start + ahead).or(last_line_end);
            }
            let replacement = match line_end {
                Some(end) if text.was_crlf(end) => &with_crlf,
                Some(_) => &with_lf,
                None => &self.new_string,
            };
            let matched = text.original(start..start + wanted.len());
            edited.extend_from_slice(&body[done..matched.start]);
            edited.extend_from_slice(replacement.as_bytes());
            (done, count) = (matched.end, count + 1);
            if edited.len() as u64 > MAX_LOADED {
                return Err(too_large());
            }
        }
        edited.extend_from_slice(&body[done..]);
        let place = if count == 1 {
            format!("at line {}", text.line_of(first))
        } else {
            format!("in {}", counted(count, "place"))
        };
        Ok((edited, format!("Edited {} {place}.", target.name())))
    }
}
