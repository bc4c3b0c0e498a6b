//! The sandbox's bounds, from flags and settings.

use std::path::{Path, PathBuf};

use agent_process::{Launcher, Sandbox, SandboxError};

use crate::{
    Resume, SandboxMode, SetupError, SetupErrorKind,
    config::Config,
    permissions::{reference_folders, working_folders},
    sessions::temporary_folder,
};

/// Variables that move credentials from their usual place, and what lies below the path that each names.
const CREDENTIALS: [(&str, &str); 20] = [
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
    ("KUBECONFIG", ""),
    ("NETRC", ""),
    ("NPM_CONFIG_USERCONFIG", ""),
    ("PGPASSFILE", ""),
    ("XDG_CONFIG_HOME", "gh"),
    ("XDG_CONFIG_HOME", "git/credentials"),
    ("XDG_CONFIG_HOME", "glab-cli"),
    ("XDG_RUNTIME_DIR", "containers/auth.json"),
];

/// Commands get these even if a secret is a part of the value, as when a password is also a folder's name.
const ESSENTIAL_VARIABLES: [&str; 3] = ["HOME", "PATH", "PWD"];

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
        Some(mode) => mode,
    };
    let mut builder =
        Sandbox::builder(mode, &config.root).network(config.options.sandbox_network).temp_in(temporary_folder(config));
    if let Some(home) = &config.home {
        builder = builder.hide_home_credentials(home);
    }
    builder = moved_credentials(config).fold(builder, |builder, path| builder.hide_credential(config.locate(&path)));
    builder = denied_reads(config).fold(builder, |builder, path| builder.hide_credential(path));
    builder = engine_files(config, saved_outputs).into_iter().fold(builder, |builder, path| builder.hide(path));
    builder =
        reference_folders(config, saved_outputs).into_iter().fold(builder, |builder, folder| builder.readable(folder));
    builder = working_folders(config)?.into_iter().fold(builder, |builder, folder| builder.writable(folder));
    builder = secret_variables(config).into_iter().fold(builder, |builder, name| builder.withhold(name));
    builder = builder.git_config(config.home.clone(), git_config_files(config));
    if let Some(folder) = &config.user_folder {
        builder = builder.share_state_in(config.locate(folder));
    }
    builder.build().map(Some).map_err(|error| {
        let problem = match &error {
            SandboxError::HiddenInWritable { hidden, .. } => {
                format!("{error}. {}", remedy(config, saved_outputs, hidden))
            }
            _ => error.to_string(),
        };
        SetupError::new("--sandbox", problem).of_kind(SetupErrorKind::Sandbox)
    })
}

/// Names the variables that commands lack because of the sandbox. The engine's own credentials reach no child in any
/// run, so they are not worth a line.
pub(crate) fn withheld_notice(unconfined: &Launcher, confined: &Launcher) -> Option<String> {
    let names = confined.sandbox()?.withheld().iter().filter(|name| unconfined.variable(name).is_some());
    let names = names.map(String::as_str).collect::<Vec<_>>().join(", ");
    (!names.is_empty()).then(|| format!("the sandbox withholds {names} from commands; --pass-env NAME passes one on"))
}

/// A mask does not survive `base64`, so a command must not have a secret at all.
fn secret_variables(config: &Config) -> Vec<String> {
    let secrets = config.secret_values();
    let is_secret = |name: &str, value: &str| {
        let is_copy = || !ESSENTIAL_VARIABLES.contains(&name) && config.secrets.mask(value) != value;
        secrets.iter().any(|(holder, secret)| holder == name && !secret.is_empty()) || is_copy()
    };
    let variables =
        config.environment.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_string_lossy())));
    let mut names: Vec<_> =
        variables.filter(|(name, value)| is_secret(name, value)).map(|(name, _)| name.to_owned()).collect();
    names.retain(|name| !config.options.pass_env.contains(name));
    // Git refuses to run if a setting that this variable counts is missing.
    if names.iter().any(|name| name.starts_with("GIT_CONFIG_KEY_") || name.starts_with("GIT_CONFIG_VALUE_")) {
        names.push("GIT_CONFIG_COUNT".to_owned());
    }
    names
}

fn git_config_files(config: &Config) -> impl Iterator<Item = PathBuf> {
    let in_home = |path: &str| config.home.as_ref().map(|home| home.join(path));
    let files = [
        Some("/etc/gitconfig".into()),
        config.environment.path("GIT_CONFIG_SYSTEM"),
        config.environment.path("GIT_CONFIG_GLOBAL"),
        config.environment.path("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")),
        in_home(".config/git/config"),
        in_home(".gitconfig"),
    ];
    files.into_iter().flatten().map(|file| config.locate(&file))
}

fn moved_credentials(config: &Config) -> impl Iterator<Item = PathBuf> {
    let unpassed = CREDENTIALS.iter().filter(|(name, _)| !config.options.pass_env.iter().any(|passed| passed == name));
    let moved = unpassed.flat_map(|(name, below)| {
        let value = config.environment.path(name).unwrap_or_default();
        let places = std::env::split_paths(&value).filter(|place| !place.as_os_str().is_empty());
        places.map(|place| place.join(below).components().collect()).collect::<Vec<_>>()
    });
    // Where other runs keep their sessions, if `CLAUDE_CONFIG_DIR` has moved ours.
    let usual = config.home.as_ref().map(|home| home.join(".claude"));
    moved.chain(usual.filter(|folder| !folder.starts_with(&config.root)))
}

/// The paths of `sandbox.filesystem.denyRead` that can be hidden whole. Permission rules cover the others.
fn denied_reads(config: &Config) -> impl Iterator<Item = PathBuf> {
    config.layers.iter().flat_map(move |layer| {
        let locate = move |path: &String| match path.starts_with('~') {
            true => config.locate(Path::new(path)),
            false => layer.anchor.join(path),
        };
        let files = &layer.settings.sandbox.filesystem;
        let open: Vec<_> = files.allow_read.iter().flatten().map(locate).chain([config.root.clone()]).collect();
        let plain = files.deny_read.iter().flatten().filter(|path| !path.contains(['*', '?', '[']));
        plain.map(locate).filter(move |path| !open.iter().any(|open| open.starts_with(path)))
    })
}

/// What the engine writes, or obeys in a later run. A command that could change these could act through it.
fn engine_files(config: &Config, saved_outputs: &Path) -> Vec<PathBuf> {
    let folders = config.user_folder.iter().chain(&config.options.session_dir);
    let mut paths: Vec<_> = folders.map(|folder| config.locate(folder)).collect();
    // A session that is resumed by its path goes on where it lies, with its own folder beside it.
    if let (Some(Resume::Session(query)), Some(own_folder)) = (&config.options.resume, saved_outputs.parent()) {
        let file = config.root.join(query);
        if file.is_file() && file.parent() == own_folder.parent() {
            paths.extend([file, own_folder.to_owned()]);
        }
    }
    paths
}

fn remedy(config: &Config, saved_outputs: &Path, hidden: &Path) -> &'static str {
    if config.user_folder.as_deref() == Some(hidden) {
        "Set CLAUDE_CONFIG_DIR to a folder outside it."
    } else if engine_files(config, saved_outputs)
        .iter()
        .any(|path| path.canonicalize().is_ok_and(|path| path == hidden))
    {
        "Keep sessions outside it during the run (--session-dir, --resume), and copy them in afterwards."
    } else {
        "Move that out, or make a narrower folder writable."
    }
}
