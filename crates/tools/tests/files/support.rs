use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{Scope, Secrets, ToolContext, ToolOutput, ToolUse, WorkState};
use agent_tools::FileTools;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

/// A conversation in a scratch folder.
pub(crate) struct Bench {
    pub(crate) root: PathBuf,
    pub(crate) tools: FileTools,
    pub(crate) secrets: Secrets,
    pub(crate) state: WorkState,
    pub(crate) runtime: Runtime,
    _scratch: TempDir,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        Self {
            root: scratch.path().canonicalize().unwrap(),
            tools: FileTools::new(),
            secrets: Secrets::default(),
            state: WorkState::default(),
            runtime: Builder::new_current_thread().enable_time().build().unwrap(),
            _scratch: scratch,
        }
    }

    /// With the file `f`, which the model has read.
    pub(crate) fn having_read(content: impl AsRef<[u8]>) -> Self {
        let mut bench = Self::new();
        bench.put("f", content);
        text(bench.read("f"));
        bench
    }

    pub(crate) fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.root.join(path)).unwrap()
    }

    pub(crate) fn call(&mut self, name: &str, input: Value) -> ToolOutput {
        let tool = self.tools.all().into_iter().find(|tool| tool.spec().name == name).unwrap();
        let mut scope = Scope::new(&self.root);
        scope.secrets = self.secrets.clone();
        let context = ToolContext::new(scope, Arc::new(self.state.clone()));
        let output = self.runtime.block_on(tool.run(&ToolUse::new("call_1", name, input), &context));
        output.changes.iter().for_each(|change| self.state.apply(change));
        output
    }

    pub(crate) fn read(&mut self, path: &str) -> ToolOutput {
        self.call("Read", json!({"file_path": path}))
    }

    pub(crate) fn write(&mut self, path: &str, content: &str) -> ToolOutput {
        self.call("Write", json!({"file_path": path, "content": content}))
    }

    /// Edits `f`.
    pub(crate) fn edit(&mut self, old: &str, new: &str) -> ToolOutput {
        self.call("Edit", json!({"file_path": "f", "old_string": old, "new_string": new}))
    }
}

/// The text of a success.
#[track_caller]
pub(crate) fn text(output: ToolOutput) -> String {
    assert!(!output.is_error, "{}", output.to_text());
    output.to_text()
}

#[track_caller]
pub(crate) fn assert_fails(output: ToolOutput, cause: &str) {
    assert!(output.is_error && output.to_text().contains(cause), "expected {cause:?}: {:.500}", output.to_text());
    assert!(output.changes.is_empty());
}

/// The ways in which editors store text.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Saved {
    Utf8,
    Utf8WithMark,
    Utf16Le,
    Utf16Be,
    Latin1,
}

impl Saved {
    pub(crate) const UNICODE: [Self; 4] = [Self::Utf8, Self::Utf8WithMark, Self::Utf16Le, Self::Utf16Be];

    pub(crate) fn bytes(self, text: &str) -> Vec<u8> {
        let marked = format!("\u{feff}{text}");
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithMark => marked.into(),
            Self::Utf16Le => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Latin1 => text.chars().map(|character| u8::try_from(character).unwrap_or(0xa4)).collect(),
        }
    }
}
