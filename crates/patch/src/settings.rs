//! What is taken from the user's and the repository's git configuration. It is read once, before the run can change it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use agent_process::Command;

use crate::{
    Error,
    git::{self, Git, GitRunner},
    repo_path::RepoPath,
    repository::Repository,
    tree::Tree,
};

/// The settings that decide what counts as a change and how `git apply` writes a file.
const BORROWED: &str = r"^(core\.(autocrlf|eol|excludesfile|attributesfile|ignorecase|precomposeunicode)|filter\..*\.(clean|smudge|process))$";
/// What `git lfs install --local` writes. These name a program on the `PATH`, and no choice of the checkout's.
const GIT_LFS: [&str; 5] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs smudge --skip -- %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
];

#[derive(Debug, Default)]
pub(crate) struct Settings {
    core: BTreeMap<String, String>,
    pub filters: BTreeMap<String, Filter>,
    /// The content of `info/attributes`.
    pub attributes: Vec<u8>,
    is_trusted: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Filter {
    /// By `clean`, `smudge` or `process`.
    commands: BTreeMap<String, String>,
    /// Whether an untrusted checkout chose its program.
    pub is_refused: bool,
}

impl Settings {
    pub(crate) fn read(
        runner: &GitRunner,
        top: &Path,
        repository: Option<&Repository>,
        is_trusted: bool,
    ) -> Result<Self, Error> {
        let mut settings = Self { is_trusted, ..Self::default() };
        let folder = |name| runner.launcher.variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(config) = folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config"))) {
            for (key, file) in [("core.excludesfile", "git/ignore"), ("core.attributesfile", "git/attributes")] {
                settings.core.insert(key.to_owned(), config.join(file).display().to_string());
            }
        }
        let list = ["-c", "safe.directory=*", "config", "-z", "--show-scope", "--path", "--get-regexp", BORROWED];
        let listed = git::stdout(&runner.output(git::command(top).args(list))?, &[0, 1])?;
        let listed = String::from_utf8_lossy(&listed);
        let mut fields = listed.split_terminator('\0');
        while let (Some(scope), Some(pair)) = (fields.next(), fields.next()) {
            let (key, value) = pair.split_once('\n').unwrap_or((pair, "true"));
            let Some((name, step)) = key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.')) else {
                settings.core.insert(key.to_owned(), value.to_owned());
                continue;
            };
            let filter = settings.filters.entry(name.to_owned()).or_default();
            let is_users = matches!(scope, "system" | "global" | "command") || GIT_LFS.contains(&value);
            filter.is_refused |= !is_users && !is_trusted;
            filter.commands.insert(step.to_owned(), value.to_owned());
        }
        settings.attributes = match repository {
            Some(repository) => {
                Tree::new(&repository.common).read(&RepoPath::new(b"info/attributes"), 1 << 20).unwrap_or_default()
            }
            // Outside a repository, `git apply` reads no attributes.
            None => b"* !text !eol !crlf !filter !ident !working-tree-encoding\n".to_vec(),
        };
        Ok(settings)
    }

    pub(crate) fn arguments(&self) -> impl Iterator<Item = String> {
        let fixed = ["core.safecrlf=false", "core.loosecompression=0"].map(str::to_owned);
        let core = self.core.iter().map(|(key, value)| format!("{key}={value}"));
        core.chain(fixed).flat_map(|setting| ["-c".to_owned(), setting])
    }

    /// Defines the filters. One that fails or is refused fails the command, where git would pass the content through.
    pub(crate) fn with_filters(&self, mut command: Command, git: &Git, own: &Path) -> Command {
        for (name, filter) in &self.filters {
            let mut commands = BTreeMap::from([("clean", "cat".to_owned()), ("smudge", "cat".to_owned())]);
            for (step, line) in filter.commands.iter().filter(|(_, line)| !line.is_empty()) {
                // A filter of an untrusted checkout starts in a folder where the run can have left no script for it.
                let enter = if self.is_trusted && !GIT_LFS.contains(&line.as_str()) {
                    r#"unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; cd "$AGENT_FILTER_TOP""#
                } else {
                    r#"cd "$GIT_DIR/refs""#
                };
                let line = format!(r#"{enter} || exit; export HOME="$AGENT_FILTER_HOME"; {line}"#);
                commands.insert(step, if filter.is_refused { "false".to_owned() } else { line });
            }
            commands.insert("required", "true".to_owned());
            for (step, line) in commands {
                command = command.arg("-c").arg(format!("filter.{name}.{step}={line}"));
            }
        }
        let home = git.runner.launcher.variable("HOME").unwrap_or(own.as_os_str());
        command.env("AGENT_FILTER_TOP", &git.top).env("AGENT_FILTER_HOME", home).env("GIT_LFS_SKIP_SMUDGE", "1")
    }

    pub(crate) fn file(&self, key: &str) -> Option<&Path> {
        self.core.get(key).map(Path::new)
    }

    /// The `core.autocrlf` setting: `None` if it is off, and otherwise whether a checkout writes CRLF.
    pub(crate) fn autocrlf(&self) -> Option<bool> {
        match self.core.get("core.autocrlf")?.to_ascii_lowercase().as_str() {
            "" | "0" | "false" | "no" | "off" => None,
            value => Some(value != "input"),
        }
    }

    pub(crate) fn text_gets_crlf(&self) -> bool {
        self.autocrlf().unwrap_or_else(|| self.core.get("core.eol").is_some_and(|eol| eol == "crlf"))
    }

    /// Whether anything but a `.gitattributes` file can make git convert content.
    pub(crate) fn converts_anywhere(&self) -> bool {
        self.autocrlf().is_some()
            || !self.attributes.is_empty()
            || self.file("core.attributesfile").is_some_and(Path::exists)
    }
}
