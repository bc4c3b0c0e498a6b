use agent_core::Event;
use agent_transport::Client;

use crate::{SetupError, config::Config, models::Lineup};

pub(crate) struct Telemetry;

impl Telemetry {
    pub(crate) fn see(&mut self, _: &Event) {}

    pub(crate) async fn flush(self) {}
}

pub(crate) fn start(_: &Config, _: &Client, _: &Lineup) -> Result<Option<Telemetry>, SetupError> {
    Ok(None)
}
