//! How the model's commands run.

use agent_context::Skills;
use agent_permissions::{Policy, PolicyBuilder};
use agent_process::Launcher;
use agent_tools::Bash;

use crate::{SetupError, error::reject_if, secrets::secrets_in, sources::Sources};

/// What the Bash tool and the permission policy must agree on.
#[derive(Clone)]
pub(crate) struct ShellConfig {
    /// Whether the host has only `sh`.
    is_posix: bool,
    secret_variables: Vec<String>,
    keeps_processes: bool,
}

impl ShellConfig {
    pub(crate) fn resolve(sources: &Sources, launcher: &Launcher, is_sandboxed: bool) -> Result<Self, SetupError> {
        let Sources { options, environment, .. } = sources;
        let conflicts = [
            (is_sandboxed, "a sandbox ends with the run, and its processes with it"),
            (options.patch.is_some(), "--patch needs every process ended before it takes the change"),
            (!options.protect.is_empty(), "--protect needs every process ended before it checks the files"),
        ];
        for (is_set, problem) in conflicts {
            reject_if(options.keep_processes && is_set, "--keep-processes", problem)?;
        }
        let secret =
            environment.texts().filter(|(name, value)| !secrets_in(name, value).is_empty() && !value.is_empty());
        Ok(Self {
            is_posix: !launcher.has_program("bash"),
            secret_variables: secret
                .map(|(name, _)| name.to_owned())
                .filter(|name| launcher.variable(name).is_some())
                .collect(),
            keeps_processes: options.keep_processes,
        })
    }

    pub(crate) fn add_to_policy(&self, policy: PolicyBuilder) -> PolicyBuilder {
        policy.posix_shell(self.is_posix).secret_variables(&self.secret_variables)
    }

    /// The launcher for the Bash tool alone. Hooks and MCP servers always end with the run.
    pub(super) fn launcher(&self, launcher: &Launcher) -> Launcher {
        if self.keeps_processes { launcher.keeping_processes() } else { launcher.clone() }
    }

    pub(crate) fn add_to_skills(&self, skills: Skills, policy: Policy) -> Skills {
        skills.withhold(self.secret_variables.clone(), move |command, cwd| policy.runs_without_rule(command, cwd))
    }

    pub(super) fn add_to_bash(&self, bash: Bash, policy: Policy) -> Bash {
        bash.posix_shell(self.is_posix)
            .withhold(self.secret_variables.clone(), move |command, cwd| policy.runs_without_rule(command, cwd))
    }
}
