//! The flags of `agent sandbox`.

use std::{ffi::OsString, path::PathBuf};

use agent_process::SandboxBuilder;
use agent_runtime::{Options, SandboxMode};
use clap::Args;

use super::values;

#[derive(Args)]
pub(crate) struct SandboxArgs {
    /// Whether the command can write in the working directory
    #[arg(long, value_name = "MODE", default_value = "workspace")]
    #[arg(value_parser = values::one_of::<SandboxMode>(["read-only", "workspace"]))]
    sandbox: SandboxMode,
    /// Let the command use the network
    #[arg(long)]
    sandbox_network: bool,
    /// Let the command reach this host, such as *.example.com or localhost:5432. Repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    sandbox_allow: Vec<String>,
    /// A command that prepares the workspace first, with the whole network. Repeatable
    #[arg(long, value_name = "COMMAND")]
    setup: Vec<String>,
    /// Limit --setup to this host and those of --sandbox-allow. Repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    setup_allow: Vec<String>,
    /// A further directory that the command can write. Repeatable
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// Pass these secret variables on
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// Further settings, as a file or as JSON
    #[arg(long, value_name = "FILE|JSON")]
    settings: Option<String>,
    /// Obey the checkout's own settings
    #[arg(long)]
    trust_project: bool,
    /// Do without namespaces, as in a default container
    #[arg(long)]
    no_namespaces: bool,
    /// Use no newer Landlock than this, as on an older kernel; Linux 6.17 has 7
    #[arg(long, value_name = "VERSION", value_parser = clap::value_parser!(u8).range(1..))]
    landlock_abi: Option<u8>,
    /// The program and its arguments. No shell reads them
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl SandboxArgs {
    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        (options.sandbox, options.sandbox_network) = (Some(self.sandbox), self.sandbox_network);
        options.sandbox_allow.clone_from(&self.sandbox_allow);
        options.setup.clone_from(&self.setup);
        options.setup_allow.clone_from(&self.setup_allow);
        options.add_dirs.clone_from(&self.add_dir);
        options.pass_env.clone_from(&self.pass_env);
        options.settings.clone_from(&self.settings);
        options.trust_project = self.trust_project;
        options
    }

    /// Holds the sandbox to the host that the flags describe.
    pub(crate) fn hold_back(&self, sandbox: SandboxBuilder) -> SandboxBuilder {
        self.landlock_abi.into_iter().fold(sandbox.namespaces(!self.no_namespaces), SandboxBuilder::landlock_abi)
    }
}
