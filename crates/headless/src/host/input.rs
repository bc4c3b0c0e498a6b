//! The host's lines, and where each goes.

use std::{collections::VecDeque, time::Duration};

use serde_json::Value;
use tokio::{io::AsyncRead, task::JoinSet};

use super::{
    asking::PERMISSION,
    lines::{Line, Lines},
    requests::Desk,
};

/// How many lines may come before an `initialize` that is awaited.
const MAX_EARLY_LINES: usize = 256;
/// A host that dies closes its two pipes one after the other, and must not be taken for one that is merely done.
const DEATH_THROES: Duration = Duration::from_millis(200);

pub(super) struct Input<R> {
    lines: Lines<R>,
    /// Read before the agent was built.
    early: VecDeque<Line>,
}

impl<R: AsyncRead + Unpin> Input<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { lines: Lines::new(reader), early: VecDeque::new() }
    }

    /// The `initialize` that the host opens with, if it does. All that is read here is still dispatched later.
    pub(super) async fn opening(&mut self, awaited: bool) -> Option<Value> {
        while self.early.len() < MAX_EARLY_LINES {
            let line = self.lines.next().await?;
            match line {
                Ok(message)
                    if message["type"] == "control_request" && message["request"]["subtype"] == "initialize" =>
                {
                    self.early.push_front(Ok(message.clone()));
                    return Some(message);
                }
                Ok(message) if !awaited => {
                    self.early.push_back(Ok(message));
                    break;
                }
                line => self.early.push_back(line),
            }
        }
        None
    }

    /// Hands every line to its place, and ends once the input has and each request is answered.
    pub(super) async fn dispatch(&mut self, desk: &Desk) {
        let mut slow_requests = JoinSet::new();
        loop {
            desk.prompts.wait_for_room(&desk.link).await;
            let line = match self.early.pop_front() {
                None => self.lines.next().await,
                line => line,
            };
            let Some(line) = line else { break };
            let handled = match line {
                Ok(message) => route(message, desk, &mut slow_requests).await,
                Err(problem) => Err(problem),
            };
            if let Err(problem) = handled {
                desk.link.notice(format!("A line of input was skipped: {problem}.")).await;
            }
            // Lets a turn start before the next line, which may be meant for it.
            tokio::task::yield_now().await;
        }
        if desk.link.awaits(PERMISSION) {
            let _ = tokio::time::timeout(DEATH_THROES, desk.link.stopped()).await;
        }
        if desk.link.is_stopped() {
            desk.stop_turn();
        }
        desk.link.end_input();
        slow_requests.join_all().await;
        desk.prompts.end();
    }
}

async fn route(message: Value, desk: &Desk, slow_requests: &mut JoinSet<()>) -> Result<(), String> {
    match message["type"].as_str() {
        Some("user") => desk.prompts.take_in(message),
        Some("control_request") => {
            desk.answer(message, slow_requests).await;
            Ok(())
        }
        Some("control_response") => {
            let response = &message["response"];
            let id = response["request_id"].as_str().unwrap_or_default();
            let answer = match response["subtype"].as_str() {
                Some("success") => Ok(response["response"].clone()),
                _ => Err(response["error"].as_str().unwrap_or("the host gave an error").to_owned()),
            };
            if !desk.link.resolve(id, answer) {
                return Err(format!("it answers the request {id:.200}, which is not open"));
            }
            desk.prompts.wake();
            Ok(())
        }
        // A request that the host withdraws is answered all the same.
        Some("control_cancel_request" | "keep_alive") => Ok(()),
        _ => Err(format!("its type, {:.200}, is unknown", message["type"].to_string())),
    }
}
