//! Routes the host's lines. They stay untyped until then, so that a malformed request still gets an answer.

use std::{collections::VecDeque, time::Duration};

use serde_json::Value;
use tokio::{io::AsyncRead, task::JoinSet};

use super::{
    callbacks::PERMISSION_ID_PREFIX,
    handler::ControlHandler,
    lines::{Line, Lines},
};

/// How many lines may come before an `initialize` that is awaited.
const MAX_BUFFERED_LINES: usize = 256;
/// How long to wait for the output to close after the input has, which tells a host that died from one that is done.
const EXIT_GRACE: Duration = Duration::from_millis(200);

pub(super) struct InputReader<R> {
    lines: Lines<R>,
    /// The lines that were read before the agent was built.
    buffered: VecDeque<Line>,
}

impl<R: AsyncRead + Unpin> InputReader<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { lines: Lines::new(reader), buffered: VecDeque::new() }
    }

    /// The host's first `initialize` request, if it starts with one. Every line that is read is still dispatched later.
    pub(super) async fn read_initialize(&mut self, awaited: bool) -> Option<Value> {
        while self.buffered.len() < MAX_BUFFERED_LINES {
            let line = self.lines.next().await?;
            match line {
                Ok(message)
                    if message["type"] == "control_request" && message["request"]["subtype"] == "initialize" =>
                {
                    self.buffered.push_front(Ok(message.clone()));
                    return Some(message["request"].clone());
                }
                Ok(message) if !awaited => {
                    self.buffered.push_back(Ok(message));
                    break;
                }
                line => self.buffered.push_back(line),
            }
        }
        None
    }

    /// Routes every line. Returns once the input has ended and every request is answered.
    pub(super) async fn dispatch(&mut self, handler: &ControlHandler) {
        let mut slow_requests = JoinSet::new();
        loop {
            handler.prompts.wait_for_room(&handler.connection).await;
            let line = match self.buffered.pop_front() {
                None => self.lines.next().await,
                line => line,
            };
            let Some(line) = line else { break };
            let handled = match line {
                Ok(message) => route(message, handler, &mut slow_requests).await,
                Err(problem) => Err(problem),
            };
            if let Err(problem) = handled {
                handler.connection.notice(format!("A line of input was skipped: {problem}.")).await;
            }
            // Lets a turn start before the next line, which may be meant for it.
            tokio::task::yield_now().await;
        }
        if handler.connection.has_pending(PERMISSION_ID_PREFIX) {
            let _ = tokio::time::timeout(EXIT_GRACE, handler.connection.stopped()).await;
        }
        if handler.connection.is_stopped() {
            handler.stop_turn();
        }
        handler.connection.end_input();
        slow_requests.join_all().await;
        handler.prompts.end();
    }
}

async fn route(message: Value, handler: &ControlHandler, slow_requests: &mut JoinSet<()>) -> Result<(), String> {
    match message["type"].as_str() {
        Some("user") => handler.prompts.push(message),
        Some("control_request") => {
            handler.answer(message, slow_requests).await;
            Ok(())
        }
        Some("control_response") => {
            let response = &message["response"];
            let id = response["request_id"].as_str().unwrap_or_default();
            let answer = match response["subtype"].as_str() {
                Some("success") => Ok(response["response"].clone()),
                _ => Err(response["error"].as_str().unwrap_or("the host gave an error").to_owned()),
            };
            if !handler.connection.resolve(id, answer) {
                return Err(format!("it answers the request {id:.200}, which is not open"));
            }
            handler.prompts.wake();
            Ok(())
        }
        // A request that the host cancels is answered anyway.
        Some("control_cancel_request" | "keep_alive") => Ok(()),
        _ => Err(format!("its type, {:.200}, is unknown", message["type"].to_string())),
    }
}
