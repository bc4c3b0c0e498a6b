//! Takes the place of `telemetry` in a build without that feature. The `OTEL_*` variables may be meant for the caller's
//! own exporter, so they are left alone.

use agent_core::Event;
use agent_transport::Client;

use crate::{SetupError, config::Config, models::Lineup};

pub(crate) struct Telemetry {
    pub notices: Vec<String>,
}

impl Telemetry {
    pub(crate) fn see(&mut self, _: &Event) {}

    pub(crate) async fn flush(self) -> Vec<String> {
        self.notices
    }
}

pub(crate) fn start(_: &Config, _: &Client, _: &Lineup) -> Result<Option<Telemetry>, SetupError> {
    Ok(None)
}
