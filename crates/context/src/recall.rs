use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use agent_core::{Attachment, AttachmentSource, RoundContext, StateChange, async_trait};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::oneshot};

use crate::{Library, markdown::one_line, memory, skills};

const MAX_OF_A_KIND: usize = 3;
const MAX_PROMPT_BYTES: usize = 16 * 1024;
const MAX_NOTE_BYTES: usize = 4_000;
const COMMON_WORDS: &str = "about add after all also and any are because been before but can could does don each file \
    for from get has have how into its just like make more need new not now one only other our out please should some \
    than that the their them then there these they this use used user using want was were what when where which while \
    who why will with without would you your";

/// Finds the memories and skills that bear on a prompt, by shared words and with no model.
///
/// The search runs in the background, and each match is attached once, in the first round after the search ends. Make
/// one for each conversation.
#[derive(Debug, Default)]
#[must_use]
pub struct Recall {
    memory_folder: Option<PathBuf>,
    library: Library,
    search: Mutex<Option<oneshot::Receiver<Matches>>>,
}

/// The matching notes and the matching skills, each as a key and a text, the best first.
type Matches = [Vec<(String, String)>; 2];

impl Recall {
    /// Creates a search with no memory folder and no skills.
    pub fn new() -> Self {
        Self::default()
    }

    /// Searches the notes in this folder.
    pub fn memory_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { memory_folder: Some(folder.into()), ..self }
    }

    /// Searches these skills. Give them only if the conversation has the `Skill` tool.
    pub fn skills(self, library: Library) -> Self {
        Self { library, ..self }
    }
}

#[async_trait]
impl AttachmentSource for Recall {
    fn prefetch(&self, prompt: &str) {
        let has_work = self.memory_folder.is_some() || self.library.skills().next().is_some();
        let Some(runtime) = Handle::try_current().ok().filter(|_| has_work) else { return };
        let prompt = prompt[..prompt.floor_char_boundary(MAX_PROMPT_BYTES)].to_owned();
        let (folder, library) = (self.memory_folder.clone(), self.library.clone());
        let (sender, receiver) = oneshot::channel();
        *self.search.lock() = Some(receiver);
        runtime.spawn_blocking(move || {
            let words = keywords(&prompt);
            let notes = folder.map(|folder| find_notes(&folder, &words)).unwrap_or_default();
            // A later prompt may have taken this one's place.
            let _ = sender.send([notes, find_skills(&library, &words, &prompt)]);
        });
    }

    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        let mut search = self.search.lock();
        let found = search.as_mut().and_then(|receiver| receiver.try_recv().ok()).unwrap_or_default();
        found
            .into_iter()
            .flat_map(|kind| {
                kind.into_iter().filter(|(key, _)| !round.state.announced.contains(key)).take(MAX_OF_A_KIND)
            })
            .map(|(key, text)| Attachment::note(text).with(StateChange::Announced(key)))
            .collect()
    }
}

fn find_notes(folder: &Path, prompt: &HashSet<String>) -> Vec<(String, String)> {
    best_first(memory::notes(folder).into_iter().filter_map(|note| {
        let score = score(prompt, note.stem(), &note.description)?;
        let end = note.text.floor_char_boundary(MAX_NOTE_BYTES);
        let rest = if end < note.text.len() { "\n[cut; read the file for the rest]" } else { "" };
        let text = format!(
            "A note of yours from an earlier run ({}) may bear on this task. It may be out of date:\n<memory>\n{}{rest}\n</memory>",
            folder.join(&note.file).display(),
            note.text[..end].trim()
        );
        Some((score, format!("memory:{}", note.file), text))
    }))
}

fn find_skills(library: &Library, words: &HashSet<String>, prompt: &str) -> Vec<(String, String)> {
    // The skill that the prompt already runs is not suggested.
    let is_running = |name: &str| prompt.contains(&format!("/{name}")) || prompt.starts_with(&format!("Skill {name};"));
    let candidates = library.skills().filter(|skill| skill.for_model && !skill.is_command && !is_running(&skill.name));
    best_first(candidates.filter_map(|skill| {
        let (name, description) = (&skill.name, one_line(&skill.description, 300));
        let text = format!("The skill {name} may fit this task; if so, load it with the Skill tool. {description}");
        Some((score(words, name, &skill.description)?, skills::told_key(name), text))
    }))
}

fn best_first(found: impl Iterator<Item = (usize, String, String)>) -> Vec<(String, String)> {
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|(score, ..)| std::cmp::Reverse(*score));
    found.into_iter().map(|(_, key, text)| (key, text)).collect()
}

/// Scores a match. `None` unless the prompt has the whole name or two of the words, since one shared word is mostly
/// chance.
fn score(prompt: &HashSet<String>, name: &str, description: &str) -> Option<usize> {
    let name = keywords(name);
    let in_name = name.intersection(prompt).count();
    let in_description = keywords(description).difference(&name).filter(|word| prompt.contains(*word)).count();
    (in_name + in_description >= 2 || (in_name > 0 && in_name == name.len())).then_some(2 * in_name + in_description)
}

fn keywords(text: &str) -> HashSet<String> {
    let lower = text.to_lowercase();
    let is_keyword = |word: &&str| word.len() >= 3 && !COMMON_WORDS.split(' ').any(|common| common == *word);
    lower.split(|c: char| !c.is_alphanumeric()).filter(is_keyword).map(stem).collect()
}

/// A crude stem, enough for "migrate" to match "migrations".
fn stem(word: &str) -> String {
    let stems = ["ing", "ed", "es", "s", "e"].into_iter().filter_map(|ending| word.strip_suffix(ending));
    stems.into_iter().find(|stem| stem.len() >= 3).unwrap_or(word).chars().take(6).collect()
}
