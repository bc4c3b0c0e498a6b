//! The arguments of a `Bash` call.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::input;

const MAX_COMMAND_BYTES: usize = 4 << 20;

#[derive(Clone, Deserialize)]
pub(super) struct Input {
    pub command: String,
    pub timeout: Option<f64>,
    pub description: Option<String>,
    pub run_in_background: Option<bool>,
}

impl Input {
    pub(super) fn read(value: &Value) -> Result<Self, String> {
        let input: Self = input::parse(value)?;
        if input.command.trim().is_empty() {
            return Err("The command is empty.".to_owned());
        }
        if input.command.contains('\0') {
            return Err(r"The command holds a NUL byte, which bash cannot take. Produce it with printf '\0'.".into());
        }
        if input.command.len() > MAX_COMMAND_BYTES {
            return Err(format!("The command is over {MAX_COMMAND_BYTES} bytes long. Put its data in files."));
        }
        if input.timeout.is_some_and(|milliseconds| milliseconds < 0.0) {
            return Err("The timeout is negative. Give milliseconds, or leave it out.".to_owned());
        }
        Ok(input)
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        let milliseconds = self.timeout.filter(|milliseconds| *milliseconds > 0.0)?;
        Some(Duration::from_millis(milliseconds.ceil() as u64))
    }

    pub(super) fn in_background(&self) -> bool {
        self.run_in_background == Some(true)
    }
}
