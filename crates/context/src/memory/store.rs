//! Writes to the memory folder, which other runs may share. Everything here blocks.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::fs::{Mode, OFlags};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::{INDEX, Note, boundary};
use crate::{
    files::{ReadError, read_text},
    markdown::one_line,
};

const LOCK_WAIT: Duration = Duration::from_secs(30);
const ARCHIVE: &str = "archive";
const MAX_NAME_BYTES: usize = 60;

/// A note as a model proposes it.
#[derive(Deserialize)]
pub(crate) struct ProposedNote {
    name: String,
    description: String,
    pub(crate) body: String,
    /// The files of the notes that this one merges.
    #[serde(default)]
    pub(crate) replaces: Vec<String>,
}

/// The folder, locked against other runs' jobs until this is dropped.
pub(crate) struct MemoryStore {
    folder: PathBuf,
    _lock: agent_core::FileLock,
}

impl MemoryStore {
    pub(crate) fn lock(folder: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let started = Instant::now();
        while started.elapsed() < LOCK_WAIT {
            if let Some(lock) = Self::try_lock(folder, ".lock")? {
                return Ok(Self { folder: folder.to_path_buf(), _lock: lock });
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "another run keeps it locked"))
    }

    /// Takes the lock of this name, unless another run has it. The kernel frees it if we die.
    pub(crate) fn try_lock(folder: &Path, name: &str) -> io::Result<Option<agent_core::FileLock>> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder.join(name), flags, Mode::RUSR | Mode::WUSR)?);
        agent_core::FileLock::try_new(file)
    }

    /// Saves a note in a new file, lists it, and only then retires those that it replaces. So a failure at any
    /// step leaves every fact in place. `None` if the same note is there already.
    pub(crate) fn save(&self, proposal: &ProposedNote, replaced: &[&Note]) -> io::Result<Option<PathBuf>> {
        let index = match boundary(&self.folder).and_then(|boundary| boundary.read(&self.folder.join(INDEX))) {
            Err(ReadError::Missing) => String::new(),
            read => read.map_err(|cause| io::Error::other(format!("{INDEX}: {cause}")))?,
        };
        let description = one_line(&proposal.description, 150);
        let text =
            format!("---\ndescription: {}\n---\n{}\n", serde_json::Value::from(&*description), proposal.body.trim());
        let Some(file) = create(&self.folder, &slug(&proposal.name), &text)? else { return Ok(None) };

        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_retired = |line: &&str| replaced.iter().any(|note| is_entry_of(line, &note.file));
        let (retired, mut lines): (Vec<_>, Vec<_>) = index.lines().partition(is_retired);
        let entry = format!("- [{}]({name}): {description}", name.trim_end_matches(".md"));
        lines.push(&entry);
        let archive = self.folder.join(ARCHIVE);
        if !replaced.is_empty() {
            DirBuilder::new().recursive(true).mode(0o700).create(&archive)?;
            if archive.is_symlink() {
                return Err(io::Error::other(format!("{ARCHIVE} is a link")));
            }
            for note in replaced {
                create(&archive, note.stem(), &note.text)?;
            }
            if !retired.is_empty() {
                create(&archive, &format!("index-of-{}", name.trim_end_matches(".md")), &retired.join("\n"))?;
            }
        }
        self.replace(INDEX, &(lines.join("\n") + "\n"))?;
        replaced.iter().try_for_each(|note| fs::remove_file(self.folder.join(&note.file)))?;
        Ok(Some(file))
    }

    /// Whether this note's file still holds what it held.
    pub(crate) fn is_unchanged(&self, note: &Note) -> bool {
        read_text(&self.folder.join(&note.file)).is_ok_and(|text| text == note.text)
    }

    pub(crate) fn replace(&self, name: &str, text: &str) -> io::Result<()> {
        staged(&self.folder, text)?.persist(self.folder.join(name))?;
        Ok(())
    }
}

/// Whether this line of the index is about this file and no other.
fn is_entry_of(line: &str, file: &str) -> bool {
    let words = line.split(|c: char| c.is_whitespace() || "()[]`:,".contains(c));
    let mut files = words.map(|word| word.trim_start_matches("./")).filter(|word| word.ends_with(".md")).peekable();
    files.peek().is_some() && files.all(|named| named == file)
}

fn staged(folder: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Writes `stem.md`, or `stem-2.md` and so on if that is taken. `None` if one of them holds this text.
fn create(folder: &Path, stem: &str, text: &str) -> io::Result<Option<PathBuf>> {
    for number in 1..=1_000 {
        let path = folder.join(if number == 1 { format!("{stem}.md") } else { format!("{stem}-{number}.md") });
        if path.symlink_metadata().is_err() {
            staged(folder, text)?.persist_noclobber(&path)?;
            return Ok(Some(path));
        }
        if read_text(&path).is_ok_and(|held| held == text) {
            return Ok(None);
        }
    }
    Err(io::Error::other(format!("a thousand notes are named {stem}")))
}

/// A file name that is safe whatever a model proposed, also where case does not matter.
fn slug(name: &str) -> String {
    let lower = name.trim_end_matches(".md").to_ascii_lowercase();
    let mut slug =
        lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    slug.truncate(MAX_NAME_BYTES);
    if matches!(slug.as_str(), "" | "memory" | "claude" | "agents") { "note".to_owned() } else { slug }
}
