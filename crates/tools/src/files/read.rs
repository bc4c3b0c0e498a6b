use std::{
    fs,
    io::{self, Read as _},
    path::Path,
};

use agent_core::{Access, OutputKind, StateChange, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::{
    change::detail,
    disk::{self, MAX_HASHED, MAX_LOADED},
    job::{Job, Work},
    lines::{self, Window},
    media::{self, Kind},
    notebook,
    text::counted,
};
use crate::path::absolute;

const DEFAULT_LINES: usize = 2_000;
const MAX_BYTES: usize = 100_000;
const MAX_BYTES_LARGE: usize = 250_000;
/// Kept free for the last line's number and the note on how to go on.
const NOTE_BYTES: usize = 300;

const DESCRIPTION: &str = "Reads a file. Text comes as lines, each after its number and a tab: up to 2,000 lines or \
    100 KB, then a note on how to go on. Also shows images, PDFs and Jupyter notebooks. In all file tools a path is \
    absolute or relative to the working folder. Ask for several files in one reply to read them at once.";

#[derive(Deserialize)]
pub(super) struct Read {
    file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    pages: Option<String>,
    allow_large: Option<bool>,
}

impl Job for Read {
    const PATH: &str = "file_path";

    fn spec() -> ToolSpec {
        let schema = json!({
            "type": "object",
            "properties": {
                "file_path": {"type": "string"},
                "offset": {"type": "integer", "description": "First line, from 1"},
                "limit": {"type": "integer", "description": "Number of lines"},
                "pages": {"type": "string", "description": "PDF pages of interest; the whole PDF is sent regardless"},
                "allow_large": {"type": "boolean", "description": "Up to 250 KB of text, or a 20 MB PDF"},
            },
            "required": ["file_path"],
        });
        ToolSpec::new("Read", DESCRIPTION, schema)
    }

    fn access(&self, cwd: &Path) -> Result<Access, String> {
        if self.limit == Some(0) {
            return Err("limit must be at least 1.".to_owned());
        }
        absolute(cwd, &self.file_path).map(Access::Read)
    }

    fn run(self, work: &Work) -> Result<ToolOutput, String> {
        let path = work.resolve(&self.file_path)?;
        self.read(&path, work).map_err(|error| disk::explain("read", &path, work.context.cwd(), &error))
    }
}

impl Read {
    fn read(&self, path: &Path, work: &Work) -> io::Result<ToolOutput> {
        let real = fs::canonicalize(path)?;
        work.confirm(Access::Read(real.clone()))?;
        let (mut file, metadata) = disk::open(&real)?;
        // Files that the kernel makes up claim to be empty, so the size alone does not show that all was read.
        let wanted = if metadata.len() <= MAX_HASHED { MAX_HASHED + 1 } else { media::SIGNATURE_BYTES };
        let mut head = Vec::with_capacity(metadata.len().min(wanted) as usize);
        file.by_ref().take(wanted).read_to_end(&mut head)?;
        let kind = media::kind_of(&head);
        let mut whole = (head.len() as u64) < wanted;
        if !whole && (kind.is_some() || notebook::is_notebook(path)) {
            (head, whole) = (disk::load(&real, MAX_LOADED)?.0, true);
        }

        let mut output = match kind {
            Some(Kind::Image) => media::image(&head)?,
            Some(Kind::Pdf) => media::pdf(&head, path, self.pages.as_deref(), self.allow_large == Some(true))?,
            None if !whole => self.lines(work.watched(head.chain(file)), false, path, work)?,
            None => match notebook::is_notebook(path).then(|| notebook::render(&head)).flatten() {
                Some(notebook) => {
                    let mut output = self.lines(notebook.text.as_bytes(), true, path, work)?;
                    if self.offset.is_none_or(|line| line <= 1) {
                        output.content.extend(notebook.images());
                    }
                    output
                }
                None => self.lines(head.as_slice(), true, path, work)?,
            },
        };
        output.kind = OutputKind::File;
        output.changes.push(StateChange::FileRead(real, disk::stamp(&metadata, whole.then_some(&head))));
        Ok(output)
    }

    fn lines(&self, source: impl io::Read, count_all: bool, path: &Path, work: &Work) -> io::Result<ToolOutput> {
        let large = self.allow_large == Some(true);
        let window = Window {
            first: self.offset.unwrap_or(1).max(1),
            max_lines: self.limit.unwrap_or(if large { usize::MAX } else { DEFAULT_LINES }),
            max_bytes: if large { MAX_BYTES_LARGE } else { MAX_BYTES } - NOTE_BYTES,
        };
        let page = lines::page(source, window, count_all, &work.context.scope.secrets)?;
        if let Some(total) = page.total.filter(|&total| total > 0 && page.lines == 0) {
            return Err(io::Error::other(format!(
                "offset {} is past its end; it has {}",
                window.first,
                counted(total, "line")
            )));
        }

        let (mut text, last) = (page.numbered, window.first - 1 + page.lines);
        if page.cut {
            text += &format!("[Line {last} is too long and was cut. See more of it with Grep -o or `cut -b`.]\n");
        }
        if page.lines == 0 {
            text += "[The file is empty.]\n";
        } else if page.total != Some(last) {
            let of = page.total.map(|total| format!(" of {total}")).unwrap_or_default();
            text += &format!("[Lines {}-{last}{of}. Go on with offset={}.]\n", window.first, last + 1);
        }
        text.pop();
        let mut output = ToolOutput::text(text);
        output.details = json!({"type": "text", "file": {
            "filePath": path.to_string_lossy(),
            "content": detail(&page.plain),
            "numLines": page.lines,
            "startLine": window.first,
            "totalLines": page.total,
        }});
        Ok(output)
    }
}
