use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::{
    Access, CancellationToken, CommandAnalysis, OutputKind, OutputStore, PartError, StateChange, ToolContext,
    ToolOutput, ToolSpec, ToolUse, async_trait,
    event::BackgroundTask,
    off_thread,
    tool::{CallEffects, Concurrency, names},
};
use agent_process::{Capture, Error, Exit, Launcher, Progress, Standby};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{background, log::Log, output::Collector, sandbox_notes, script, standby::StandbyShell};
use crate::{
    tasks::{Tasks, new_id},
    typed::{TypedTool, impl_tool},
};

const DESCRIPTION: &str = "Runs a bash command and returns stdout and stderr together. The working folder carries over \
    between calls; variables do not. There is no terminal or input, so use non-interactive flags. Long output is cut \
    and saved to a file. Prefer Read, Edit, Write, Glob and Grep for files.";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_COMMAND_BYTES: usize = 4 << 20;
/// How much of the shell's working folder reports is kept. The tail half has room for the longest path.
const REPORT_BYTES: usize = 16 << 10;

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
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Input {
    command: String,
    timeout: Option<f64>,
    /// A few words for the log
    description: Option<String>,
    /// For servers and long jobs: returns a task id and an output file at once. Killed when the run ends, never awaited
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
        }
    }

    /// Lets the commands that `analysis` finds read-only run beside other calls. Without it, every command runs alone.
    #[must_use]
    pub fn analysis(self, analysis: Arc<dyn CommandAnalysis>) -> Self {
        Self { analysis: Some(analysis), ..self }
    }

    /// Sets the timeout of a call that names none; 2 minutes by default. The longest is raised to it if need be.
    #[must_use]
    pub fn default_timeout(self, timeout: Duration) -> Self {
        Self { spec: OnceLock::new(), default_timeout: timeout, max_timeout: self.max_timeout.max(timeout), ..self }
    }

    /// Sets the longest timeout that a call may name; 10 minutes by default. The default is lowered to it if need be.
    #[must_use]
    pub fn max_timeout(self, timeout: Duration) -> Self {
        Self { spec: OnceLock::new(), default_timeout: self.default_timeout.min(timeout), max_timeout: timeout, ..self }
    }

    /// Returns whether the call is read-only, and the standby shell if a usable one is waiting.
    async fn prepare(&self, input: &Input, context: &ToolContext) -> (bool, Option<Standby>) {
        let (analysis, standby, input) = (self.analysis.clone(), self.standby.clone(), input.clone());
        let (cwd, session) = (context.cwd().to_path_buf(), context.scope.session_id);
        off_thread(move || (is_read_only(analysis.as_deref(), &input, &cwd), standby.take(&cwd, session))).await
    }

    async fn run_in_foreground(&self, input: &Input, context: &ToolContext) -> Result<ToolOutput, Error> {
        let timeout = input.timeout().unwrap_or(self.default_timeout).min(self.max_timeout);
        let (read_only, waiting) = self.prepare(input, context).await;
        let command = script::command(&input.command, read_only, context.cwd(), &context.scope)
            .timeout(timeout)
            .cancel_on(context.scope.cancel.clone());

        let mut running = match waiting.and_then(|shell| shell.start(&command)) {
            Some(running) => running,
            None => self.launcher.start(command).await?,
        };
        let mut collector = Collector::new(self.store.as_ref(), &context.scope.secrets);
        let mut reports = Capture::new(REPORT_BYTES);
        let exit = loop {
            match running.next().await? {
                Progress::Stdout(bytes) => collector.push(bytes).await,
                Progress::Stderr(bytes) => reports.push(bytes),
                Progress::Finished(exit) => break exit,
            }
        };
        let collected = collector.finish().await;

        let mut notes = Vec::from_iter(collected.note);
        notes.extend(self.launcher.sandbox().and_then(|sandbox| sandbox_notes::note(sandbox, &collected.text)));
        notes.extend(sandbox_notes::withheld_note(self.launcher.sandbox(), [&input.command, &collected.text]));
        let mut folder = context.cwd().to_path_buf();
        let interrupted = matches!(exit, Exit::TimedOut | Exit::Cancelled);
        if let Some(reported) = script::reported_folder(&reports.bytes()).filter(|_| !read_only && !interrupted) {
            folder = script::nearest_folder(reported.clone()).await;
            if folder != reported {
                notes.push(format!("The working folder was deleted. The shell is now in {}", folder.display()));
            }
        }
        self.standby.prepare(&self.launcher, &folder, &context.scope);

        let mut output = ToolOutput::text(result_text(self.headline(exit, timeout), &collected.text, notes));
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
        let id = new_id('b');
        let description = input.description.as_deref().unwrap_or(&input.command).to_owned();
        let task = BackgroundTask::new(id.clone(), call.id.clone(), description, None);
        // Not the turn's token: a server started in one turn is there for the next.
        let cancel = CancellationToken::new();
        let slot = self.tasks.reserve(task, &context.scope, cancel.clone())?;
        let log = Log::create(self.store.as_ref(), &id).await;
        let log = log.map_err(|error| format!("The command did not run: no file for its output: {error}."))?;
        let command = script::command(&input.command, false, context.cwd(), &context.scope)
            .timeout(input.timeout().unwrap_or(Duration::MAX))
            .cancel_on(cancel);
        let running = match self.launcher.start(command).await {
            Ok(running) => running,
            Err(error) => return Ok(not_run(error).await),
        };

        let mut output = ToolOutput::text(format!(
            "Started background task {id}. You will be told if it ends while you work. Read its output in {}",
            log.path.display()
        ));
        output.details = json!({ "stdout": "", "stderr": "", "interrupted": false, "backgroundTaskId": id });
        let work = background::follow(running, context.scope.secrets.stream(), log);
        output.changes.push(slot.run_in_background(Box::pin(work)).await);
        Ok(output)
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
        schema["properties"]["timeout"]["description"] = format!("In ms. Default {default}, max {max}").into();
        let sandbox = self.launcher.sandbox().map_or("", |_| " It runs in a sandbox: use $TMPDIR, not /tmp.");
        ToolSpec::new(names::BASH, format!("{DESCRIPTION}{sandbox}"), schema)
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
        match self.run_in_foreground(&input, context).await {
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
