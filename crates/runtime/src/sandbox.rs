//! The sandbox's bounds, from flags and settings.

use std::path::Path;

use agent_process::Sandbox;

use crate::{
    SandboxMode, SetupError,
    config::Config,
    error::About,
    permissions::{reference_folders, working_folders},
    sessions::temporary_folder,
};

/// Variables that say where a credential of the engine's lies.
const CREDENTIAL_FILES: [&str; 4] = [
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
];

impl SandboxMode {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Workspace => "workspace",
        }
    }
}

pub(crate) fn mode(config: &Config) -> Option<SandboxMode> {
    let by_setting = config.setting(|settings| settings.sandbox.enabled).unwrap_or(false);
    config.options.sandbox.or(by_setting.then_some(SandboxMode::Workspace))
}

/// Tries the sandbox on a child process, so it runs off the async runtime's threads.
pub(crate) fn build(config: &Config, saved_outputs: &Path) -> Result<Option<Sandbox>, SetupError> {
    let mode = match mode(config) {
        None if config.options.sandbox_network => {
            return Err(SetupError::new("--sandbox-network", "it needs --sandbox"));
        }
        None => return Ok(None),
        Some(SandboxMode::ReadOnly) => agent_process::SandboxMode::ReadOnly,
        Some(SandboxMode::Workspace) => agent_process::SandboxMode::Workspace,
    };
    let mut builder =
        Sandbox::builder(mode, &config.root).network(config.options.sandbox_network).temp_in(temporary_folder(config));
    if let Some(home) = &config.home {
        builder = builder.hide_credentials(home);
    }
    let unpassed =
        CREDENTIAL_FILES.into_iter().filter(|name| !config.options.pass_env.iter().any(|passed| passed == name));
    let credentials = unpassed.filter_map(|name| config.environment.path(name));
    let hidden = config.user_folder.iter().cloned().chain(config.options.session_dir.clone()).chain(credentials);
    builder = hidden.fold(builder, |builder, path| builder.hide(config.locate(&path)));
    builder =
        reference_folders(config, saved_outputs).into_iter().fold(builder, |builder, folder| builder.readable(folder));
    builder = working_folders(config)?.into_iter().fold(builder, |builder, folder| builder.writable(folder));
    builder.build().map(Some).about("--sandbox")
}
