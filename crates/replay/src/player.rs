use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::Arc,
};

use agent_core::{
    Model, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, SubagentTask, async_trait, off_thread,
};
use parking_lot::Mutex;

use crate::{
    Comparison, Divergence, Error, Surroundings, file,
    format::{Exchange, Outcome, RequestKey, Subagent},
    surroundings::Substitutions,
};

/// A model that answers from a recording, and checks that the run goes as the recorded one did.
///
/// [`open`](Self::open) gives the main conversation's player. After the first [`Divergence`], every request
/// of every conversation fails.
#[derive(Clone, derive_more::Debug)]
#[debug("Player {{ .. }}")]
pub struct Player {
    playback: Arc<Playback>,
    /// An index into the conversations; `None` for requests that belong to none.
    conversation: Option<usize>,
}

struct Playback {
    surroundings: Surroundings,
    comparison: Comparison,
    cursor: Mutex<Cursor>,
}

struct Cursor {
    /// The main conversation comes first.
    conversations: Vec<Conversation>,
    side_requests: Vec<Exchange>,
    substitutions: Substitutions,
    turn: u32,
    divergence: Option<Divergence>,
}

#[derive(Default)]
struct Conversation {
    subagent: Option<Subagent>,
    is_claimed: bool,
    /// The rounds still to come, each with its line.
    rounds: VecDeque<(usize, Exchange)>,
    summaries: VecDeque<(usize, Exchange)>,
    replies_given: usize,
    last_line: Option<usize>,
}

impl Player {
    /// Reads a recording, whose paths are moved to these surroundings.
    pub async fn open(
        path: impl Into<PathBuf>,
        surroundings: Surroundings,
        comparison: Comparison,
    ) -> Result<Self, Error> {
        let path = path.into();
        let (header, exchanges) = off_thread(move || file::read(&path)).await?;
        let mut by_number = BTreeMap::from([(None, Conversation::default())]);
        let mut side_requests = Vec::new();
        for (line, exchange) in exchanges {
            let conversation = by_number.entry(exchange.subagent.as_ref().map(|subagent| subagent.number)).or_default();
            conversation.subagent.clone_from(&exchange.subagent);
            match exchange.request {
                RequestKey::Round { .. } => conversation.rounds.push_back((line, exchange)),
                RequestKey::Summary => conversation.summaries.push_back((line, exchange)),
                RequestKey::Side { .. } => side_requests.push(exchange),
            }
        }
        let substitutions = Substitutions::between(&header.folders, &surroundings);
        let cursor = Cursor {
            conversations: by_number.into_values().collect(),
            side_requests,
            substitutions,
            turn: 1,
            divergence: None,
        };
        let playback = Playback { surroundings, comparison, cursor: Mutex::new(cursor) };
        Ok(Self { playback: Arc::new(playback), conversation: Some(0) })
    }

    /// The model for one subagent's conversation. Subagents may start and run in any order.
    #[must_use]
    pub fn subagent(&self, task: &SubagentTask) -> Self {
        let wanted = Subagent::new(0, task, &self.playback.surroundings);
        let conversations = &mut self.playback.cursor.lock().conversations;
        // The engine replaces a reused call id, and a skill's prompt may hold a command's output, so either may differ.
        let index = best_match(conversations, |conversation| {
            let recorded = conversation.subagent.as_ref().filter(|_| !conversation.is_claimed)?;
            Some([recorded.task == wanted.task, recorded.call == wanted.call])
        });
        let index = index.unwrap_or(conversations.len());
        if index == conversations.len() {
            conversations.push(Conversation { subagent: Some(wanted), ..Conversation::default() });
        }
        conversations[index].is_claimed = true;
        Self { playback: self.playback.clone(), conversation: Some(index) }
    }

    /// The model for requests that belong to no conversation, such as a tool's own.
    #[must_use]
    pub fn side_requests(&self) -> Self {
        Self { playback: self.playback.clone(), conversation: None }
    }

    /// Marks the end of the work on one prompt. Fails if the run has diverged, or left replies to that prompt unused.
    pub fn end_turn(&self) -> Result<(), Divergence> {
        let mut cursor = self.playback.cursor.lock();
        let turn = cursor.turn;
        cursor.turn += 1;
        cursor.check_used(turn)
    }

    /// Marks the end of the run. Fails if it has diverged, or left any reply unused.
    pub fn finish(&self) -> Result<(), Divergence> {
        self.playback.cursor.lock().check_used(u32::MAX)
    }

    fn answer(&self, request: &Request) -> Result<Reply, ModelError> {
        let key = RequestKey::of(request, self.conversation.is_some(), &self.playback.surroundings);
        let cursor = &mut *self.playback.cursor.lock();
        let failure = |text: &dyn ToString| ModelError::new(ModelErrorKind::InvalidRequest, text.to_string());
        if let Some(divergence) = &cursor.divergence {
            return Err(failure(divergence));
        }
        let (index, turn) = (self.conversation.unwrap_or_default(), cursor.turn);
        let exchange = match &key {
            RequestKey::Round { results } => {
                let conversation = &mut cursor.conversations[index];
                let Some((line, exchange)) = conversation.rounds.pop_front_if(|(_, next)| next.turn <= turn) else {
                    let difference = "the run asks for another reply, and the recording has none.".to_owned();
                    return Err(failure(cursor.divergence.insert(conversation.diverged(difference))));
                };
                if let RequestKey::Round { results: recorded } = &exchange.request {
                    if let Some(difference) = self.playback.comparison.difference(recorded, results, request) {
                        return Err(failure(cursor.divergence.insert(conversation.diverged(difference))));
                    }
                    let pairs = recorded
                        .iter()
                        .zip(results)
                        .filter(|(then, now)| then.volatile_tokens.len() == now.volatile_tokens.len());
                    let words = pairs.flat_map(|(then, now)| then.volatile_tokens.iter().zip(&now.volatile_tokens));
                    cursor.substitutions.words.extend(words.map(|(then, now)| (then.clone(), now.clone())));
                }
                conversation.replies_given += 1;
                conversation.last_line = Some(line);
                Some(exchange)
            }
            RequestKey::Summary => cursor.conversations[index].next_summary(),
            RequestKey::Side { job, question } => cursor.take_side_request(job, question),
        };
        let mut answer = exchange.ok_or_else(|| failure(&"the recording has no reply to this request"))?.answer;
        if let Outcome::Reply(reply) = &mut answer {
            reply.content.iter_mut().for_each(|block| cursor.substitutions.apply_to_json(block));
        }
        answer.into_result()
    }
}

#[async_trait]
impl Model for Player {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        // Gives signals and other conversations their turn, as a real request would.
        tokio::task::yield_now().await;
        let reply = self.answer(&request)?;
        for block in reply.message.content() {
            observer.observe(ModelEvent::Block(block.clone())).await;
        }
        Ok(reply)
    }
}

impl Cursor {
    /// Takes the recorded side request that matches best, by its job and then its question.
    fn take_side_request(&mut self, wanted_job: &str, wanted_question: &str) -> Option<Exchange> {
        let index = best_match(&self.side_requests, |exchange| {
            let RequestKey::Side { job, question } = &exchange.request else { return None };
            Some([job == wanted_job, question == wanted_question])
        })?;
        Some(self.side_requests.remove(index))
    }

    /// Fails if a round is unused. Summaries and side requests may be, since they depend on sizes and on timing.
    fn check_used(&mut self, up_to_turn: u32) -> Result<(), Divergence> {
        let unused = self.conversations.iter().filter_map(|conversation| {
            let left = conversation.rounds.iter().take_while(|(_, exchange)| exchange.turn <= up_to_turn).count();
            let (line, _) = conversation.rounds.front().filter(|_| left > 0)?;
            let replies = if left == 1 { "1 more reply".to_owned() } else { format!("{left} more replies") };
            Some((
                *line,
                conversation.diverged(format!("it ended, but the recording has {replies}, from line {line}.")),
            ))
        });
        if self.divergence.is_none() {
            self.divergence = unused.min_by_key(|(line, _)| *line).map(|(_, divergence)| divergence);
        }
        self.divergence.clone().map_or(Ok(()), Err)
    }
}

impl Conversation {
    /// Takes the next summary, skipping those of earlier rounds that this run did not need.
    fn next_summary(&mut self) -> Option<Exchange> {
        let passed = self.summaries.iter().take_while(|(line, _)| Some(*line) < self.last_line).count();
        let next_round = self.rounds.front().map_or(usize::MAX, |(line, _)| *line);
        let has_due = self.summaries.get(passed).is_some_and(|(line, _)| *line < next_round);
        self.summaries.drain(..if has_due { passed } else { passed.saturating_sub(1) });
        self.summaries.pop_front().map(|(_, exchange)| exchange)
    }

    fn diverged(&self, difference: String) -> Divergence {
        let name = match &self.subagent {
            Some(Subagent { kind, call, .. }) => format!("the {kind} subagent of call {call}"),
            None => "the main conversation".to_owned(),
        };
        let location = match self.last_line {
            Some(line) => format!("after reply {} of {name} (line {line} of the recording)", self.replies_given),
            None => format!("at the start of {name}"),
        };
        Divergence { location, difference }
    }
}

/// The index of the first item that passes both of two tests, or else the first test, or else the second.
fn best_match<T>(items: &[T], tests: impl Fn(&T) -> Option<[bool; 2]>) -> Option<usize> {
    let mut grades = [[true, true], [true, false], [false, true]].into_iter();
    grades.find_map(|grade| items.iter().position(|item| tests(item) == Some(grade)))
}
