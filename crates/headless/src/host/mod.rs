//! Serves a host: a program that sends prompts and control requests as JSON lines, and answers ours.

mod asking;
mod conversation;
mod initialize;
mod input;
mod lines;
mod link;
mod measuring;
mod prompts;
mod reopen;
mod requests;
mod status;

use std::{fmt, io, pin::pin, time::Duration};

use agent_core::{CancellationToken, End, Event, EventKind, Id, TurnResult};
use agent_runtime::{Builder, Controls, SetupError, SetupErrorKind};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::Instant,
};

use self::{conversation::Conversation, input::Input, link::Link, requests::Desk};
use crate::{Encoder, Options};

/// Whether the host hears when the agent is running, idle or waiting for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateMessages {
    /// It does not.
    #[default]
    Off,
    /// It does, in messages that an SDK keeps to itself.
    HostOnly,
    /// It does.
    All,
}

/// How a [`HostSession`] goes about its work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HostOptions {
    /// Which optional messages are sent.
    pub messages: Options,
    /// Whether the host is asked about calls that no rule settles.
    pub ask_permission: bool,
    /// Whether the host gets each line of the session's file.
    pub mirror_session: bool,
    /// Whether nothing starts before the host's `initialize`, even if prompts come first.
    pub await_initialize: bool,
    /// Whether the host hears of changes of state.
    pub states: StateMessages,
    /// How long the host may take no output, or leave a request unanswered. The default is an hour.
    pub patience: Duration,
    /// Ends the running turn and the session, leaving an open permission prompt for a resume.
    pub stop: CancellationToken,
    /// For a caller who learns that the host is gone before the session does. It acts as `stop` does.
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
            patience: Duration::from_secs(3600),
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
    /// Whether the time limit ended it.
    pub timed_out: bool,
    /// Why output could not be written, or the session not be saved.
    pub failure: Option<io::Error>,
}

/// One conversation that a host drives through the control protocol of the Agent SDKs.
pub struct HostSession {
    builder: Builder,
    options: HostOptions,
}

impl HostSession {
    /// The agent is built once the host's `initialize` has added to what this builder says.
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
        let (link, outbox) = Link::new(&self.options);
        let serving = async {
            let ending = self.serve(&link, Input::new(input), watch).await;
            link.finish();
            ending
        };
        let (ending, written) = tokio::join!(serving, link.deliver(outbox, output));
        ending.map(|ending| HostEnding { failure: written.err().or(ending.failure), ..ending })
    }

    async fn serve(
        self,
        link: &Link,
        mut input: Input<impl AsyncRead + Unpin>,
        watch: impl FnMut(&Event, &Controls),
    ) -> Result<HostEnding, SetupError> {
        let Self { mut builder, mut options } = self;
        let deadline = builder.options_mut().timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let opening = tokio::select! {
            opening = input.opening(options.await_initialize) => opening,
            () = link.stopped() => return Ok(HostEnding::default()),
            () = conversation::until(deadline) => return Ok(HostEnding { timed_out: true, ..HostEnding::default() }),
        };
        builder.options_mut().timeout = deadline.map(|deadline| deadline.duration_since(Instant::now()));
        let session = builder.options_mut().session_id.unwrap_or_else(Id::random);
        let request = opening.as_ref().map(|message| &message["request"]);
        let building = async {
            let agent = initialize::configure(builder, request, link, &mut options)?.build().await?;
            request.map_or(Ok(()), |request| initialize::add_hooks(request, &agent.controls(), link))?;
            Ok::<_, SetupError>(agent)
        };
        let built = tokio::select! {
        biased;
        built = building => built,
        () = link.stopped() => return Ok(HostEnding::default()),
        };
        let agent = match built {
            Ok(agent) => agent,
            Err(error) => {
                // This result answers `initialize` too: an error in reply would reach Python callers without its type.
                let is_missing = error.kind == SetupErrorKind::SessionNotFound;
                let mut result =
                    TurnResult::new(session, if is_missing { End::SessionNotFound } else { End::PromptRejected });
                result.error = Some(error.to_string());
                let event = Event::now(EventKind::Finished(Box::new(result)));
                link.send_all(Encoder::new(session, options.messages).encode(&event)).await;
                return Err(error);
            }
        };

        link.follow(agent.session_id());
        let desk = Desk::new(link.clone(), &agent, request.cloned()).await;
        for notice in request.into_iter().flat_map(initialize::notices) {
            link.notice(notice).await;
        }
        reopen::ask_again(link, &agent).await;
        let mut conversation = pin!(Conversation::new(&desk, &options, deadline, watch).run(agent));
        tokio::select! {
            biased;
            () = input.dispatch(&desk) => Ok(conversation.await),
            ending = &mut conversation => Ok(ending),
        }
    }
}

impl fmt::Debug for HostSession {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HostSession").finish_non_exhaustive()
    }
}
