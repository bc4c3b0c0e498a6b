//! Judges and runs a skill's inline commands.

use std::{path::Path, time::Duration};

use agent_core::{Access, Decision, Scope, ToolUse, off_thread, tool::names};
use agent_process::{Capture, Command, Error, Exit, Progress};
use serde_json::json;

use super::{Skills, script::InlineCommand};
use crate::markdown::one_line;

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: usize = 30_000;

impl Skills {
    pub(super) async fn permit(&self, script: &InlineCommand, cwd: &Path) -> Result<(), String> {
        let (policy, command, cwd) = (self.policy.clone(), script.expanded.clone(), cwd.to_path_buf());
        let judge = move || {
            let call = ToolUse::new("inline", names::BASH, json!({"command": command}));
            policy.judge(&call, &Access::Command(command), &cwd)
        };
        let (Decision::Ask(question) | Decision::Deny(question)) = off_thread(judge).await else { return Ok(()) };
        let mut error =
            format!("its inline command `{}` is not allowed. {}", one_line(&script.expanded, 200), question.reason);
        if !question.allow_rules.is_empty() {
            error += &format!(" To allow it, add {} to its allowed-tools.", question.allow_rules.join(", "));
        }
        Err(error)
    }

    /// Runs an inline command. A failure is part of the output, since a skill may be about one, such as a failing test.
    pub(super) async fn run(&self, script: InlineCommand, cwd: &Path, scope: &Scope) -> Result<String, String> {
        let withheld = self.withheld_from(&script, cwd, scope).await;
        let command = withheld
            .into_iter()
            .fold(self.launcher.script(&script.code), Command::env_remove)
            .current_dir(cwd)
            .envs(scope.child_variables())
            .envs(script.variables)
            .timeout(TIMEOUT)
            .cancel_on(scope.cancel.clone());
        let ran = self.capture(command, scope).await;
        let (exit, [stdout, stderr]) = ran.map_err(|cause| format!("an inline command did not run: {cause}"))?;
        if exit == Exit::Cancelled {
            return Err("it was interrupted".to_owned());
        }
        let ending = if exit.success() { String::new() } else { format!("[The command {exit}.]") };
        let parts = [stdout, stderr, ending];
        Ok(parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
    }

    async fn withheld_from(&self, script: &InlineCommand, cwd: &Path, scope: &Scope) -> Vec<String> {
        let Some((mut names, test)) = self.secrets.clone() else { return Vec::new() };
        let exported = self.launcher.exported().into_iter();
        names.extend(exported.filter(|(_, value)| scope.secrets.mask(value) != *value).map(|(name, _)| name));
        let (command, cwd) = (script.expanded.clone(), cwd.to_path_buf());
        off_thread(move || if test(&command, &cwd) { names } else { Vec::new() }).await
    }

    /// How the command ended, and its two outputs.
    async fn capture(&self, command: Command, scope: &Scope) -> Result<(Exit, [String; 2]), Error> {
        let mut running = self.launcher.start(command).await?;
        let mut outputs = [(); 2].map(|()| (Capture::new(MAX_OUTPUT_BYTES), scope.secrets.stream()));
        let exit = loop {
            let ((kept, masker), bytes) = match running.next().await? {
                Progress::Stdout(bytes) => (&mut outputs[0], bytes),
                Progress::Stderr(bytes) => (&mut outputs[1], bytes),
                Progress::Finished(exit) => break exit,
            };
            kept.push(&masker.push(bytes));
        };
        outputs.iter_mut().for_each(|(kept, masker)| kept.push(&masker.finish()));
        Ok((exit, outputs.map(|(kept, _)| kept.text())))
    }
}
