//! Reads the files that flags and settings name.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use crate::{
    SetupError,
    error::{ResultExt, reject_if},
};

const MAX_BYTES: u64 = 2 * 1024 * 1024;

/// The text of a file, or JSON that a flag gives in place of one.
pub(crate) struct TextFile {
    /// The file's path, or the flag that held the text.
    pub name: String,
    /// The file's folder.
    pub folder: Option<PathBuf>,
    pub text: String,
}

impl TextFile {
    /// Reads a file that the caller named. It may be a pipe, as with `<(command)`.
    pub(crate) fn open(path: &Path) -> Result<Self, SetupError> {
        Self::read(path, MAX_BYTES).context(path.display())
    }

    /// Reads a file in one of the usual places.
    pub(crate) fn open_if_exists(path: &Path, max_bytes: Option<u64>) -> Result<Option<Self>, SetupError> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => {
                Self::read(path, max_bytes.unwrap_or(MAX_BYTES)).map(Some).context(path.display())
            }
            Ok(_) => Err(SetupError::new(path.display(), "not a regular file")),
            // A home folder that cannot be entered counts as missing.
            Err(_) => Ok(None),
        }
    }

    /// Reads a flag's value, which is JSON or the path of a JSON file.
    pub(crate) fn from_flag(flag: &str, value: &str, root: &Path) -> Result<Self, SetupError> {
        if value.trim().is_empty() {
            return Err(SetupError::new(flag, "its value is empty; give JSON or a file's path"));
        }
        if !agent_core::json::to_strict(value).trim_start().starts_with('{') {
            return Self::open(&root.join(value)).context(flag);
        }
        if value.len() as u64 > MAX_BYTES {
            return Err(SetupError::new(flag, too_large(MAX_BYTES)));
        }
        Ok(Self { name: flag.to_owned(), folder: None, text: value.to_owned() })
    }

    fn read(path: &Path, max_bytes: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        if File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
            return Err(too_large(max_bytes));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // A deny rule with an undecodable character would silently match nothing.
        let is_undecodable =
            |character| character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER);
        if let Some(line) = text.lines().position(|line| line.contains(is_undecodable)) {
            return Err(io::Error::other(format!("line {} is not UTF-8 text; save the file as UTF-8", line + 1)));
        }
        Ok(Self { name: path.display().to_string(), folder: path.parent().map(Path::to_owned), text })
    }

    /// Parses the text as JSON with comments. An error names the key, line and column. An empty file counts as `{}`.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, SetupError> {
        reject_if(self.text.trim_start().starts_with("```"), &self.name, "remove the Markdown fence around the JSON")?;
        agent_core::json::parse(if self.text.trim().is_empty() { "{}" } else { &self.text }).context(&self.name)
    }
}

fn too_large(max_bytes: u64) -> io::Error {
    io::Error::other(format!("larger than the limit of {} MiB", max_bytes >> 20))
}
