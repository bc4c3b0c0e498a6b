//! Paths from the top of the tracked folder. They are bytes, as git's are.

use std::{borrow::Borrow, ffi::OsStr, fmt, ops::Bound, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

/// A path relative to the top of the tracked folder. The empty path is the top itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "Bytes", try_from = "Bytes")]
pub(crate) struct RepoPath(Arc<[u8]>);

impl RepoPath {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn path(&self) -> &Path {
        OsStr::from_bytes(&self.0).as_ref()
    }

    pub(crate) fn is_top(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn join(&self, rest: &[u8]) -> Self {
        if self.is_top() { Self::new(rest) } else { Self([&self.0[..], b"/", rest].concat().into()) }
    }

    /// The parent folder and the last component.
    pub(crate) fn split(&self) -> (Self, &[u8]) {
        match self.0.iter().rposition(|byte| *byte == b'/') {
            Some(slash) => (Self::new(&self.0[..slash]), &self.0[slash + 1..]),
            None => (Self::default(), &self.0),
        }
    }

    /// The ancestor folders, from the top down.
    pub(crate) fn folders(&self) -> impl Iterator<Item = Self> {
        let slashes = self.0.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(at, _)| at);
        [0].into_iter().chain(slashes).map(|end| Self::new(&self.0[..end]))
    }

    /// The range of all names below this folder, in a sorted collection.
    pub(crate) fn below(&self) -> (Bound<Self>, Bound<Self>) {
        let followed_by = |byte: u8| Self([&self.0[..], &[byte]].concat().into());
        (Bound::Included(followed_by(b'/')), Bound::Excluded(followed_by(b'/' + 1)))
    }

    /// The name after a prefix, in the quotes that git reads in patches and lists.
    pub(crate) fn quoted(&self, prefix: &str) -> String {
        let escaped = self.0.iter().map(|&byte| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        });
        format!("\"{prefix}{}\"", escaped.collect::<String>())
    }
}

impl Borrow<[u8]> for RepoPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = String::from_utf8_lossy(&self.0);
        if name.contains(char::is_control) { write!(formatter, "{name:?}") } else { formatter.write_str(&name) }
    }
}

impl From<RepoPath> for Bytes {
    fn from(name: RepoPath) -> Self {
        Self(name.0.to_vec())
    }
}

/// A session file may come from anywhere, so its names must stay inside the tree and outside `.git`.
impl TryFrom<Bytes> for RepoPath {
    type Error = &'static str;

    fn try_from(Bytes(bytes): Bytes) -> Result<Self, Self::Error> {
        let leaves = |part: &[u8]| matches!(part, b"" | b"." | b"..") || part.eq_ignore_ascii_case(b".git");
        if !bytes.is_empty() && (bytes.contains(&0) || bytes.split(|byte| *byte == b'/').any(leaves)) {
            return Err("a path leads out of the tree");
        }
        Ok(Self(bytes.into()))
    }
}

/// In JSON, a string if the bytes are text, and otherwise `{"base64": ...}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub(crate) struct Bytes(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Written {
    Text(String),
    Binary { base64: String },
}

impl From<Bytes> for Written {
    fn from(Bytes(bytes): Bytes) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => Self::Text(text),
            Ok(text) => Self::Binary { base64: STANDARD.encode(text) },
            Err(error) => Self::Binary { base64: STANDARD.encode(error.as_bytes()) },
        }
    }
}

impl TryFrom<Written> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::Text(text) => Ok(Self(text.into_bytes())),
            Written::Binary { base64 } => STANDARD.decode(base64).map(Self),
        }
    }
}
