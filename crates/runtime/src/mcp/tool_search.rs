//! `ENABLE_TOOL_SEARCH`: when the servers' tools are loaded on demand.

use crate::{Environment, SetupError, models::ModelConfig};

const VARIABLE: &str = "ENABLE_TOOL_SEARCH";
/// Below this, the round that a search takes costs more than the definitions do.
const DEFAULT_THRESHOLD: u64 = 2_500;

/// The size in tokens above which tools are deferred; `None` if they never are.
pub(super) fn threshold(environment: &Environment, models: &ModelConfig) -> Result<Option<u64>, SetupError> {
    let value = environment.get(VARIABLE).unwrap_or("auto").to_ascii_lowercase();
    let percent = value.strip_prefix("auto:").and_then(|percent| percent.parse::<u64>().ok());
    match (value.as_str(), percent) {
        ("auto", _) => Ok(Some(DEFAULT_THRESHOLD)),
        ("0" | "false" | "no" | "off", _) => Ok(None),
        _ if environment.is_on(VARIABLE) => Ok(Some(0)),
        (_, Some(percent @ 0..=100)) => {
            Ok(Some(models.catalog.facts(&models.selection.model).context_window / 100 * percent))
        }
        _ => {
            Err(SetupError::new(format!("{VARIABLE}={value}"), "use true, false, auto, or auto:N for N% of the window"))
        }
    }
}
