use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::{
    Access, CancellationToken, CommandAnalysis, OutputKind, OutputStore, PartError, StateChange, ToolContext,
    ToolOutput, ToolSpec, ToolUse, async_trait, off_thread,
    tool::{CallEffects, Concurrency, names},
};
use agent_process::{Capture, Command, Error, Exit, Launcher, Progress, Running, Sandbox};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    background::{Background, Followed},
    last_states,
    log::Log,
    output::Collector,
    posix, sandbox_notes, script,
    standby::StandbyShell,
};
use crate::{
    tasks::Tasks,
    typed::{TypedTool, impl_tool},
};

const DESCRIPTION: &str = "command and returns stdout and stderr together. The working folder carries over; variables \
    do not. There is no terminal or input. Long output is cut and saved to a file. Where there are file tools, prefer \
    them.";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a shell may take to start, which on a dead mount is for ever.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_COMMAND_BYTES: usize = 4 << 20;
/// How much of the shell's working folder reports is kept. The tail half has room for the longest path.
const REPORT_BYTES: usize = 16 << 10;

/// Says whether a command, run in this folder, must do without the secret variables. It may block.
type SecretsTest = Arc<dyn Fn(&str, &Path) -> bool + Send + Sync>;

/// Runs shell commands, each in a new bash that starts in the folder where the last one ended.
///
/// A command's two outputs are joined in the order written, so `stderr` in the result's details is empty.
/// Up to 200,000 bytes are returned whole. Of more, the head and tail are returned and 64 MiB at most are saved.
#[derive(derive_more::Debug)]
#[debug("Bash")]
pub struct Bash {
    spec: OnceLock<ToolSpec>,
    launcher: Launcher,
    standby: StandbyShell,
    store: Arc<dyn OutputStore>,
    tasks: Tasks,
    analysis: Option<Arc<dyn CommandAnalysis>>,
    default_timeout: Duration,
    max_timeout: Duration,
    is_posix: bool,
    secrets: Option<(Vec<String>, SecretsTest)>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Input {
    command: String,
    timeout: Option<f64>,
    /// A few words for the log
    description: Option<String>,
    /// For servers: returns a task id at once
    run_in_background: Option<bool>,
}

impl Input {
    fn timeout(&self) -> Option<Duration> {
        let milliseconds = self.timeout.filter(|milliseconds| *milliseconds > 0.0)?;
        Some(Duration::from_millis(milliseconds.ceil() as u64))
    }

    fn in_background(&self) -> bool {
        self.run_in_background == Some(true)
    }
}

impl Bash {
    /// Long output and that of background commands goes to `store`. Background commands belong to `tasks`.
    pub fn new(launcher: Launcher, store: Arc<dyn OutputStore>, tasks: Tasks) -> Self {
        Self {
            spec: OnceLock::new(),
            launcher,
            standby: StandbyShell::default(),
            store,
            tasks,
            analysis: None,
            default_timeout: DEFAULT_TIMEOUT,
            max_timeout: MAX_TIMEOUT,
            is_posix: false,
            secrets: None,
        }
    }

    /// Lets the commands that `analysis` finds read-only run beside other calls. Without it, every command runs alone.
    #[must_use]
    pub fn analysis(self, analysis: Arc<dyn CommandAnalysis>) -> Self {
        Self { analysis: Some(analysis), ..self }
    }

    /// Runs commands with `sh`, for a host without bash. The permission policy must be told so too.
    #[must_use]
    pub fn posix_shell(self, is_posix: bool) -> Self {
        Self { spec: OnceLock::new(), is_posix, ..self }
    }

    /// Keeps these variables, and any exported secret, from each command for which `test` holds, given its text and its folder.
    #[must_use]
    pub fn withhold(self, mut names: Vec<String>, test: impl Fn(&str, &Path) -> bool + Send + Sync + 'static) -> Self {
        names.retain(|name| self.launcher.variable(name).is_some());
        Self { secrets: Some((names, Arc::new(test))), ..self }
    }

    /// Sets when a call that names no timeout moves to the background; after 2 minutes by default. The longest timeout
    /// is raised to it if need be.
    #[must_use]
    pub fn default_timeout(self, timeout: Duration) -> Self {
        Self { spec: OnceLock::new(), default_timeout: timeout, max_timeout: self.max_timeout.max(timeout), ..self }
    }

    /// Sets the longest timeout that a call may name; 10 minutes by default. The default is lowered to it if need be.
    #[must_use]
    pub fn max_timeout(self, timeout: Duration) -> Self {
        Self { spec: OnceLock::new(), default_timeout: self.default_timeout.min(timeout), max_timeout: timeout, ..self }
    }

    /// Starts a command that `cancel` or the call's own timeout ends. Also returns whether it is read-only.
    async fn start(
        &self,
        input: &Input,
        context: &ToolContext,
        cancel: &CancellationToken,
    ) -> Result<(Running, bool), Error> {
        let (analysis, standby, own) = (self.analysis.clone(), self.standby.clone(), input.clone());
        let (cwd, session) = (context.cwd().to_path_buf(), context.scope.session_id);
        let secrets = self.secrets.clone().and_then(|(mut names, test)| {
            let exported = self.launcher.exported().into_iter();
            names.extend(
                exported.filter(|(_, value)| context.scope.secrets.mask(value) != *value).map(|(name, _)| name),
            );
            (!names.is_empty()).then_some((names, test))
        });
        let (read_only, withheld, waiting) = off_thread(move || {
            let withheld = secrets.filter(|(_, test)| test(&own.command, &cwd)).map(|(names, _)| names);
            // The standby shell already has every variable.
            let waiting = withheld.is_none().then(|| standby.take(&cwd, session)).flatten();
            (is_read_only(analysis.as_deref(), &own, &cwd), withheld, waiting)
        })
        .await;
        let build = if self.is_posix { posix::command } else { script::command };
        let command = build(&input.command, read_only, context.cwd(), &context.scope)
            .timeout(self.own_timeout(input).unwrap_or(Duration::MAX))
            .cancel_on(cancel.clone());
        let command = withheld.into_iter().flatten().fold(command, Command::env_remove);
        if let Some(running) = waiting.and_then(|shell| shell.start(&command)) {
            return Ok((running, read_only));
        }
        let started = tokio::time::timeout(START_TIMEOUT, self.launcher.start(command)).await;
        let late =
            |elapsed: tokio::time::error::Elapsed| Error::Start { program: self.shell().into(), cause: elapsed.into() };
        Ok((started.map_err(late)??, read_only))
    }

    fn shell(&self) -> &'static str {
        if self.is_posix { "sh" } else { "bash" }
    }

    fn own_timeout(&self, input: &Input) -> Option<Duration> {
        input.timeout().map(|timeout| if input.in_background() { timeout } else { timeout.min(self.max_timeout) })
    }

    fn background<'a>(&'a self, input: &'a Input) -> Background<'a> {
        let description = input.description.as_deref().unwrap_or(&input.command);
        Background { tasks: &self.tasks, launcher: &self.launcher, store: self.store.as_ref(), description }
    }

    async fn run_in_foreground(
        &self,
        input: &Input,
        call: &ToolUse,
        context: &ToolContext,
    ) -> Result<ToolOutput, Error> {
        // Not the turn's token, since the command may move to the background and outlast the turn.
        let cancel = CancellationToken::new();
        let watch = self.launcher.sandbox().map(Sandbox::watch);
        let (mut running, read_only) = self.start(input, context, &cancel).await?;
        let mut collector = Collector::new(self.store.as_ref(), &context.scope.secrets);
        let mut reports = Capture::new(REPORT_BYTES);
        let mut default_timeout = std::pin::pin!(tokio::time::sleep(self.default_timeout));
        let mut is_overdue = false;
        let exit = loop {
            let progress = tokio::select! {
                biased;
                () = context.scope.cancel.cancelled(), if !cancel.is_cancelled() => None,
                () = &mut default_timeout, if input.timeout().is_none() && !cancel.is_cancelled() => {
                    is_overdue = true;
                    None
                }
                progress = running.next() => Some(progress?),
            };
            match progress {
                Some(Progress::Stdout(bytes)) => collector.push(bytes).await,
                Some(Progress::Stderr(bytes)) => reports.push(bytes),
                Some(Progress::Finished(Exit::Cancelled)) if is_overdue => break Exit::TimedOut,
                Some(Progress::Finished(exit)) => break exit,
                None if is_overdue && collector.save().await => {
                    let Ok(slot) = self.background(input).reserve(call, &context.scope, cancel.clone()) else {
                        cancel.cancel();
                        continue;
                    };
                    let (shown, masker, log) = collector.into_saved().expect("the output is being saved");
                    let opening =
                        format!("Still running after {} ms, so it goes on as", self.default_timeout.as_millis());
                    let command = Followed { running, masker, log };
                    let mut output = self.background(input).start(slot, command, &opening, &last_states(&shown)).await;
                    output.kind = OutputKind::Command;
                    return Ok(output);
                }
                None => cancel.cancel(),
            }
        };
        let collected = collector.finish().await;

        let mut notes = Vec::from_iter(collected.note);
        notes.extend(watch.iter().flat_map(|watch| watch.notes(exit.success(), &collected.text)));
        notes.extend(sandbox_notes::withheld_note(self.launcher.sandbox(), [&input.command, &collected.text]));
        let mut folder = context.cwd().to_path_buf();
        let interrupted = matches!(exit, Exit::TimedOut | Exit::Cancelled);
        if let Some(reported) = script::reported_folder(&reports.bytes()).filter(|_| !read_only && !interrupted) {
            folder = script::nearest_folder(reported.clone()).await;
            if folder != reported {
                notes.push(format!("The working folder was deleted. The shell is now in {}", folder.display()));
            }
        }
        if !read_only && !interrupted {
            notes.extend(self.background(input).adopt_leftovers(running).await);
        }
        if !self.is_posix {
            self.standby.prepare(&self.launcher, &folder, &context.scope);
        }

        let headline = self.headline(exit, self.own_timeout(input).unwrap_or(self.default_timeout));
        let mut output = ToolOutput::text(result_text(headline, &last_states(&collected.text), notes));
        output.is_error = !exit.success();
        output.kind = OutputKind::Command;
        output.saved_at = collected.saved_at;
        output.details = json!({ "stdout": collected.text, "stderr": "", "interrupted": interrupted });
        output.changes.extend((folder != context.cwd()).then_some(StateChange::Cwd(folder)));
        Ok(output)
    }

    fn headline(&self, exit: Exit, timeout: Duration) -> Option<String> {
        Some(match exit {
            Exit::Code(0) => return None,
            Exit::Code(code) => format!("Exit code {code}"),
            Exit::TimedOut => format!(
                "The command timed out after {} ms and was ended. If it needs longer, {}use run_in_background.",
                timeout.as_millis(),
                if timeout < self.max_timeout { "raise timeout or " } else { "" },
            ),
            exit => format!("The command {exit}."),
        })
    }

    async fn run_in_background(
        &self,
        input: Input,
        call: &ToolUse,
        context: &ToolContext,
    ) -> Result<ToolOutput, PartError> {
        // Not the turn's token: a server started in one turn is there for the next.
        let (background, cancel) = (self.background(&input), CancellationToken::new());
        let slot = background.reserve(call, &context.scope, cancel.clone())?;
        let log = Log::create(self.store.as_ref(), slot.id()).await;
        let log = log.map_err(|error| format!("The command did not run: no file for its output: {error}."))?;
        let running = match self.start(&input, context, &cancel).await {
            Ok((running, _)) => running,
            Err(error) => return Ok(not_run(error).await),
        };
        let command = Followed { running, masker: context.scope.secrets.stream(), log };
        Ok(background.start(slot, command, "Started", "").await)
    }
}

impl_tool!(Bash);

#[async_trait]
impl TypedTool for Bash {
    type Input = Input;

    // Models that were trained with Claude Code send this. It has no effect: the sandbox holds.
    const UNLISTED_ARGUMENTS: &[&str] = &["dangerouslyDisableSandbox"];

    fn describe(&self, mut schema: Value) -> ToolSpec {
        let (default, max) = (self.default_timeout.as_millis(), self.max_timeout.as_millis());
        schema["properties"]["timeout"]["description"] =
            format!("Ends it after so many ms, max {max}. If unset, it moves to the background after {default}").into();
        let sandbox = self.launcher.sandbox().map_or("", |_| " It runs in a sandbox: use $TMPDIR, not /tmp.");
        let shell = if self.is_posix { "POSIX sh" } else { "bash" };
        ToolSpec::new(names::BASH, format!("Runs a {shell} {DESCRIPTION}{sandbox}"), schema)
    }

    fn validate(&self, input: &Input, _: &ToolContext) -> Result<(), PartError> {
        if input.command.trim().is_empty() {
            Err("The command is empty.".into())
        } else if input.command.contains('\0') {
            Err(r"The command holds a NUL byte, which bash cannot take. Produce it with printf '\0'.".into())
        } else if input.command.len() > MAX_COMMAND_BYTES {
            Err(format!("The command is over {MAX_COMMAND_BYTES} bytes long. Put its data in files.").into())
        } else if input.timeout.is_some_and(|milliseconds| milliseconds < 0.0) {
            Err("The timeout is negative. Give milliseconds, or leave it out.".into())
        } else {
            Ok(())
        }
    }

    fn effects(&self, input: Input, context: &ToolContext) -> Result<CallEffects, PartError> {
        let read_only = is_read_only(self.analysis.as_deref(), &input, context.cwd());
        if let Some(mask) = context.scope.secrets.find_mask(&input.command).filter(|_| !read_only) {
            Err(format!(
                "{mask} stands for a secret that you are not shown, and this command could write the mask in the \
                 secret's place. Nothing was run. Use the variable, or change only the text around the secret."
            ))?;
        }
        let concurrency = if read_only { Concurrency::ReadOnly } else { Concurrency::Exclusive };
        Ok(CallEffects::new(Access::Command(input.command), concurrency))
    }

    async fn call(&self, input: Input, call: &ToolUse, context: &ToolContext) -> Result<ToolOutput, PartError> {
        if context.scope.cancel.is_cancelled() {
            return Err("Cancelled before the command ran.".into());
        }
        if input.in_background() {
            return self.run_in_background(input, call, context).await;
        }
        match self.run_in_foreground(&input, call, context).await {
            Ok(output) => Ok(output),
            Err(error) => Ok(not_run(error).await),
        }
    }
}

/// Whether a command changes nothing. If its folder is gone, the call moves the shell and so is not read-only. Blocks.
fn is_read_only(analysis: Option<&dyn CommandAnalysis>, input: &Input, cwd: &Path) -> bool {
    !input.in_background() && analysis.is_some_and(|analysis| analysis.is_read_only(&input.command)) && cwd.is_dir()
}

fn result_text(headline: Option<String>, output: &str, notes: Vec<String>) -> String {
    let output = Some(output.trim_end()).filter(|output| !output.is_empty());
    let output = output.or(headline.is_none().then_some("(no output)")).map(str::to_owned);
    let notes = notes.into_iter().map(|note| format!("[{note}]"));
    headline.into_iter().chain(output).chain(notes).collect::<Vec<_>>().join("\n")
}

async fn not_run(error: Error) -> ToolOutput {
    let Error::NoFolder(missing) = error else {
        return ToolOutput::error(format!("The shell could not be run: {error}."));
    };
    // Run in another folder, the command would not be the one that was meant and allowed.
    let folder = script::nearest_folder(missing.clone()).await;
    let mut output = ToolOutput::error(format!(
        "The command did not run, because its working folder {} no longer exists. The shell is now in {}. \
         Call again if the command is right there.",
        missing.display(),
        folder.display()
    ));
    output.changes.push(StateChange::Cwd(folder));
    output
}
