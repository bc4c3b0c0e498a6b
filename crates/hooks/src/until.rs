//! Commands that must pass before a turn may end.

use std::time::{Duration, Instant};

use agent_core::{
    CheckOutcome, EventKind, PartError, Scope, StopCheck, Timestamp, async_trait, text::Limit, turn::CheckRun,
};
use agent_process::{Capture, Error, Exit, Launcher, Progress, Sandbox};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How much of a failed command's output the model gets: its start and its end.
const OUTPUT_BYTES: usize = 16_000;
/// How much of every command's output is kept for reports.
const RECORDED_BYTES: usize = 2_000;

/// A [`StopCheck`] that runs shell commands in order, in the conversation's folder, and fails at the first that fails.
#[derive(Debug)]
#[must_use]
pub struct Until {
    commands: Vec<String>,
    launcher: Launcher,
    timeout: Duration,
}

impl Until {
    /// Runs these commands with this launcher, and so in its sandbox if it has one.
    pub fn new(commands: impl IntoIterator<Item = impl Into<String>>, launcher: Launcher) -> Self {
        let commands = commands.into_iter().map(Into::into).collect();
        Self { commands, launcher, timeout: DEFAULT_TIMEOUT }
    }

    /// Sets the timeout of each command. The default is 30 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    async fn run(&self, script: &str, scope: &Scope) -> Result<(Exit, String), Error> {
        let command = self.launcher.script(format!("exec 2>&1; {script}")).timeout(self.timeout);
        let mut running = self.launcher.start(command.current_dir(&scope.root).envs(scope.child_variables())).await?;
        let (mut output, mut masked) = (Capture::new(OUTPUT_BYTES), scope.secrets.stream());
        loop {
            match running.next().await? {
                Progress::Stdout(bytes) | Progress::Stderr(bytes) => output.push(&masked.push(bytes)),
                Progress::Finished(exit) => {
                    output.push(&masked.finish());
                    return Ok((exit, output.text()));
                }
            }
        }
    }
}

#[async_trait]
impl StopCheck for Until {
    async fn begin(&self, _: &Scope) -> Result<Option<String>, PartError> {
        let commands: String = self.commands.iter().map(|command| format!("\n$ {command}")).collect();
        Ok(Some(format!(
            "The task is done only if these commands pass. They are run for you when you stop, after every process \
             that you left running has been ended, and a failure comes back to you.{commands}"
        )))
    }

    async fn check(&self, scope: &Scope) -> CheckOutcome {
        for script in &self.commands {
            let started = Instant::now();
            let watch = self.launcher.sandbox().map(Sandbox::watch);
            let outcome = self.run(script, scope).await;
            let mut run = CheckRun::default();
            run.command = scope.secrets.mask(script).into_owned();
            run.exit_code = outcome.as_ref().ok().and_then(|(exit, _)| exit.code());
            (run.at, run.duration) = (Timestamp::now(), started.elapsed());
            if let Ok((_, output)) = &outcome {
                run.output = agent_core::text::excerpt(output.trim_end(), Limit::bytes(RECORDED_BYTES), "");
            }
            scope.events.emit(EventKind::Checked(run)).await;
            let failure = match outcome {
                Ok((exit, _)) if exit.success() => continue,
                Ok((exit, output)) => {
                    let notes = watch.iter().flat_map(|watch| watch.notes(false, &output));
                    notes.fold(format!("{exit}.\n{}", output.trim_end()), |text, note| format!("{text}\n[{note}]"))
                }
                Err(error) => format!("did not run: {error}"),
            };
            return CheckOutcome::Block(format!("The command `{script}` must pass, and it {}", failure.trim_end()));
        }
        CheckOutcome::Pass
    }
}
