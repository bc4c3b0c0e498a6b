use std::path::Path;

use agent_core::{Access, ToolOutput, ToolSpec};
use memchr::{memchr, memmem::Finder, memrchr};
use serde::Deserialize;
use serde_json::json;

use super::{
    change::{Target, detail, too_large},
    damage,
    disk::MAX_LOADED,
    job::{Job, Work},
    mismatch,
    text::{Text, Unified, counted},
};
use crate::path::absolute;

const DESCRIPTION: &str = "Replaces text in a file that you have read. old_string must match exactly, indentation \
    included and without Read's line numbers, and only once: add nearby lines to single it out, or set replace_all. \
    The file keeps its encoding and line ends. Several edits in one reply apply in order. Success needs no re-read.";

#[derive(Deserialize)]
pub(super) struct Edit {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Job for Edit {
    const PATH: &str = "file_path";

    fn spec() -> ToolSpec {
        let schema = json!({
            "type": "object",
            "properties": {
                "file_path": {"type": "string"},
                "old_string": {"type": "string"},
                "new_string": {"type": "string"},
                "replace_all": {"type": "boolean"},
            },
            "required": ["file_path", "old_string", "new_string"],
        });
        ToolSpec::new("Edit", DESCRIPTION, schema)
    }

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        if self.old_string == self.new_string {
            return Err("old_string and new_string are the same, so there is nothing to change.".to_owned());
        }
        absolute(cwd, &self.file_path).map(Access::Write)
    }

    fn run(self, work: &Work) -> Result<ToolOutput, String> {
        let target = Target::open(work, &self.file_path)?;
        let old = target.text()?;
        let (new, message) = if self.old_string.is_empty() {
            if !old.body.is_empty() {
                return Err("old_string is empty, but the file is not. Give the text to replace.".to_owned());
            }
            (self.new_string.clone().into_bytes(), format!("Wrote {}.", target.name()))
        } else {
            target.require_existing()?;
            self.apply(&old, &target, work)?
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
    fn apply(&self, old: &Text, target: &Target, work: &Work) -> Result<(Vec<u8>, String), String> {
        let (body, is_unicode) = (&*old.body, old.is_unicode());
        let text = Unified::new(body);
        let wanted = self.old_string.replace("\r\n", "\n");
        let finder = Finder::new(&wanted);
        let Some(first) = finder.find(&text.bytes) else {
            return Err(mismatch::absent(&text, &wanted, target.path(), &work.context.scope.secrets));
        };
        // From the next byte on, so that a match which overlaps the first is a rival too.
        if self.replace_all != Some(true) && finder.find(&text.bytes[first + 1..]).is_some() {
            return Err(mismatch::ambiguous(&text, &finder, &work.context.scope.secrets));
        }

        if !(is_unicode || self.old_string.is_ascii() && self.new_string.is_ascii()) {
            return Err(damage::not_utf8(&target.name(), "Text that is not ASCII could damage it."));
        }

        let with_lf = self.new_string.replace("\r\n", "\n");
        let with_crlf = with_lf.replace('\n', "\r\n");
        let last_line_end = memrchr(b'\n', &text.bytes);
        let (mut edited, mut done, mut count) = (Vec::with_capacity(body.len()), 0, 0);
        let mut line_end = memchr(b'\n', &text.bytes);
        for start in finder.find_iter(&text.bytes) {
            if !is_unicode && damage::may_split_character(&text.bytes, start) {
                let cause = format!("The match in line {} may start inside a character.", text.line_of(start));
                return Err(damage::not_utf8(&target.name(), &cause));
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
