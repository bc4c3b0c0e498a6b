//! The memory folder: one note a file, and an index that every conversation is shown.

mod store;

use std::path::Path;

use agent_core::{Attachment, StateChange, event::EventSender, off_thread};

pub(crate) use self::store::{MemoryStore, ProposedNote};
use crate::{
    files::{ReadBoundary, ReadError, decode, is_markdown, read_start},
    front_matter::FrontMatter,
    markdown::one_line,
};

const INDEX: &str = "MEMORY.md";
const MAX_INDEX_LINES: usize = 200;
const MAX_INDEX_BYTES: usize = 25_000;
const MAX_NOTES_BYTES: usize = 8 * 1024 * 1024;

/// One note in the memory folder.
#[derive(Clone)]
pub(crate) struct Note {
    pub(crate) file: String,
    pub(crate) description: String,
    pub(crate) text: String,
}

impl Note {
    pub(crate) fn stem(&self) -> &str {
        self.file.rsplit_once('.').map_or(&self.file, |(stem, _)| stem)
    }
}

/// The notes that can be read, by name. Blocks.
pub(crate) fn notes(folder: &Path) -> Vec<Note> {
    let Ok(boundary) = boundary(folder) else { return Vec::new() };
    let read = |path: &Path| {
        let file = path.file_name()?.to_str().filter(|name| *name != INDEX && is_markdown(path))?.to_owned();
        let text = boundary.read(path).ok()?;
        let (front, body) = FrontMatter::split(&text).unwrap_or((FrontMatter::default(), &text));
        let description = one_line(&front.prose("description").unwrap_or_else(|| body.to_owned()), 300);
        Some(Note { file, description, text })
    };
    let mut bytes = 0;
    let fits = |note: &Note| {
        bytes += note.text.len();
        bytes <= MAX_NOTES_BYTES
    };
    boundary.entries(folder, &mut Vec::new()).iter().filter_map(|path| read(path)).take_while(fits).collect()
}

/// Tells a model how to use the folder.
pub(crate) fn usage(folder: &Path) -> String {
    format!(
        "Notes in {} last between runs. Save only what a later run needs and cannot read in the repository, such as \
         the user's preferences or a pitfall, and never a secret. Write one topic to a .md file and list it on one \
         line of {INDEX} there, which each run is shown. Correct notes that prove wrong.",
        folder.display()
    )
}

/// The start of the index, if there is one.
pub(crate) async fn index(folder: &Path, events: &EventSender) -> Option<Attachment> {
    let file = folder.join(INDEX);
    let read = off_thread({
        let (folder, file) = (folder.to_path_buf(), file.clone());
        // Twice the limit, which is of the text, since UTF-16 takes that much.
        move || read_start(&boundary(&folder)?.resolve(&file)?, 2 * MAX_INDEX_BYTES + 4)
    });
    let text = match read.await {
        Ok(bytes) => decode(&bytes),
        Err(ReadError::Missing) => return None,
        Err(cause) => {
            events.notice(format!("Skipped {}: {cause}.", file.display())).await;
            return None;
        }
    };
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    let lines: usize = text.split_inclusive('\n').take(MAX_INDEX_LINES).map(str::len).sum();
    let end = text.floor_char_boundary(lines.min(MAX_INDEX_BYTES));
    let rest =
        if end < text.len() { "\nThe index is cut here: read the file for the rest, and keep it shorter." } else { "" };
    let text = format!(
        "The index of your notes from earlier runs ({}). They may be out of date:\n<memory>\n{}\n</memory>{rest}",
        file.display(),
        text[..end].trim_end()
    );
    Some(Attachment::rules(text).with(StateChange::Announced(format!("memory:{INDEX}"))))
}

/// The boundary for reading notes. A model writes to this folder, so no link may lead out of it. Blocks.
fn boundary(folder: &Path) -> Result<ReadBoundary, ReadError> {
    Ok(ReadBoundary::inside(&folder.canonicalize()?, None))
}
