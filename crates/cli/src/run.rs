//! One prompt, from the command line to the exit code.

use std::io;

use agent_core::{End, Event, EventKind, Id, TurnResult};
use agent_headless::{Encoder, Format, InitFacts, Printer};
use agent_runtime::{Agent, Builder, Controls, Environment, Options, SetupError, SetupErrorKind};
use tokio::io::Stdout;

use crate::{
    args::{IoArgs, OutputFormat},
    exit, github, logging,
    progress::{self, Progress},
    prompt, review,
    shutdown::{Cause, Shutdown},
    stderr,
};

pub(crate) async fn run(argument: Option<String>, io: &IoArgs, mut options: Options) -> Result<u8, SetupError> {
    let log_secrets = logging::start(io)?;
    let shutdown = Shutdown::listen(&options)?;
    let environment = Environment::of_process();
    let session = options.session_id.unwrap_or_else(Id::random);
    let in_ci = progress::in_ci(&environment);
    io.host.refuse_without_host(&options)?;
    io.fill(&mut options);
    options.track_changes = github::wants_summary(&environment);

    let building = Builder::new(".", environment).options(options.clone()).build();
    let running = async {
        let (agent, prompt) = tokio::select! {
            ready = async { tokio::try_join!(building, prompt::read(argument, io.stdin)) } => match ready {
                // Scripts that read the stream look for this result, and then start a new session.
                Err(error) if error.kind == SetupErrorKind::SessionNotFound && io.output_format == OutputFormat::StreamJson => {
                    let mut output = Output::new(io, session, in_ci);
                    output.show(&result_before_start(session, End::SessionNotFound, &error.to_string()), None).await;
                    return Ok(exit::BAD_USAGE);
                }
                ready => ready?,
            },
            cause = shutdown.requested() => {
                let end = if cause == Cause::Timeout { End::Timeout } else { End::AbortedStreaming };
                let result = result_before_start(session, end, "Stopped before the task began.");
                Output::new(io, session, in_ci).show(&result, None).await;
                return Ok(cause.exit_code());
            }
        };
        let mut output = Output::new(io, agent.session_id(), in_ci);
        log_secrets.get_or_init(|| agent.controls().secrets().clone());
        if let Some(command) = review::SlashCommand::find(&prompt, &agent).await {
            return command.run(agent, options, &mut output, &shutdown).await;
        }
        Ok(run_turn(agent, prompt, &mut output, &shutdown).await)
    };
    tokio::select! {
        code = running => code,
        cause = shutdown.grace_expired() => Ok(cause.exit_code()),
    }
}

async fn run_turn(mut agent: Agent, prompt: String, output: &mut Output, shutdown: &Shutdown) -> u8 {
    let controls = agent.controls();
    let mut turn = agent.submit_last(prompt);
    let reading = async {
        let (mut code, mut last_result) = (exit::FAILURE, None);
        while let Some(event) = turn.next_event().await {
            if let Some(result) = event.turn_result() {
                let stopped = shutdown.cause().filter(|_| !result.is_success());
                code = stopped.map_or_else(|| exit::of_result(result), Cause::exit_code);
                last_result = Some(result.clone());
            }
            output.show(&event, Some(&controls)).await;
            if output.failure.is_some() {
                controls.interrupt();
            }
        }
        (code, last_result)
    };
    let interrupting = async {
        // The engine enforces the time limit itself, and names it in the result.
        if shutdown.requested().await != Cause::Timeout {
            controls.interrupt();
        }
        std::future::pending().await
    };
    let (code, result) = tokio::select! {
        ended = reading => ended,
        never = interrupting => never,
    };
    drop(turn);

    // Before the agent closes, since a job that is being cancelled has little time left.
    if let Some(result) = result {
        github::publish(&agent, &result).await.iter().for_each(|problem| stderr::print(problem));
    }
    // The result is the last line of stdout, so what follows it goes to stderr alone.
    let closing = agent.close(|event| {
        logging::log_event(&event);
        output.progress.show(&event);
    });
    if let Err(error) = closing.await {
        stderr::print(&format!("the session's final cost could not be saved: {error}"));
    }
    match &output.failure {
        Some(error) => {
            stderr::print(&format!("stdout cannot be written: {error}"));
            exit::FAILURE
        }
        None => code,
    }
}

fn result_before_start(session: Id, end: End, error: &str) -> Event {
    let mut result = TurnResult::new(session, end);
    result.error = Some(error.to_owned());
    Event::now(EventKind::Finished(Box::new(result)))
}

/// Everywhere that an event goes.
pub(crate) struct Output {
    printer: Printer<Stdout>,
    progress: Progress,
    /// The error that made stdout unusable.
    pub failure: Option<io::Error>,
}

impl Output {
    fn new(io: &IoArgs, session: Id, in_ci: bool) -> Self {
        let format = match io.output_format {
            OutputFormat::Text => Format::Text,
            OutputFormat::Json if io.verbose => Format::JsonArray,
            OutputFormat::Json => Format::Json,
            OutputFormat::StreamJson => Format::StreamJson,
        };
        let printer = Printer::new(tokio::io::stdout(), format, Encoder::new(session, io.messages()))
            .defuse_text(progress::runner_reads_stdout());
        Self { printer, progress: Progress::new(io.progress, in_ci), failure: None }
    }

    pub(crate) async fn show(&mut self, event: &Event, controls: Option<&Controls>) {
        logging::log_event(event);
        self.progress.show(event);
        if let (EventKind::TurnStarted(_), Some(controls)) = (&event.kind, controls) {
            self.printer.encoder_mut().set_facts(InitFacts::of(controls));
        }
        if self.failure.is_none() {
            self.failure = self.printer.print(event).await.err();
        }
    }
}
