//! Takes the place of `mcp` in a build without that feature. It looks for no servers, and refuses options that name any.

use std::{sync::Arc, time::Instant};

use agent_core::{Approver, OutputStore};
use agent_process::Launcher;
use agent_transport::Client;

use crate::{
    SetupError,
    builder::Extensions,
    config::{Config, Ignored},
    toolbox::{Extension, permission_tool},
};

pub(crate) struct Declared {
    pub ignored: Vec<Ignored>,
}

impl Declared {
    pub(crate) fn read(config: &Config, _: &Launcher) -> Result<Self, SetupError> {
        let is_wanted = !config.options.mcp_configs.is_empty() || permission_tool(config).is_some();
        if is_wanted { Err(SetupError::missing_feature("mcp")) } else { Ok(Self { ignored: Vec::new() }) }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) struct Mcp {
    pub notices: Vec<String>,
}

impl Mcp {
    pub(crate) fn start(
        _: &Config,
        _: Declared,
        _: (&Launcher, &Client),
        _: Arc<dyn OutputStore>,
        _: &Extensions,
    ) -> Result<Self, SetupError> {
        Ok(Self { notices: Vec::new() })
    }

    pub(crate) async fn await_required(&self, _: Option<Instant>) -> Result<(), SetupError> {
        Ok(())
    }

    pub(crate) fn extension(&self) -> Option<Arc<dyn Extension>> {
        None
    }

    pub(crate) fn approver(&self, _: &Config) -> Result<Option<Arc<dyn Approver>>, SetupError> {
        Ok(None)
    }
}
