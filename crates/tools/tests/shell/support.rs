use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{
    AttachmentSource, Event, EventKind, OutputStore, RoundContext, Scope, Tool, ToolContext, ToolOutput, ToolUse,
    async_trait, event::EventSender,
};
use agent_process::Launcher;
use agent_tools::{Bash, Tasks};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub(crate) struct FolderStore(pub(crate) PathBuf);

#[async_trait]
impl OutputStore for FolderStore {
    fn folder(&self) -> &Path {
        &self.0
    }

    fn path_for(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    async fn create(&self, name: &str, _max_bytes: u64) -> io::Result<File> {
        File::create(self.path_for(name))
    }

    async fn save(&self, name: &str, text: String) -> io::Result<PathBuf> {
        fs::write(self.path_for(name), text).map(|()| self.path_for(name))
    }
}

/// A conversation in a scratch folder.
pub(crate) struct Bench {
    pub(crate) root: PathBuf,
    pub(crate) store: Arc<FolderStore>,
    pub(crate) launcher: Launcher,
    pub(crate) tasks: Tasks,
    pub(crate) context: ToolContext,
    events: UnboundedReceiver<Event>,
    _scratch: TempDir,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let [root, store] = ["root", "store"].map(|name| scratch.path().canonicalize().unwrap().join(name));
        fs::create_dir(&root).unwrap();
        fs::create_dir(&store).unwrap();
        let (sender, mut bounded) = EventSender::channel();
        let (forward, events) = unbounded_channel();
        tokio::spawn(async move {
            while let Some(event) = bounded.recv().await {
                let _ = forward.send(event);
            }
        });
        let mut scope = Scope::new(&root);
        scope.events = sender;
        Self {
            root,
            store: Arc::new(FolderStore(store)),
            launcher: Launcher::new([("PATH", "/usr/bin:/bin")]),
            tasks: Tasks::new(),
            context: ToolContext::new(scope, Arc::default()),
            events,
            _scratch: scratch,
        }
    }

    pub(crate) fn bash(&self) -> Bash {
        Bash::new(self.launcher.clone(), self.store.clone(), self.tasks.clone())
    }

    pub(crate) async fn call(&mut self, tool: &dyn Tool, input: Value) -> ToolOutput {
        let output = tool.run(&call(input), &self.context).await;
        self.context.apply(&output.changes);
        output
    }

    pub(crate) async fn sh(&mut self, command: &str) -> ToolOutput {
        self.call(&self.bash(), json!({ "command": command })).await
    }

    pub(crate) async fn event(&mut self) -> EventKind {
        self.events.recv().await.unwrap().kind
    }

    pub(crate) async fn news(&self) -> Vec<String> {
        let round = RoundContext::new(self.context.scope.clone(), Arc::default(), Vec::new());
        self.tasks.collect(&round).await.into_iter().map(|attachment| attachment.text).collect()
    }
}

pub(crate) fn call(input: Value) -> ToolUse {
    serde_json::from_value(json!({ "id": "call_1", "name": "Tool", "input": input })).unwrap()
}

pub(crate) async fn eventually(mut condition: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the condition never held");
}

/// Waits for a command to write its process id to this file.
pub(crate) async fn pid_in(file: &Path) -> String {
    eventually(|| fs::read_to_string(file).is_ok_and(|text| text.ends_with('\n'))).await;
    fs::read_to_string(file).unwrap().trim().to_owned()
}

pub(crate) fn is_alive(pid: &str) -> bool {
    if cfg!(target_os = "linux") {
        return fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    }
    std::process::Command::new("kill").args(["-0", pid]).output().unwrap().status.success()
}
