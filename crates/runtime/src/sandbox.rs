//! The sandbox's bounds, from flags and settings.

mod commands;
mod hosts;
mod proxy;
mod setup;

use std::path::{Path, PathBuf};

use agent_core::Secrets;
use agent_process::{Sandbox, SandboxBuilder, SandboxError, SandboxMode};
pub use commands::Commands;
pub(crate) use commands::RefusedHosts;
use hosts::{HostConfig, check_network_is_allowed};
pub(crate) use setup::SetupConfig;

use crate::{Resume, SetupError, SetupErrorKind, error::reject_if, secrets::secrets_in, sources::Sources};

/// Variables that move credentials from their usual place, each with the credential's path below the variable's.
const CREDENTIALS: [(&str, &str); 27] = [
    ("ANTHROPIC_IDENTITY_TOKEN_FILE", ""),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", ""),
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", ""),
    ("AZURE_CONFIG_DIR", ""),
    ("AZURE_FEDERATED_TOKEN_FILE", ""),
    ("CARGO_HOME", "credentials"),
    ("CARGO_HOME", "credentials.toml"),
    ("CLOUDSDK_CONFIG", ""),
    ("DOCKER_CONFIG", "config.json"),
    ("GH_CONFIG_DIR", ""),
    ("GNUPGHOME", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("HF_TOKEN_PATH", ""),
    ("KUBECONFIG", ""),
    ("NETRC", ""),
    ("NPM_CONFIG_USERCONFIG", ""),
    ("npm_config_userconfig", ""),
    ("PASSWORD_STORE_DIR", ""),
    ("PGPASSFILE", ""),
    ("REGISTRY_AUTH_FILE", ""),
    ("XDG_CONFIG_HOME", "containers/auth.json"),
    ("XDG_CONFIG_HOME", "gh"),
    ("XDG_CONFIG_HOME", "git/credentials"),
    ("XDG_CONFIG_HOME", "glab-cli"),
    ("XDG_CONFIG_HOME", "hub"),
    ("XDG_RUNTIME_DIR", "containers/auth.json"),
];

/// The same for folders that are mostly caches. These count only if they exist, since jobs often keep caches in the
/// workspace or in `/tmp`, where hiding a path restricts the rest.
const CREDENTIALS_AMONG_CACHES: [(&str, &str); 5] = [
    ("HF_HOME", "stored_tokens"),
    ("HF_HOME", "token"),
    ("XDG_CACHE_HOME", "huggingface/stored_tokens"),
    ("XDG_CACHE_HOME", "huggingface/token"),
    ("XDG_DATA_HOME", "keyrings"),
];

/// Variables that commands get even if a secret is a part of the value, as when a password is also a folder's name.
const ESSENTIAL_VARIABLES: [&str; 3] = ["HOME", "PATH", "PWD"];

pub(crate) struct SandboxConfig {
    pub mode: SandboxMode,
    /// The bounds that do not depend on the session.
    builder: SandboxBuilder,
    hosts: HostConfig,
    user_folder: Option<PathBuf>,
    session_dir: Option<PathBuf>,
    /// The file that `--resume` names, if its value is a path.
    resumed_file: Option<PathBuf>,
    /// The names and values of the variables that `--pass-env` does not name.
    variables: Vec<(String, String)>,
    secrets: Secrets,
}

impl SandboxConfig {
    /// `None` if the run has no sandbox.
    pub(crate) fn resolve(sources: &Sources) -> Result<Option<Self>, SetupError> {
        let Sources { options, paths, .. } = sources;
        check_network_is_allowed(sources)?;
        let Some(mode) = sandbox_mode(sources) else {
            reject_if(options.sandbox_network, "--sandbox-network", "it needs --sandbox")?;
            reject_if(!options.sandbox_allow.is_empty(), "--sandbox-allow", "it needs --sandbox")?;
            return reject_if(!options.setup_allow.is_empty(), "--setup-allow", "it needs --sandbox").map(|()| None);
        };

        let mut builder = Sandbox::builder(mode, &paths.root)
            .network(options.sandbox_network)
            .temp_in(sources.temp_folder())
            .git_config(paths.home.clone(), git_config_files(sources));
        builder = paths.home.iter().fold(builder, SandboxBuilder::hide_home_credentials);
        builder =
            moved_credentials(sources).chain(denied_reads(sources)).fold(builder, SandboxBuilder::hide_credential);
        builder = paths.skill_folders().fold(builder, SandboxBuilder::readable);
        builder = sources.extra_working_folders().fold(builder, SandboxBuilder::writable);

        let variables = sources.environment.iter();
        let variables =
            variables.filter_map(|(name, value)| Some((name.to_str()?.into(), value.to_string_lossy().into())));
        Ok(Some(Self {
            mode,
            builder,
            hosts: HostConfig::resolve(sources)?,
            user_folder: paths.user_folder.clone(),
            session_dir: paths.session_dir.clone(),
            resumed_file: match &options.resume {
                Some(Resume::Session(query)) => Some(paths.root.join(query)).filter(|file| file.is_file()),
                _ => None,
            },
            variables: variables.filter(|(name, _)| !options.pass_env.contains(name)).collect(),
            secrets: sources.secrets.clone(),
        }))
    }

    /// The sandbox, and with `has_setup` the one for `--setup`. This tries them on a child process, and blocks.
    fn build(self, outputs: Option<&Path>, has_setup: bool) -> Result<(Sandbox, Option<Sandbox>), SetupError> {
        let (session_files, secret_variables) = (self.session_files(outputs), self.secret_variables());
        let mut builder = outputs.into_iter().fold(self.builder, SandboxBuilder::readable);
        builder = self.hosts.commands.into_iter().fold(builder, SandboxBuilder::proxy);
        // The agent writes these, or obeys them in a later run. A command that could change them could act through it.
        builder = self.user_folder.iter().fold(builder, SandboxBuilder::share_state_in);
        builder = session_files.iter().fold(builder, SandboxBuilder::hide);
        builder = secret_variables.into_iter().fold(builder, SandboxBuilder::withhold);
        let built = match has_setup {
            true => builder.build_with_setup(self.hosts.setup).map(|(sandbox, setup)| (sandbox, Some(setup))),
            false => builder.build().map(|sandbox| (sandbox, None)),
        };
        built.map_err(|error| {
            let remedy = match &error {
                SandboxError::HiddenInWritable { hidden, .. } if self.user_folder.as_ref() == Some(hidden) => {
                    ". Set CLAUDE_CONFIG_DIR to a folder outside it."
                }
                SandboxError::HiddenInWritable { hidden, .. }
                    if session_files.iter().any(|path| path.canonicalize().is_ok_and(|path| path == *hidden)) =>
                {
                    ". Keep sessions outside it during the run (--session-dir, --resume), and copy them in afterwards."
                }
                SandboxError::HiddenInWritable { .. } => ". Move that out, or make a narrower folder writable.",
                _ => "",
            };
            let mut error = SetupError::caused_by("--sandbox", error).with_kind(SetupErrorKind::Sandbox);
            error.problem += remedy;
            error
        })
    }

    /// The session files outside the user's folder.
    fn session_files(&self, outputs: Option<&Path>) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.session_dir.clone());
        // A session that is resumed by its path stays where it is, with its own folder beside it.
        if let (Some(file), Some(own_folder)) = (&self.resumed_file, outputs.and_then(Path::parent))
            && file.parent() == own_folder.parent()
        {
            paths.extend([file.clone(), own_folder.to_owned()]);
        }
        paths
    }

    /// The variables that hold a secret or a copy of one. Masking cannot catch a secret that a command has encoded, so
    /// sandboxed commands do not get them at all.
    fn secret_variables(&self) -> Vec<String> {
        let is_secret = |(name, value): &&(String, String)| {
            let is_copy = || !ESSENTIAL_VARIABLES.contains(&name.as_str()) && self.secrets.mask(value) != *value;
            secrets_in(name, value).iter().any(|secret| !secret.is_empty()) || is_copy()
        };
        let mut names: Vec<_> = self.variables.iter().filter(is_secret).map(|(name, _)| name.clone()).collect();
        // Git refuses to run if a setting that this variable counts is missing.
        if names.iter().any(|name| name.starts_with("GIT_CONFIG_KEY_") || name.starts_with("GIT_CONFIG_VALUE_")) {
            names.push("GIT_CONFIG_COUNT".to_owned());
        }
        names
    }
}

fn git_config_files(Sources { environment, paths, .. }: &Sources) -> impl Iterator<Item = PathBuf> {
    let in_home = |path: &str| paths.home.as_ref().map(|home| home.join(path));
    let files = [
        Some("/etc/gitconfig".into()),
        environment.path("GIT_CONFIG_SYSTEM"),
        environment.path("GIT_CONFIG_GLOBAL"),
        environment.path("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")),
        in_home(".config/git/config"),
        in_home(".gitconfig"),
    ];
    files.into_iter().flatten().map(|file| paths.absolute(file))
}

/// `None` if the run has no sandbox.
pub(crate) fn sandbox_mode(sources: &Sources) -> Option<SandboxMode> {
    let is_enabled = sources.setting(|settings| settings.sandbox.enabled) == Some(true);
    sources.pick().flag(sources.options.sandbox).default_value(is_enabled.then_some(SandboxMode::Workspace)).value()
}

fn moved_credentials(Sources { options, environment, paths, .. }: &Sources) -> impl Iterator<Item = PathBuf> {
    let places = |(name, below): (&str, &str)| -> Vec<PathBuf> {
        let value = environment.path(name).filter(|_| !options.pass_env.iter().any(|passed| passed == name));
        let value = value.unwrap_or_default();
        let places = std::env::split_paths(&value).filter(|place| !place.as_os_str().is_empty());
        places.map(|place| place.join(below).components().collect()).collect()
    };
    let among_caches =
        CREDENTIALS_AMONG_CACHES.into_iter().flat_map(places).filter(|path| paths.absolute(path).exists());
    let moved = CREDENTIALS.into_iter().flat_map(places).chain(among_caches);
    // Other runs keep their sessions here, even if `CLAUDE_CONFIG_DIR` has moved this run's.
    let usual = paths.home.as_ref().map(|home| home.join(".claude"));
    moved.chain(usual.filter(|folder| !folder.starts_with(&paths.root))).map(|path| paths.absolute(path))
}

/// The paths of `sandbox.filesystem.denyRead` that can be hidden whole. Permission rules cover the others.
fn denied_reads(Sources { layers, paths, .. }: &Sources) -> impl Iterator<Item = PathBuf> {
    layers.iter().flat_map(move |layer| {
        let absolute =
            move |path: &String| if path.starts_with('~') { paths.absolute(path) } else { layer.anchor.join(path) };
        let files = &layer.settings.sandbox.filesystem;
        let open: Vec<_> = files.allow_read.iter().flatten().map(absolute).chain([paths.root.clone()]).collect();
        let plain = files.deny_read.iter().flatten().filter(|path| !path.contains(['*', '?', '[']));
        plain.map(absolute).filter(move |path| !open.iter().any(|open| open.starts_with(path)))
    })
}
