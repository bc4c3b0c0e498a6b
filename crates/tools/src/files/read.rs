use std::{
    fs,
    io::{self, Read as _},
    path::Path,
};

use agent_core::{Access, OutputKind, StateChange, ToolOutput, tool::names};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    change::detail,
    disk::{self, MAX_HASHED, MAX_LOADED},
    lines::{self, LineRange},
    media::{self, MediaKind},
    notebook,
    operation::{FileContext, FileOperation},
    text::counted,
};
use crate::path::absolute;

const DEFAULT_LINES: usize = 2_000;
const MAX_BYTES: usize = 100_000;
const MAX_BYTES_LARGE: usize = 250_000;
/// A longer line is most likely minified code or data.
const MAX_LINE_BYTES: usize = 5_000;
/// Bytes reserved for the last line's number and the note on how to continue.
const NOTE_BYTES: usize = 400;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    file_path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Of a PDF: 1-5,8
    pages: Option<String>,
    /// Up to 250 KB of text, or a 20 MB PDF
    allow_large: Option<bool>,
}

impl FileOperation for Read {
    const NAME: &str = names::READ;
    const DESCRIPTION: &str = "Reads a file: text as numbered lines, up to 2,000 or 100 KB, and also images, PDFs and \
        Jupyter notebooks. In all file tools a path is absolute or relative to the working folder. Ask for several \
        files in one reply.";

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        if self.limit == Some(0) {
            return Err("limit must be at least 1.".to_owned());
        }
        absolute(cwd, &self.file_path).map(Access::Read)
    }

    fn run(self, context: &FileContext) -> Result<ToolOutput, String> {
        let path = context.resolve(&self.file_path)?;
        self.read(&path, context).map_err(|error| context.explain("read", &path, &error))
    }
}

impl Read {
    fn read(&self, path: &Path, context: &FileContext) -> io::Result<ToolOutput> {
        let real = fs::canonicalize(path)?;
        context.recheck(Access::Read(real.clone()))?;
        let (mut file, metadata) = disk::open(&real)?;
        // Files such as those in `/proc` report a size of 0, so the size alone does not show that all was read.
        let wanted = if metadata.len() <= MAX_HASHED { MAX_HASHED + 1 } else { media::SIGNATURE_BYTES };
        let mut head = Vec::with_capacity(metadata.len().min(wanted) as usize);
        file.by_ref().take(wanted).read_to_end(&mut head)?;
        let kind = media::kind_of(&head);
        let mut whole = (head.len() as u64) < wanted;
        if !whole && (kind.is_some() || notebook::is_notebook(path)) {
            (head, whole) = (disk::load(&real, MAX_LOADED)?.0, true);
        }

        let mut output = match kind {
            Some(MediaKind::Image) => media::image(&head)?,
            Some(MediaKind::Pdf) => media::pdf(&head, path, self.pages.as_deref(), self.allow_large == Some(true))?,
            None if !whole => self.lines(context.cancellable(head.chain(file)), false, path, context)?,
            None => match notebook::is_notebook(path).then(|| notebook::render(&head)).flatten() {
                Some(notebook) => {
                    let mut output = self.lines(notebook.text.as_bytes(), true, path, context)?;
                    if self.offset.is_none_or(|line| line <= 1) {
                        output.content.extend(notebook.images());
                    }
                    output
                }
                None => self.lines(head.as_slice(), true, path, context)?,
            },
        };
        output.kind = OutputKind::File;
        output.changes.push(StateChange::FileRead(real, disk::stamp(&metadata, whole.then_some(&head))));
        Ok(output)
    }

    fn lines(
        &self,
        source: impl io::Read,
        count_all: bool,
        path: &Path,
        context: &FileContext,
    ) -> io::Result<ToolOutput> {
        let large = self.allow_large == Some(true);
        let range = LineRange {
            first: self.offset.unwrap_or(1).max(1),
            max_lines: self.limit.unwrap_or(if large { usize::MAX } else { DEFAULT_LINES }),
            max_bytes: if large { MAX_BYTES_LARGE } else { MAX_BYTES } - NOTE_BYTES,
            max_line_bytes: if large { MAX_BYTES_LARGE - NOTE_BYTES } else { MAX_LINE_BYTES },
        };
        let page = lines::page(source, range, count_all, context.secrets())?;
        if let Some(total) = page.total.filter(|&total| total > 0 && page.lines == 0) {
            let lines = counted(total, "line");
            return Err(io::Error::other(format!("offset {} is past its end; it has {lines}", range.first)));
        }

        let (mut text, last) = (page.numbered, range.first - 1 + page.lines);
        if let Some(line) = page.first_cut {
            let larger =
                if large { String::new() } else { format!("offset={line}, limit=1 and allow_large, or with ") };
            let limit = range.max_line_bytes;
            text += &format!(
                "[Line {line} is too long: a line is cut at {limit} bytes. See more with {larger}a command such as \
                 `cut -b`.]\n"
            );
        }
        if page.lines == 0 {
            text += "[The file is empty.]\n";
        } else if page.total != Some(last) {
            let of = page.total.map(|total| format!(" of {total}")).unwrap_or_default();
            text += &format!("[Lines {}-{last}{of}. Go on with offset={}.]\n", range.first, last + 1);
        }
        text.pop();
        let mut output = ToolOutput::text(text);
        output.details = json!({"type": "text", "file": {
            "filePath": path.to_string_lossy(),
            "content": detail(&page.plain),
            "numLines": page.lines,
            "startLine": range.first,
            "totalLines": page.total,
        }});
        Ok(output)
    }
}
