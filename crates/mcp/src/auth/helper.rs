//! `headersHelper`: a shell command that prints a server's headers as a JSON object.

use std::{collections::BTreeMap, path::PathBuf};

use agent_process::Command;
use http::{HeaderMap, Uri};

use crate::{
    builder::ServerContext,
    config::{expand, header, is_secret},
    error::Failure,
};

const MAX_OUTPUT_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct HeadersHelper {
    script: String,
    variables: Vec<(String, String)>,
    pub folder: Option<PathBuf>,
}

impl HeadersHelper {
    /// The variables that the script names are left for its shell to expand, so that no value is read as code.
    pub(crate) fn new(script: String, variable: &mut impl FnMut(&str) -> Option<String>) -> Self {
        let mut variables = Vec::new();
        expand(&script, &mut |name| {
            variables.extend(variable(name).map(|value| (name.to_owned(), value)));
            None
        });
        Self { script, variables, folder: None }
    }

    pub(super) async fn run(&self, server: &str, url: &Uri, context: &ServerContext) -> Result<HeaderMap, Failure> {
        let failed = |why: String| Failure::needs_auth(format!("its `headersHelper` {why}"));
        let command = context.prepare(Command::new("/bin/sh").args(["-c", &self.script]), self.folder.as_deref());
        let command = command
            .envs(self.variables.clone())
            .env("CLAUDE_CODE_MCP_SERVER_NAME", server)
            .env("CLAUDE_CODE_MCP_SERVER_URL", url.to_string())
            .timeout(context.start_timeout)
            .output_limit(MAX_OUTPUT_BYTES);
        let output = context.launcher.run(command).await.map_err(|error| failed(format!("did not run: {error}")))?;
        if !output.exit.success() {
            return Err(failed(format!("{} {}", output.exit, output.stderr.text()).trim_end().to_owned()));
        }
        // The parser's message could quote a credential.
        let printed: BTreeMap<String, String> = serde_json::from_str(&output.stdout.text())
            .map_err(|_| failed("did not print a JSON object of strings, 64 KiB at most".to_owned()))?;
        for (name, value) in printed.iter().filter(|(name, _)| is_secret(name)) {
            context.secrets.add(name, value.split_whitespace().next_back().unwrap_or_default());
        }
        let headers = printed.iter().map(|(name, value)| header(name, value));
        headers.collect::<Result<_, _>>().map_err(|error| failed(format!("failed: {error}")))
    }
}
