//! `CLAUDE_ENV_FILE`: variables for the model's commands, from `SessionStart` hooks and from the caller's own script.

use std::path::PathBuf;

use agent_core::Secrets;
use agent_hooks::EnvFiles;
use agent_process::Launcher;

use crate::{
    SetupError,
    error::ResultExt,
    secrets::secrets_in,
    sources::{Sources, TextFile},
};

const VARIABLE: &str = "CLAUDE_ENV_FILE";

pub(crate) struct EnvFileConfig {
    /// The text of the file that the caller's variable names.
    script: Option<String>,
    root: PathBuf,
    passed: Vec<String>,
    secrets: Secrets,
}

impl EnvFileConfig {
    pub(crate) fn resolve(sources: &Sources) -> Result<Self, SetupError> {
        let path = sources.environment.path(VARIABLE).map(|path| sources.paths.absolute(path));
        let file = path.map(|path| TextFile::open_if_exists(&path, None)).transpose().context(VARIABLE)?;
        Ok(Self {
            script: file.flatten().map(|file| file.text),
            root: sources.paths.root.clone(),
            passed: sources.options.pass_env.clone(),
            secrets: sources.secrets.clone(),
        })
    }

    /// `commands` runs the model's commands. An exported secret is treated like one of the caller's: it is masked, and
    /// kept out of a sandbox.
    pub(crate) fn build(&self, commands: &Launcher) -> EnvFiles {
        let (secrets, passed, is_sandboxed) = (self.secrets.clone(), self.passed.clone(), commands.sandbox().is_some());
        EnvFiles::new(commands.clone(), move |name, value| {
            let found: Vec<_> = secrets_in(name, value).into_iter().filter(|secret| !secret.is_empty()).collect();
            found.iter().for_each(|secret| secrets.add(name, secret));
            found.is_empty() || !is_sandboxed || passed.iter().any(|passed| passed == name)
        })
    }

    /// Runs the caller's own script, and returns notices.
    pub(crate) async fn load(&self, commands: &Launcher) -> Vec<String> {
        match &self.script {
            Some(script) => self.build(commands).load(script.clone().into(), &self.root).await,
            None => Vec::new(),
        }
    }
}
