use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_context::{Context, Layout, Library, Skills};
use agent_core::{event::EventSender, permission::PermissionUpdate, *};
use agent_process::Launcher;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use tokio::sync::mpsc::Receiver;

/// A scratch machine with a `project` and a `home`.
pub(crate) struct World {
    _folder: TempDir,
    top: PathBuf,
    pub(crate) scope: Scope,
    events: Mutex<Receiver<Event>>,
}

impl World {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir(top.join("project")).unwrap();
        let (sender, events) = EventSender::channel();
        let mut scope = Scope::new(top.join("project"));
        scope.events = sender;
        Self { _folder: folder, top, scope, events: Mutex::new(events) }
    }

    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let world = Self::new();
        files.iter().for_each(|(name, text)| world.write(name, text));
        world
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.top.join(name)
    }

    fn vacant(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.path(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.vacant(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.path(target), self.vacant(name)).unwrap();
    }

    pub(crate) fn fifo(&self, name: &str) {
        assert!(Command::new("mkfifo").arg(self.vacant(name)).status().unwrap().success());
    }

    fn environment(&self) -> [(&'static str, std::ffi::OsString); 2] {
        [("PATH", std::env::var_os("PATH").unwrap()), ("HOME", self.path("home").into())]
    }

    /// Runs a script in the project.
    pub(crate) fn sh(&self, script: &str) {
        let mut command = Command::new("sh");
        let output = command
            .args(["-ec", script])
            .current_dir(&self.scope.root)
            .env_clear()
            .envs(self.environment())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    pub(crate) fn launcher(&self) -> Launcher {
        Launcher::new(self.environment())
    }

    pub(crate) fn layout(&self) -> Layout {
        self.layout_at("project")
    }

    pub(crate) fn layout_at(&self, root: &str) -> Layout {
        Layout::new(self.path(root))
            .home(self.path("home"))
            .user_folder(self.path("home/.claude"))
            .managed_folder(self.path("etc"))
    }

    pub(crate) fn context(&self, layout: Layout) -> Context {
        Context::new(layout, self.launcher()).git_deadline(Duration::from_secs(120))
    }

    pub(crate) async fn skills(&self, layout: Layout, policy: Policy) -> Skills {
        Skills::new(Library::discover(&layout).await.unwrap(), Arc::new(policy), self.launcher())
    }

    pub(crate) fn round(&self, state: &WorkState, changes: Vec<StateChange>) -> RoundContext {
        RoundContext::new(self.scope.clone(), Arc::new(state.clone()), changes)
    }

    /// The notices since the last call, one a line.
    pub(crate) fn notices(&self) -> String {
        let mut events = self.events.lock().unwrap();
        let notice = |event: Event| if let EventKind::Notice(text) = event.kind { Some(text + "\n") } else { None };
        std::iter::from_fn(|| events.try_recv().ok()).filter_map(notice).collect()
    }
}

/// The words of the form `#marker` in these attachments, in order.
pub(crate) fn markers(attachments: &[Attachment]) -> String {
    let words = attachments.iter().flat_map(|attachment| attachment.text.split_whitespace());
    words.filter_map(|word| word.strip_prefix('#')).collect::<Vec<_>>().join(" ")
}

pub(crate) fn record(state: &mut WorkState, attachments: &[Attachment]) {
    attachments.iter().flat_map(|attachment| &attachment.changes).for_each(|change| state.apply(change));
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The same text as editors on other systems save it.
pub(crate) fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ]
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Allows the commands that `Bash(prefix*)` rules name and denies whatever holds the word `forbidden`.
#[derive(Default)]
pub(crate) struct Policy(Mutex<Vec<String>>);

impl Policy {
    pub(crate) fn allowing(rule: &str) -> Self {
        Self(Mutex::new(vec![rule.to_owned()]))
    }
}

impl PermissionPolicy for Policy {
    fn judge(&self, call: &ToolUse, access: &Access, _: &Path) -> Decision {
        let covers = |rule: &String, command: &str| {
            rule.strip_prefix("Bash(")
                .and_then(|rest| rest.strip_suffix("*)"))
                .is_some_and(|start| command.starts_with(start))
        };
        match access {
            _ if call.input.to_string().contains("forbidden") => Decision::Deny(Question::new("A rule denies it.")),
            Access::Command(command) if !self.0.lock().unwrap().iter().any(|rule| covers(rule, command)) => {
                Decision::Ask(Question::new("No rule allows it."))
            }
            _ => Decision::Allow,
        }
    }

    fn update(&self, update: &PermissionUpdate) -> Result<(), PartError> {
        if let PermissionUpdate::TurnRules(Behavior::Allow, rules) = update {
            self.0.lock().unwrap().extend_from_slice(rules);
        }
        Ok(())
    }
}

/// What a slash command comes to.
pub(crate) async fn expanded(skills: &Skills, world: &World, prompt: &str) -> Result<String, String> {
    Ok(text_of(&skills.expand(prompt, &world.scope).await?.unwrap().replacement.unwrap()))
}
