//! The memory folder: one note a file, and an index that every conversation is shown.

use std::path::Path;

use agent_core::{Attachment, Events, StateChange};

use crate::files::{Reach, Unread, decode, note_unread, off_thread, read_start};

const INDEX: &str = "MEMORY.md";
const MAX_INDEX_LINES: usize = 200;
const MAX_INDEX_BYTES: usize = 25_000;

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
pub(crate) async fn index(folder: &Path, events: &Events) -> Option<Attachment> {
    let file = folder.join(INDEX);
    let read = off_thread({
        let (folder, file) = (folder.to_path_buf(), file.clone());
        // Twice the limit, which is of the text, since UTF-16 takes that much.
        move || read_start(&reach(&folder)?.resolve(&file)?, 2 * MAX_INDEX_BYTES + 4)
    });
    let text = match read.await {
        Ok(bytes) => decode(&bytes),
        Err(cause) => {
            let mut notices = Vec::new();
            note_unread(&mut notices, &file, &cause);
            events.notice(notices.pop()?).await;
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
    Some(Attachment::rules(text).with(StateChange::Told(format!("memory:{INDEX}"))))
}

/// A model writes to this folder, so no link in it is followed out of it. Blocks.
fn reach(folder: &Path) -> Result<Reach, Unread> {
    Ok(Reach::inside(&folder.canonicalize()?, None))
}
