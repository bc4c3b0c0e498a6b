//! Serves a host: a program that sends prompts and control requests as JSON lines, and answers ours.

mod callbacks;
mod connection;
mod context_queries;
mod conversation;
mod handler;
mod initialize;
mod input;
mod lines;
mod prompts;
mod resume;
mod rewind;
mod status;
mod truncate;

use std::{io, pin::pin, time::Duration};

use agent_core::{CancellationToken, End, Event, EventKind, Id, TurnResult};
use agent_runtime::{Builder, Controls, SetupError, SetupErrorKind};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::Instant,
};

use self::{connection::Connection, conversation::Conversation, handler::ControlHandler, input::InputReader};
use crate::{Encoder, Options};

/// Whether the host gets `session_state_changed` messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateMessages {
    /// The messages are not sent.
    #[default]
    Off,
    /// The messages are sent, marked so that an SDK hides them from its caller.
    HostOnly,
    /// The messages are sent.
    All,
}

/// The options of a [`HostSession`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HostOptions {
    /// Which optional messages are sent.
    pub messages: Options,
    /// Whether the host gets permission prompts.
    pub ask_permission: bool,
    /// Whether the host gets each line of the session's file.
    pub mirror_session: bool,
    /// Whether nothing starts before the host's `initialize`, even if prompts come first.
    pub await_initialize: bool,
    /// Whether the host is told when the agent is running, idle or waiting for it.
    pub states: StateMessages,
    /// How long the host may read no output, or leave a request unanswered. The default is an hour.
    pub host_timeout: Duration,
    /// Cancel this to end the running turn and the session. An open permission prompt is left for a resume.
    pub stop: CancellationToken,
    /// Cancel this on learning that the host has gone. It acts as `stop` does, and also ends the output.
    pub host_gone: CancellationToken,
}

impl Default for HostOptions {
    fn default() -> Self {
        Self {
            messages: Options::default(),
            ask_permission: false,
            mirror_session: false,
            await_initialize: false,
            states: StateMessages::default(),
            host_timeout: Duration::from_secs(3600),
            stop: CancellationToken::new(),
            host_gone: CancellationToken::new(),
        }
    }
}

/// How a [`HostSession`] ended.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct HostEnding {
    /// The last turn's result, if there was a turn.
    pub result: Option<TurnResult>,
    /// Whether the time limit ended the session.
    pub timed_out: bool,
    /// Why output could not be written, or the session not be saved.
    pub failure: Option<io::Error>,
}

/// One conversation that a host drives through the control protocol of the Agent SDKs.
#[derive(derive_more::Debug)]
#[debug("HostSession")]
pub struct HostSession {
    builder: Builder,
    options: HostOptions,
}

impl HostSession {
    /// A session whose agent is built from `builder` and the host's `initialize` request.
    pub fn new(mut builder: Builder, options: HostOptions) -> Self {
        builder.options_mut().hosted = true;
        Self { builder, options }
    }

    /// Serves the host until its input has ended and every prompt is answered. `watch` sees each event too.
    pub async fn run(
        self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        watch: impl FnMut(&Event, &Controls),
    ) -> Result<HostEnding, SetupError> {
        let (connection, outbox) = Connection::new(&self.options);
        let serving = async {
            let ending = self.serve(&connection, InputReader::new(input), watch).await;
            connection.finish();
            ending
        };
        let (ending, written) = tokio::join!(serving, connection.write_lines(outbox, output));
        ending.map(|ending| HostEnding { failure: written.err().or(ending.failure), ..ending })
    }

    async fn serve(
        self,
        connection: &Connection,
        mut input: InputReader<impl AsyncRead + Unpin>,
        watch: impl FnMut(&Event, &Controls),
    ) -> Result<HostEnding, SetupError> {
        let Self { mut builder, mut options } = self;
        let deadline = builder.options_mut().timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let request = tokio::select! {
            request = input.read_initialize(options.await_initialize) => request,
            () = connection.stopped() => return Ok(HostEnding::default()),
            () = conversation::until(deadline) => return Ok(HostEnding { timed_out: true, ..HostEnding::default() }),
        };
        builder.options_mut().timeout = deadline.map(|deadline| deadline.duration_since(Instant::now()));
        let session = builder.options_mut().session_id.unwrap_or_else(Id::random);
        let building = async {
            let mut setup = request.as_ref().map(initialize::parse).transpose()?;
            let hooks = setup.as_mut().and_then(|setup| setup.hooks.take());
            let agent = initialize::configure(builder, setup, connection, &mut options)?.build().await?;
            initialize::add_hooks(hooks.unwrap_or_default(), &agent.controls(), connection)?;
            Ok::<_, SetupError>(agent)
        };
        let built = tokio::select! {
            biased;
            built = building => built,
            () = connection.stopped() => return Ok(HostEnding::default()),
        };
        let agent = match built {
            Ok(agent) => agent,
            Err(error) => {
                // A result in place of an answer to `initialize`, whose error the Python SDK would raise untyped.
                let is_missing = error.kind == SetupErrorKind::SessionNotFound;
                let mut result =
                    TurnResult::new(session, if is_missing { End::SessionNotFound } else { End::PromptRejected });
                result.error = Some(error.to_string());
                let event = Event::now(EventKind::Finished(Box::new(result)));
                connection.send_all(Encoder::new(session, options.messages).encode(&event)).await;
                return Err(error);
            }
        };

        connection.set_session(agent.session_id());
        let handler = ControlHandler::new(connection.clone(), &agent, request.clone()).await;
        for notice in request.iter().flat_map(initialize::notices) {
            connection.notice(notice).await;
        }
        resume::ask_again(connection, &agent).await;
        let mut conversation = pin!(Conversation::new(&handler, &options, deadline, watch).run(agent));
        tokio::select! {
            biased;
            () = input.dispatch(&handler) => Ok(conversation.await),
            ending = &mut conversation => Ok(ending),
        }
    }
}
