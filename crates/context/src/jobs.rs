//! Optional work after a turn. Each job makes at most one background request of a small model.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{
    Message, Model, Prefix, Request, RequestPurpose, Role, StopReason, ThinkingChoice, Unobserved, model::SystemPrompt,
    off_thread,
};

use crate::{
    Error,
    files::read_text,
    markdown::one_line,
    memory::{self, MemoryStore, Note, ProposedNote},
};

const DEADLINE: Duration = Duration::from_secs(120);
const MAX_TRANSCRIPT_BYTES: usize = 48_000;
const MAX_MESSAGE_BYTES: usize = 6_000;
const MAX_SUGGESTION_CHARACTERS: usize = 200;
const MAX_NEW_NOTES: usize = 5;
const MAX_NEW_NOTE_BYTES: usize = 4_000;
const MAX_SHOWN_BYTES: usize = 100_000;

/// Consolidation runs once there are `MIN_NOTES` notes, and `MIN_NEW_NOTES` more than after the last one.
const MIN_NOTES: usize = 30;
const MIN_NEW_NOTES: usize = 10;
/// Holds the number of notes after the last consolidation.
const CONSOLIDATED: &str = ".consolidated";

/// What the user might ask next, if anything is likely.
pub async fn suggest_prompt(
    model: &dyn Model,
    conversation: &Request,
    small_model: &str,
) -> Result<Option<String>, Error> {
    let reply = ask(model, small_model, include_str!("prompts/suggest.md"), transcript(conversation), 200).await?;
    let line = reply.trim().trim_matches('"');
    let is_prompt = !line.is_empty() && !line.contains('\n') && line.chars().count() <= MAX_SUGGESTION_CHARACTERS;
    Ok((is_prompt && !line.trim_end_matches('.').eq_ignore_ascii_case("none")).then(|| line.to_owned()))
}

/// Saves the conversation's lasting facts in the memory folder, and gives the new files. No note is overwritten.
pub async fn extract_memories(
    model: &dyn Model,
    conversation: &Request,
    small_model: &str,
    folder: &Path,
) -> Result<Vec<PathBuf>, Error> {
    let notes = in_folder(folder, |folder| Ok(memory::notes(folder))).await?;
    let known: String =
        notes.iter().take(200).map(|note| format!("{}: {}\n", note.file, one_line(&note.description, 150))).collect();
    let material = format!("<known>\n{known}</known>\n{}", transcript(conversation));
    let mut proposals =
        proposals(&ask(model, small_model, include_str!("prompts/extract.md"), material, 4_000).await?)?;
    proposals.retain(|proposal| proposal.body.len() <= MAX_NEW_NOTE_BYTES);
    proposals.truncate(MAX_NEW_NOTES);
    if proposals.is_empty() {
        return Ok(Vec::new());
    }
    in_folder(folder, move |folder| {
        let store = MemoryStore::lock(folder)?;
        proposals.iter().filter_map(|proposal| store.save(proposal, &[]).transpose()).collect()
    })
    .await
}

/// Merges notes that overlap, and tells how many were retired to the folder's `archive`.
///
/// It asks no model unless the folder has grown and no other run is at the same job. Nothing is lost if it fails.
pub async fn consolidate_memories(model: &dyn Model, small_model: &str, folder: &Path) -> Result<usize, Error> {
    let Some((_lock, notes)) = in_folder(folder, notes_to_consolidate).await? else { return Ok(0) };
    let material =
        notes.iter().map(|note| format!("<note file={:?}>\n{}\n</note>\n", note.file, note.text.trim())).collect();
    let proposals =
        proposals(&ask(model, small_model, include_str!("prompts/consolidate.md"), material, 16_000).await?)?;
    in_folder(folder, move |folder| {
        let (store, mut retired) = (MemoryStore::lock(folder)?, 0);
        for proposal in &proposals {
            let replaced: Vec<_> = notes.iter().filter(|note| proposal.replaces.contains(&note.file)).collect();
            // A note that changed meanwhile holds something that the model has not seen.
            let is_current = !replaced.is_empty() && replaced.iter().all(|note| store.is_unchanged(note));
            if is_current && store.save(proposal, &replaced)?.is_some() {
                retired += replaced.len();
            }
        }
        store.replace(CONSOLIDATED, &memory::notes(folder).len().to_string())?;
        Ok(retired)
    })
    .await
}

/// The notes to consolidate, the shortest first, and a lock that keeps other runs from doing the same. `None` if not
/// due.
fn notes_to_consolidate(folder: &Path) -> io::Result<Option<(agent_core::FileLock, Vec<Note>)>> {
    let mut notes = memory::notes(folder);
    if notes.len() < MIN_NOTES {
        return Ok(None);
    }
    let Some(lock) = MemoryStore::try_lock(folder, ".consolidating")? else { return Ok(None) };
    let last: usize =
        read_text(&folder.join(CONSOLIDATED)).ok().and_then(|count| count.trim().parse().ok()).unwrap_or(0);
    if notes.len() < last.saturating_add(MIN_NEW_NOTES) {
        return Ok(None);
    }
    notes.sort_by_key(|note| note.text.len());
    let mut bytes = 0;
    notes.retain(|note| {
        bytes += note.file.len() + note.text.len();
        bytes <= MAX_SHOWN_BYTES
    });
    Ok((notes.len() > 1).then_some((lock, notes)))
}

async fn in_folder<T: Send + 'static>(
    folder: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let folder = folder.to_path_buf();
    off_thread(move || work(&folder).map_err(|cause| Error::Memory { folder, cause })).await
}

/// The newest words of both sides, as plain text: another model has no cache to hit, and a smaller window.
/// Tool results are left out, so that a web page or a file cannot dictate a memory.
fn transcript(conversation: &Request) -> String {
    let (mut said, mut bytes) = (Vec::new(), 0);
    for message in conversation.messages.iter().rev() {
        let text = message.text();
        let text = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
        bytes += text.len();
        if bytes > MAX_TRANSCRIPT_BYTES {
            break;
        }
        let speaker = if message.role() == Role::User { "user" } else { "agent" };
        said.extend((!text.is_empty()).then(|| format!("<{speaker}>\n{text}\n</{speaker}>\n")));
    }
    said.reverse();
    format!("<conversation>\n{}</conversation>", said.concat())
}

async fn ask(model: &dyn Model, name: &str, job: &str, material: String, max_tokens: u64) -> Result<String, Error> {
    let system = SystemPrompt::new(job.trim_end());
    let mut request = Request::new(name, Arc::new(Prefix::new(system, Vec::new())), vec![Message::user(material)]);
    request.purpose = RequestPurpose::Background;
    request.thinking = ThinkingChoice::Off;
    request.max_tokens = max_tokens;
    let late = |_| Error::Reply(format!("it took more than {DEADLINE:?}"));
    let reply = tokio::time::timeout(DEADLINE, model.call(request, &Unobserved)).await.map_err(late)??;
    match reply.stop_reason {
        StopReason::EndTurn | StopReason::StopSequence => Ok(reply.message.text()),
        other => Err(Error::Reply(format!("it stopped early ({other:?})"))),
    }
}

/// The JSON list in a reply, which a small model may wrap in a fence or a sentence.
fn proposals(reply: &str) -> Result<Vec<ProposedNote>, Error> {
    let list = reply.find('[').map(|start| &reply[start..]).unwrap_or_default();
    let first = serde_json::Deserializer::from_str(list).into_iter::<Vec<ProposedNote>>().next();
    let proposals = first
        .ok_or_else(|| "it holds no JSON list".to_owned())
        .and_then(|list| list.map_err(|cause| cause.to_string()));
    Ok(proposals.map_err(Error::Reply)?.into_iter().filter(|proposal| !proposal.body.trim().is_empty()).collect())
}
