//! The tools that read, change and search files.

mod change;
mod changed;
mod damage;
mod disk;
mod edit;
mod entry;
#[cfg(feature = "images")]
mod image;
mod job;
mod lines;
mod media;
mod mismatch;
mod notebook;
mod notebook_edit;
mod read;
mod replace;
mod search;
mod text;
mod write;

use std::{fmt, sync::Arc};

use agent_core::{PermissionPolicy, Tool};
use parking_lot::Mutex;

pub use changed::ChangedFiles;

/// Makes the file tools. Those of one `FileTools` and its clones change one file at a time,
/// so conversations that share a folder cannot lose each other's edits.
#[derive(Clone, Default)]
pub struct FileTools {
    policy: Option<Arc<dyn PermissionPolicy>>,
    writing: Arc<Mutex<()>>,
}

impl fmt::Debug for FileTools {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("FileTools").finish_non_exhaustive()
    }
}

impl FileTools {
    /// Tools that search every file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the files that this policy forbids to read out of searches, and holds every call to its denials
    /// even if a link in the path changes after the executor has judged the call.
    #[must_use]
    pub fn policy(mut self, policy: Arc<dyn PermissionPolicy>) -> Self {
        self.policy = Some(policy);
        self
    }

    /// `Read`: shows a text file, an image, a PDF or a notebook.
    pub fn read(&self) -> Arc<dyn Tool> {
        job::tool::<read::Read>(self)
    }

    /// `Write`: creates a file or replaces its content.
    pub fn write(&self) -> Arc<dyn Tool> {
        job::tool::<write::Write>(self)
    }

    /// `Edit`: replaces a piece of text in a file.
    pub fn edit(&self) -> Arc<dyn Tool> {
        job::tool::<edit::Edit>(self)
    }

    /// `Glob`: finds files by name.
    pub fn glob(&self) -> Arc<dyn Tool> {
        job::tool::<search::Glob>(self)
    }

    /// `Grep`: finds text in files.
    pub fn grep(&self) -> Arc<dyn Tool> {
        job::tool::<search::Grep>(self)
    }

    /// `NotebookEdit`: replaces, inserts or deletes a cell of a Jupyter notebook.
    pub fn notebook_edit(&self) -> Arc<dyn Tool> {
        job::tool::<notebook_edit::NotebookEdit>(self)
    }

    /// All six, in a fixed order.
    pub fn all(&self) -> Vec<Arc<dyn Tool>> {
        vec![self.read(), self.write(), self.edit(), self.glob(), self.grep(), self.notebook_edit()]
    }
}
