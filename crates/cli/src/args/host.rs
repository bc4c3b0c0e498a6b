//! The flags by which a host, such as an Agent SDK, drives the run.

use std::time::Duration;

use agent_core::text::parse_duration;
use agent_runtime::{Options, SetupError};
use clap::{Args, ValueEnum};

#[derive(Args)]
#[command(next_help_heading = "Hosts and SDKs")]
pub(crate) struct HostArgs {
    /// With stream-json, stdin brings prompts and control requests as JSON lines
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub input_format: InputFormat,
    /// Print each prompt once it has entered history
    #[arg(long)]
    pub replay_user_messages: bool,
    /// Start nothing before the host's initialize request
    #[arg(long)]
    pub await_initialize: bool,
    /// Take the settings from the initialize request; implies --await-initialize
    #[arg(long, value_name = "FIELD", value_parser = ["settings"])]
    pub initialize_fields: Option<String>,
    /// Print each line that is written to the session's file
    #[arg(long)]
    pub session_mirror: bool,
    /// With none, deny a tool call rather than ask --permission-prompt-tool
    #[arg(long, value_name = "WHO", default_value = "host")]
    pub permission_prompts: PermissionPrompts,
    /// How long the host may read nothing, or leave a request unanswered [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub host_timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum InputFormat {
    Text,
    StreamJson,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum PermissionPrompts {
    Host,
    None,
}

impl HostArgs {
    pub(crate) fn refuse_without_host(&self, options: &Options) -> Result<(), SetupError> {
        let given = [
            ("--await-initialize", self.await_initialize),
            ("--initialize-fields", self.initialize_fields.is_some()),
            ("--session-mirror", self.session_mirror),
            ("--permission-prompt-tool stdio", options.permission_prompt_tool.as_deref() == Some("stdio")),
        ];
        match given.into_iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => Err(SetupError::new(flag, "it needs --input-format stream-json")),
            None => Ok(()),
        }
    }
}
