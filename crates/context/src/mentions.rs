use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{
    Access, Attachment, Decision, PartError, PermissionPolicy, PromptExpander, Scope, StateChange, ToolUse,
    async_trait, context::Expansion, off_thread, tool::names,
};
use serde_json::json;

use crate::{
    files::{ReadBoundary, read_stamped, report},
    markdown::{locate, references},
};

const MAX_LOOKUPS: usize = 1_000;
const MAX_FILES: usize = 50;
const MAX_TOTAL_BYTES: usize = 256 * 1024;
const MAX_LISTED: usize = 200;

/// Attaches the files and folders that a prompt names as `@path`, if the policy lets a model read them.
/// A file that is attached counts as read.
///
/// Put it before [`Skills`](crate::Skills), which attaches what a command's own text names but not what its arguments do.
#[derive(Clone, derive_more::Debug)]
#[debug("FileMentions")]
#[must_use]
pub struct FileMentions {
    policy: Arc<dyn PermissionPolicy>,
    home: Option<PathBuf>,
}

impl FileMentions {
    /// Each mention is judged by this policy, as a call of `Read`.
    pub fn new(policy: Arc<dyn PermissionPolicy>) -> Self {
        Self { policy, home: None }
    }

    /// What `~` stands for.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    pub(crate) async fn attach(&self, paths: Vec<String>, boundary: ReadBoundary, scope: &Scope) -> Vec<Attachment> {
        if paths.is_empty() {
            return Vec::new();
        }
        let (this, root) = (self.clone(), scope.root.clone());
        let (attachments, notices) = off_thread(move || this.read_all(&paths, &boundary, &root)).await;
        report(notices, &scope.events).await;
        attachments
    }

    fn read_all(&self, references: &[String], boundary: &ReadBoundary, root: &Path) -> (Vec<Attachment>, Vec<String>) {
        let (mut attachments, mut notices, mut seen, mut bytes) = (Vec::new(), Vec::new(), HashSet::new(), 0);
        let named = references.iter().take(MAX_LOOKUPS).filter_map(|path| locate(path, root, self.home.as_deref()));
        for path in named.filter(|path| seen.insert(path.clone())) {
            let shown =
                path.strip_prefix(root).ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(&path).display();
            let cause = match self.read(&path, boundary, root) {
                Ok((tag, text, read)) if attachments.len() < MAX_FILES && bytes + text.len() <= MAX_TOTAL_BYTES => {
                    bytes += text.len();
                    let text = text.trim_end_matches('\n');
                    let note = format!("The {tag} {shown}, which is named with @:\n<{tag}>\n{text}\n</{tag}>");
                    attachments.push(read.into_iter().fold(Attachment::note(note), Attachment::with));
                    continue;
                }
                Ok(_) => format!("a prompt attaches {MAX_FILES} files and {} KiB at most", MAX_TOTAL_BYTES / 1024),
                Err(cause) => cause,
            };
            notices.push(format!("@{shown} was not attached: {}.", cause.trim_end_matches('.')));
        }
        (attachments, notices)
    }

    fn read(
        &self,
        path: &Path,
        boundary: &ReadBoundary,
        root: &Path,
    ) -> Result<(&'static str, String, Option<StateChange>), String> {
        let real = boundary.resolve(path).map_err(|cause| cause.to_string())?;
        let call = ToolUse::new("mention", names::READ, json!({"file_path": path.to_string_lossy()}));
        if let Decision::Ask(question) | Decision::Deny(question) =
            self.policy.judge(&call, &Access::Read(path.to_path_buf()), root)
        {
            return Err(question.reason);
        }
        if !real.is_dir() {
            let (text, stamp) = read_stamped(&real).map_err(|cause| cause.to_string())?;
            return Ok(("file", text, Some(StateChange::FileRead(real, stamp))));
        }
        let mut entries = boundary.entries(&real, &mut Vec::new());
        if let Some(may_read) = self.policy.read_filter() {
            entries.retain(|entry| may_read(entry));
        }
        let name = |entry: &PathBuf| {
            format!("{}{}\n", entry.file_name().unwrap_or_default().display(), if entry.is_dir() { "/" } else { "" })
        };
        let more = if entries.len() > MAX_LISTED { "[and more]" } else { "" };
        Ok(("folder", entries.iter().take(MAX_LISTED).map(name).collect::<String>() + more, None))
    }
}

#[async_trait]
impl PromptExpander for FileMentions {
    async fn expand(&self, text: &str, scope: &Scope) -> Result<Option<Expansion>, PartError> {
        let mut expansion = Expansion::default();
        expansion.attachments = self.attach(references(text), ReadBoundary::anywhere(), scope).await;
        Ok((!expansion.attachments.is_empty()).then_some(expansion))
    }
}
