//! The tools that read, change and search files.

mod change;
mod changed;
mod disk;
mod edit;
#[cfg(feature = "images")]
mod image;
mod lines;
mod look_alike;
mod media;
mod mismatch;
mod missing;
mod nofollow;
mod notebook;
mod notebook_edit;
mod operation;
#[cfg(feature = "pdf")]
mod pdf_pages;
mod read;
mod replace;
mod safeguards;
mod search;
mod text;
mod write;

use std::sync::Arc;

use agent_core::{PermissionPolicy, Tool};
use parking_lot::Mutex;

pub use changed::ChangedFiles;

/// Makes the file tools. Those of one `FileTools` and its clones change one file at a time,
/// so conversations that share a folder cannot lose each other's edits.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("FileTools")]
pub struct FileTools {
    policy: Option<Arc<dyn PermissionPolicy>>,
    write_lock: Arc<Mutex<()>>,
}

impl FileTools {
    /// Creates file tools with no policy, whose searches skip no file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the files that this policy forbids to read out of searches, and holds every call to its denials
    /// even if a link in the path changes after the executor has judged the call.
    #[must_use]
    pub fn policy(self, policy: Arc<dyn PermissionPolicy>) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// `Read`: shows a text file, an image, a PDF or a notebook.
    pub fn read(&self) -> Arc<dyn Tool> {
        operation::tool::<read::Read>(self)
    }

    /// `Write`: creates a file or replaces its content.
    pub fn write(&self) -> Arc<dyn Tool> {
        operation::tool::<write::Write>(self)
    }

    /// `Edit`: replaces a piece of text in a file.
    pub fn edit(&self) -> Arc<dyn Tool> {
        operation::tool::<edit::Edit>(self)
    }

    /// `Glob`: finds files by name.
    pub fn glob(&self) -> Arc<dyn Tool> {
        operation::tool::<search::Glob>(self)
    }

    /// `Grep`: finds text in files.
    pub fn grep(&self) -> Arc<dyn Tool> {
        operation::tool::<search::Grep>(self)
    }

    /// `NotebookEdit`: replaces, inserts or deletes a cell of a Jupyter notebook.
    pub fn notebook_edit(&self) -> Arc<dyn Tool> {
        operation::tool::<notebook_edit::NotebookEdit>(self)
    }

    /// All the file tools, in a fixed order.
    pub fn all(&self) -> Vec<Arc<dyn Tool>> {
        vec![self.read(), self.write(), self.edit(), self.glob(), self.grep(), self.notebook_edit()]
    }
}
