//! What a file is at one moment.

use std::{
    fmt,
    io::{self, Read},
};

use serde::{Deserialize, Serialize};
use sha2::Digest;

/// The hash by which a repository names its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ObjectFormat {
    #[default]
    Sha1,
    Sha256,
}

impl ObjectFormat {
    pub(crate) fn id_of(self, content: &[u8]) -> ObjectId {
        self.id_of_stream(content.len() as u64, content).expect("a slice can be read")
    }

    /// The id of a blob with this content, which must have this size.
    pub(crate) fn id_of_stream(self, size: u64, content: impl Read) -> io::Result<ObjectId> {
        fn hash<D: Digest>(size: u64, content: impl Read) -> io::Result<ObjectId> {
            let mut digest = D::new_with_prefix(format!("blob {size}\0"));
            let (mut content, mut buffer) = (content.take(size), vec![0; size.clamp(1, 1 << 16) as usize]);
            while let length @ 1.. = content.read(&mut buffer)? {
                digest.update(&buffer[..length]);
            }
            Ok(ObjectId(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()))
        }
        match self {
            Self::Sha1 => hash::<sha1::Sha1>(size, content),
            Self::Sha256 => hash::<sha2::Sha256>(size, content),
        }
    }
}

/// A git object's id, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ObjectId(Box<str>);

impl ObjectId {
    pub(crate) fn parse(hex: &[u8]) -> Option<Self> {
        let is_id = matches!(hex.len(), 40 | 64) && hex.iter().all(u8::is_ascii_hexdigit);
        is_id.then(|| Self(String::from_utf8_lossy(hex).into()))
    }

    pub(crate) fn format(&self) -> ObjectFormat {
        if self.0.len() == 40 { ObjectFormat::Sha1 } else { ObjectFormat::Sha256 }
    }

    pub(crate) fn names(&self, content: &[u8]) -> bool {
        self.format().id_of(content) == *self
    }
}

impl TryFrom<String> for ObjectId {
    type Error = &'static str;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        Self::parse(hex.as_bytes()).ok_or("not an object id")
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// The kinds of entry that git knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    File,
    Executable,
    Link,
    Submodule,
}

impl Mode {
    pub(crate) fn octal(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
            Self::Submodule => "160000",
        }
    }

    pub(crate) fn parse(octal: &[u8]) -> Option<Self> {
        let all = [Self::File, Self::Executable, Self::Link, Self::Submodule];
        all.into_iter().find(|mode| mode.octal().as_bytes() == octal)
    }

    pub(crate) fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub mode: Mode,
    /// The id of the content. `None` for a file that was not read.
    pub id: Option<ObjectId>,
    /// The file's length on disk, where that is known.
    pub size: Option<u64>,
    /// Whether the id came from git, and so names the content after clean filters and line-end conversion.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cleaned: bool,
}

impl Version {
    pub(crate) fn of(mode: Mode, content: &[u8], format: ObjectFormat) -> Self {
        Self { mode, id: Some(format.id_of(content)), size: Some(content.len() as u64), cleaned: false }
    }

    pub(crate) fn in_git(mode: Mode, id: ObjectId) -> Self {
        Self { mode, id: Some(id), size: None, cleaned: true }
    }

    pub(crate) fn may_have_size_of(&self, other: &Self) -> bool {
        self.size.zip(other.size).is_none_or(|(own, other)| own == other)
    }
}

/// Whether two files are known to be the same. `None` is the absence of a file.
pub(crate) fn same(one: Option<&Version>, other: Option<&Version>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => {
            one.id.is_some() && one.id == other.id && one.mode == other.mode && one.may_have_size_of(other)
        }
        (one, other) => one.is_none() && other.is_none(),
    }
}

pub(crate) fn id_of(version: &Option<Version>) -> Option<&ObjectId> {
    version.as_ref()?.id.as_ref()
}

pub(crate) fn size_of(version: &Option<Version>) -> u64 {
    version.as_ref().and_then(|version| version.size).unwrap_or(0)
}
