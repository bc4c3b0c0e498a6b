//! The setting `apiKeyHelper`: a command that prints the key.

use std::{path::PathBuf, time::Duration};

use agent_api_client::{Credential, CredentialSource};
use agent_core::{ModelError, ModelErrorKind, Secrets, async_trait};
use agent_process::{Command, Launcher};

use crate::{SetupError, sources::Sources};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_KEY_BYTES: usize = 64 * 1024;
const DEFAULT_LIFETIME: Duration = Duration::from_secs(300);

pub(super) struct KeyHelper {
    script: String,
    folder: PathBuf,
    lifetime: Duration,
    launcher: Launcher,
    secrets: Secrets,
}

impl KeyHelper {
    pub(super) fn resolve(sources: &Sources, launcher: &Launcher) -> Result<Option<Self>, SetupError> {
        let found = sources.layers.iter().find_map(|layer| Some((layer.settings.api_key_helper.clone()?, layer)));
        let Some((script, layer)) = found else { return Ok(None) };
        let lifetime = sources.environment.milliseconds("CLAUDE_CODE_API_KEY_HELPER_TTL_MS")?;
        Ok(Some(Self {
            script,
            folder: layer.folder.clone(),
            lifetime: lifetime.unwrap_or(DEFAULT_LIFETIME),
            launcher: launcher.clone(),
            secrets: sources.secrets.clone(),
        }))
    }
}

#[async_trait]
impl CredentialSource for KeyHelper {
    async fn fetch(&self) -> Result<Credential, ModelError> {
        let failed = |why: String| ModelError::new(ModelErrorKind::Authentication, format!("apiKeyHelper {why}"));
        let command = Command::new("/bin/sh").args(["-c", &self.script]).current_dir(&self.folder);
        let ran = self.launcher.run(command.timeout(TIMEOUT).output_limit(MAX_KEY_BYTES)).await;
        let output = ran.map_err(|error| failed(format!("did not run: {error}")))?;
        let printed = output.stdout.text();
        let key = printed.trim();
        if !output.exit.success() {
            return Err(failed(format!("failed ({}): {:.500}", output.exit, output.stderr.text().trim())));
        }
        if key.is_empty() || key.contains(char::is_whitespace) {
            return Err(failed("must print the key and nothing else".to_owned()));
        }
        self.secrets.add("apiKeyHelper", key);
        Ok(Credential::api_key_and_bearer(key).valid_for(self.lifetime))
    }
}
