//! `--input-format stream-json`: a host drives the run.

use agent_core::off_thread;
use agent_headless::{HostOptions, HostSession, StateMessages};
use agent_runtime::{Builder, Controls, Environment, Options, SetupError};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
};

use crate::{
    args::{IoArgs, OutputFormat, PermissionPrompts},
    exit, logging,
    progress::Progress,
    shutdown::{Cause, Shutdown},
    stderr,
};

pub(crate) async fn serve(prompt: Option<String>, io: &IoArgs, mut options: Options) -> Result<u8, SetupError> {
    const FLAG: &str = "--input-format stream-json";
    if io.output_format != OutputFormat::StreamJson {
        return Err(SetupError::new(FLAG, "it needs --output-format stream-json"));
    }
    if prompt.is_some_and(|prompt| !prompt.is_empty()) {
        return Err(SetupError::new(FLAG, "prompts come on stdin, so none may be given as an argument"));
    }
    let log_secrets = logging::start(io)?;
    let shutdown = Shutdown::listen(&options)?;
    let environment = Environment::of_process();
    let host = host_options(io, &options, &environment);
    let (interrupt, gone) = (host.stop.clone(), host.host_gone.clone());
    io.fill(&mut options);

    let mut progress = Progress::for_host(io.progress);
    let watch = |event: &_, controls: &Controls| {
        log_secrets.get_or_init(|| controls.secrets().clone());
        logging::log_event(event);
        progress.show(event);
    };
    let session = HostSession::new(Builder::new(".", environment).options(options), host);
    let watching = async {
        tokio::select! {
            // The session enforces the time limit itself.
            cause = shutdown.requested() => if cause != Cause::Timeout {
                interrupt.cancel();
            },
            () = stdout_closed() => gone.cancel(),
        }
        shutdown.grace_expired().await
    };
    let ending = tokio::select! {
        ending = session.run(tokio::io::stdin(), tokio::io::stdout(), watch) => ending?,
        cause = watching => return Ok(cause.exit_code()),
    };
    ending.failure.iter().for_each(|error| stderr::print(&error.to_string()));
    Ok(match shutdown.cause() {
        Some(cause @ Cause::Signal(_)) => cause.exit_code(),
        _ if ending.failure.is_some() => exit::FAILURE,
        _ if ending.timed_out => exit::LIMIT,
        _ => ending.result.as_ref().map_or(exit::SUCCESS, exit::of_result),
    })
}

fn host_options(io: &IoArgs, options: &Options, environment: &Environment) -> HostOptions {
    let mut host = HostOptions::default();
    host.messages = io.messages();
    host.ask_permission = options.permission_prompt_tool.as_deref() == Some("stdio")
        && io.host.permission_prompts != PermissionPrompts::None;
    host.mirror_session = io.host.session_mirror;
    host.await_initialize = io.host.await_initialize || io.host.initialize_fields.is_some();
    host.host_timeout = io.host.host_timeout.unwrap_or(host.host_timeout);
    if environment.is_on("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS") {
        host.states = StateMessages::All;
    } else if environment.is_on("CLAUDE_CODE_SDK_READS_SESSION_STATE") {
        host.states = StateMessages::HostOnly;
    }
    host
}

/// Returns when stdout's reader closes its end. A failed write would show that too, but there may be none for long.
async fn stdout_closed() {
    let watching = off_thread(|| {
        // With no event asked for, only an error or a hang-up ends the wait.
        let stdout = std::io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        retry_on_intr(|| poll(&mut watched, None)).is_ok()
            && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    });
    if !watching.await {
        std::future::pending().await
    }
}
