//! Where a run's commands execute: the sandbox, its proxy, and the `--setup` that prepares both.

use std::{path::PathBuf, sync::Arc, time::Instant};

use agent_core::off_thread;
use agent_process::{Launcher, Sandbox, SandboxBuilder};
use agent_transport::Client;

use super::{SandboxConfig, SetupConfig, proxy::Proxy};
use crate::{
    Provider, SetupError, error::ResultExt, limits::Limits, network::NetworkConfig, secrets, sources::Sources,
};

/// Runs commands as an agent with the same options would, with no model, key or session.
/// [`Builder::commands`](crate::Builder::commands) makes one.
#[derive(derive_more::Debug)]
#[debug("Commands {{ .. }}")]
pub struct Commands {
    launcher: Launcher,
    /// What is still to be run, with its sandbox.
    setup: Option<(SetupConfig, Option<Sandbox>)>,
    client: Client,
    deadline: Option<Instant>,
    notices: Vec<String>,
    _proxy: Proxy,
}

impl Commands {
    /// `outputs` is the folder of the session's saved tool outputs.
    pub(crate) async fn start(
        launcher: &Launcher,
        sandbox: Option<SandboxConfig>,
        setup: Option<SetupConfig>,
        outputs: Option<PathBuf>,
        client: &Client,
        limits: Limits,
    ) -> Result<Self, SetupError> {
        let (mut launcher, mut for_setup, mut notices) = (launcher.clone(), None, Vec::new());
        if let Some(mut config) = sandbox {
            let has_setup = setup.is_some();
            notices.append(&mut config.hosts.notices);
            (launcher, for_setup, notices) = off_thread(move || {
                let (sandbox, for_setup) = config.build(outputs.as_deref(), has_setup)?;
                notices.extend(withheld_notice(&launcher, &sandbox));
                Ok::<_, SetupError>((launcher.sandboxed(sandbox), for_setup, notices))
            })
            .await?;
        }
        Ok(Self {
            _proxy: Proxy::serve(launcher.sandbox(), client).context("the sandbox's proxy")?,
            setup: setup.map(|setup| (setup, for_setup)),
            client: client.clone(),
            deadline: limits.deadline,
            launcher,
            notices,
        })
    }

    pub(crate) async fn without_agent(
        sources: Arc<Sources>,
        adjust: impl FnOnce(SandboxBuilder) -> SandboxBuilder,
    ) -> Result<Self, SetupError> {
        let (limits, client) =
            (Limits::resolve(&sources, Instant::now()), NetworkConfig::resolve(&sources).build().await?);
        let providers: Vec<_> = Provider::all().collect();
        let launcher =
            secrets::launcher_without_credentials(&sources.environment, &providers, &sources.options.pass_env);
        let setup = SetupConfig::resolve(&sources, &providers)?;
        let ignored: Vec<_> =
            sources.ignored.iter().filter(|ignored| ignored.is_notice).map(ToString::to_string).collect();
        let sandbox = off_thread(move || SandboxConfig::resolve(&sources)).await?;
        let sandbox = sandbox.map(|config| SandboxConfig { builder: adjust(config.builder), ..config });
        let mut commands = Self::start(&launcher, sandbox, setup, None, &client, limits).await?;
        commands.notices.splice(0..0, ignored);
        Ok(commands)
    }

    /// Runs the `setup` commands of the options, and ends what they leave running. A second call does nothing.
    pub async fn set_up(&mut self) -> Result<(), SetupError> {
        if let Some((setup, sandbox)) = self.setup.take() {
            self.notices.extend(setup.run(sandbox, &self.client, self.deadline).await?);
        }
        Ok(())
    }

    /// Starts commands, inside the sandbox if there is one. They reach the allowed hosts while `self` lives.
    pub fn launcher(&self) -> &Launcher {
        &self.launcher
    }

    /// What the user should know so far. Each notice is returned once.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Ends every process and restores git's hooks and settings. Returns the remaining notices.
    pub async fn close(self) -> Vec<String> {
        self.launcher.shutdown().await;
        [self.notices, self.launcher.shutdown_notices()].concat()
    }
}

/// The agent's own credentials reach no child process in any run, so the notice leaves them out.
fn withheld_notice(launcher: &Launcher, sandbox: &Sandbox) -> Option<String> {
    let withheld = sandbox.withheld().iter().filter(|name| launcher.variable(name).is_some());
    let names = withheld.map(String::as_str).collect::<Vec<_>>().join(", ");
    (!names.is_empty()).then(|| format!("the sandbox withholds {names} from commands; --pass-env NAME passes one on"))
}

/// Names in each turn's result the hosts that the sandbox refused since the last.
pub(crate) struct RefusedHosts {
    sandbox: Option<Sandbox>,
    reported: u64,
}

impl RefusedHosts {
    pub(crate) fn of(commands: &Commands) -> Self {
        Self { sandbox: commands.launcher.sandbox().cloned(), reported: 0 }
    }

    pub(crate) fn take(&mut self) -> Vec<String> {
        let mut refusals = self.sandbox.as_ref().map(Sandbox::refusals).unwrap_or_default();
        refusals.retain(|refusal| refusal.number > self.reported);
        self.reported = refusals.last().map_or(self.reported, |last| last.number);
        refusals.iter().map(|refusal| refusal.host.to_string()).collect()
    }
}
