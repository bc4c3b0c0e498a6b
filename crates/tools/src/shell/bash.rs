use std::{fmt, path::Path, sync::Arc, time::Duration};

use agent_core::{
    Access, CancellationToken, CommandAnalysis, OutputKind, OutputStore, PartError, StateChange, Tool, ToolContext,
    ToolOutput, ToolSpec, ToolUse,
    event::BackgroundTask,
    off_thread,
    tool::{CallEffects, Concurrency},
};
use agent_process::{Capture, Error, Exit, Launcher, Progress, Standby};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{background, blocked, input::Input, log::Log, next_shell::NextShell, output::Collector, script};
use crate::tasks::{Tasks, new_id};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(600);
/// Its second half holds the longest path.
const REPORT_BYTES: usize = 16 << 10;

/// Runs shell commands, each in a new bash that starts in the folder where the last one ended.
///
/// A command's two outputs are joined in the order written, so `stderr` in the result's details is empty.
/// Up to 200,000 bytes are returned whole. Of more, the head and tail are returned and 64 MiB at most are saved.
pub struct Bash {
    spec: ToolSpec,
    launcher: Launcher,
    next_shell: NextShell,
    store: Arc<dyn OutputStore>,
    tasks: Tasks,
    analysis: Option<Arc<dyn CommandAnalysis>>,
    default_timeout: Duration,
    max_timeout: Duration,
}

impl Bash {
    /// Long output and that of background commands goes to `store`. Background commands belong to `tasks`.
    pub fn new(launcher: Launcher, store: Arc<dyn OutputStore>, tasks: Tasks) -> Self {
        Self {
            spec: spec(&launcher, DEFAULT_TIMEOUT, MAX_TIMEOUT),
            launcher,
            next_shell: NextShell::default(),
            store,
            tasks,
            analysis: None,
            default_timeout: DEFAULT_TIMEOUT,
            max_timeout: MAX_TIMEOUT,
        }
    }

    /// Lets commands that this finds read-only run beside other calls. Without it, each runs alone.
    #[must_use]
    pub fn analysis(mut self, analysis: Arc<dyn CommandAnalysis>) -> Self {
        self.analysis = Some(analysis);
        self
    }

    /// Sets the timeout of a call that names none; 2 minutes by default. The longest is raised to it if need be.
    #[must_use]
    pub fn default_timeout(self, timeout: Duration) -> Self {
        let max = self.max_timeout.max(timeout);
        self.with_timeouts(timeout, max)
    }

    /// Sets the longest timeout that a call may name; 10 minutes by default. The default is lowered to it if need be.
    #[must_use]
    pub fn max_timeout(self, timeout: Duration) -> Self {
        let default = self.default_timeout.min(timeout);
        self.with_timeouts(default, timeout)
    }

    fn with_timeouts(self, default_timeout: Duration, max_timeout: Duration) -> Self {
        Self { spec: spec(&self.launcher, default_timeout, max_timeout), default_timeout, max_timeout, ..self }
    }

    /// Whether the call is read-only, and the shell that waits for it, if one does.
    async fn prepare(&self, input: &Input, context: &ToolContext) -> (bool, Option<Standby>) {
        let (analysis, next_shell, input) = (self.analysis.clone(), self.next_shell.clone(), input.clone());
        let (cwd, session) = (context.cwd().to_path_buf(), context.scope.session_id);
        off_thread(move || (is_read_only(analysis.as_deref(), &input, &cwd), next_shell.take(&cwd, session))).await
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
        notes.extend(self.launcher.sandbox().and_then(|sandbox| blocked::note(sandbox, &collected.text)));
        notes.extend(blocked::withheld_note(self.launcher.sandbox(), [&input.command, &collected.text]));
        let mut folder = context.cwd().to_path_buf();
        let interrupted = matches!(exit, Exit::TimedOut | Exit::Cancelled);
        if let Some(reported) = script::reported_folder(&reports.bytes()).filter(|_| !read_only && !interrupted) {
            folder = script::nearest_folder(reported.clone()).await;
            if folder != reported {
                notes.push(format!("The working folder was deleted. The shell is now in {}", folder.display()));
            }
        }
        self.next_shell.prepare(&self.launcher, &folder, &context.scope);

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

    async fn run_in_background(&self, input: Input, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let id = new_id('b');
        let description = input.description.as_deref().unwrap_or(&input.command).to_owned();
        let task = BackgroundTask::new(id.clone(), call.id.clone(), description, None);
        // Not the turn's token: a server started in one turn is there for the next.
        let cancel = CancellationToken::new();
        let slot = match self.tasks.reserve(task, &context.scope, cancel.clone()) {
            Ok(slot) => slot,
            Err(refusal) => return ToolOutput::error(refusal),
        };
        let log = match Log::create(self.store.as_ref(), &id).await {
            Ok(log) => log,
            Err(error) => {
                return ToolOutput::error(format!("The command did not run: no file for its output: {error}."));
            }
        };
        let command = script::command(&input.command, false, context.cwd(), &context.scope)
            .timeout(input.timeout().unwrap_or(Duration::MAX))
            .cancel_on(cancel);
        let running = match self.launcher.start(command).await {
            Ok(running) => running,
            Err(error) => return not_run(error).await,
        };

        let mut output = ToolOutput::text(format!(
            "Started background task {id}. You will be told if it ends while you work. Read its output in {}",
            log.path.display()
        ));
        output.details = json!({ "stdout": "", "stderr": "", "interrupted": false, "backgroundTaskId": id });
        output
            .changes
            .push(slot.run_in_background(background::follow(running, context.scope.secrets.stream(), log)).await);
        output
    }
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    // Models that were trained with Claude Code send this. It has no effect: the sandbox holds.
    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&["dangerouslyDisableSandbox"])
    }

    fn inspect(&self, input: &Value, context: &ToolContext) -> Result<CallEffects, PartError> {
        let input = Input::read(input)?;
        let read_only = is_read_only(self.analysis.as_deref(), &input, context.cwd());
        if let Some(mask) = context.scope.secrets.find_mask(&input.command).filter(|_| !read_only) {
            return Err(format!(
                "{mask} stands for a secret that you are not shown, and this command could write the mask in the \
                 secret's place. Nothing was run. Use the variable, or change only the text around the secret."
            )
            .into());
        }
        let concurrency = if read_only { Concurrency::ReadOnly } else { Concurrency::Exclusive };
        Ok(CallEffects::new(Access::Command(input.command), concurrency))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        match Input::read(&call.input) {
            Err(error) => ToolOutput::error(error),
            Ok(_) if context.scope.cancel.is_cancelled() => ToolOutput::error("Cancelled before the command ran."),
            Ok(input) if input.in_background() => self.run_in_background(input, call, context).await,
            Ok(input) => match self.run_in_foreground(&input, context).await {
                Ok(output) => output,
                Err(error) => not_run(error).await,
            },
        }
    }
}

impl fmt::Debug for Bash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Bash").finish_non_exhaustive()
    }
}

/// A call whose folder is gone moves the shell, and so is not read-only whatever it says. Blocks.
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

fn spec(launcher: &Launcher, default_timeout: Duration, max_timeout: Duration) -> ToolSpec {
    let sandbox = if launcher.sandbox().is_some() { " It runs in a sandbox: use $TMPDIR, not /tmp." } else { "" };
    let timeout = format!("In ms. Default {}, max {}", default_timeout.as_millis(), max_timeout.as_millis());
    ToolSpec::new(
        "Bash",
        format!(
            "Runs a bash command and returns stdout and stderr together. The working folder carries over between calls; \
         variables do not. There is no terminal or input, so use non-interactive flags. Long output is cut and saved \
         to a file. Prefer Read, Edit, Write, Glob and Grep for files.{sandbox}"
        ),
        json!({
            "type": "object",
            "properties": {
                "command": { "type": "string" },
                "timeout": { "type": "number", "description": timeout },
                "description": { "type": "string", "description": "A few words for the log" },
                "run_in_background": {
                    "type": "boolean",
                    "description": "For servers and long jobs: returns a task id and an output file at once. \
                                    Killed when the run ends, never awaited"
                }
            },
            "required": ["command"]
        }),
    )
}
