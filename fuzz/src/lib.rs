//! What the targets share.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use tokio::runtime::{Builder, Runtime};

/// Runs async work to its end.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    RUNTIME.block_on(work)
}

/// A path in this process's scratch folder, whose parents exist.
pub fn scratch(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = tempfile::Builder::new().prefix("agent-fuzz-").tempdir().unwrap();
        folder.keep().canonicalize().unwrap()
    });
    let path = FOLDER.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

/// Writes a file in the scratch folder.
pub fn write(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch(name);
    fs::write(&path, content).unwrap();
    path
}

/// The input as two texts, parted at the first line of `====`. A seed can be written by hand that way.
pub fn two_texts(input: &[u8]) -> (String, String) {
    let text = String::from_utf8_lossy(input);
    let (first, second) = text.split_once("\n====\n").unwrap_or((&text, ""));
    (first.to_owned(), second.to_owned())
}

/// The input in pieces of 1 to 16 bytes, whose lengths the input itself decides.
pub fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = usize::from(*input.first()? % 16) + 1;
        input.split_off(..length.min(input.len()))
    })
}

/// What a policy decides of a shell command.
pub fn judge(policy: &dyn agent_core::PermissionPolicy, command: &str, cwd: &Path) -> agent_core::Decision {
    let call = agent_core::ToolUse::new("call", "Bash", serde_json::json!({"command": command}));
    policy.judge(&call, &agent_core::Access::Command(command.to_owned()), cwd)
}
