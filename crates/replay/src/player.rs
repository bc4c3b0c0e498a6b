use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    path::PathBuf,
    sync::Arc,
};

use agent_core::{Model, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, SubagentTask, async_trait};
use parking_lot::Mutex;

use crate::{
    Comparison, Divergence, Error, Surroundings, file,
    format::{Answer, Asked, Exchange, Subagent},
    surroundings::Moves,
};

/// A model that answers from a recording, and checks that the run goes as the recorded one did.
///
/// This one is for the main conversation. After the first [`Divergence`], every request of every conversation fails.
#[derive(Clone)]
pub struct Player {
    shared: Arc<Shared>,
    /// An index into the conversations; `None` for requests that belong to none.
    conversation: Option<usize>,
}

struct Shared {
    surroundings: Surroundings,
    comparison: Comparison,
    state: Mutex<State>,
}

struct State {
    /// The main one is first.
    conversations: Vec<Conversation>,
    asides: Vec<Exchange>,
    moves: Moves,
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
        let (header, exchanges) = file::off_thread(move || file::read(&path)).await?;
        let mut by_number = BTreeMap::from([(None, Conversation::default())]);
        let mut asides = Vec::new();
        for (line, exchange) in exchanges {
            let conversation = by_number.entry(exchange.subagent.as_ref().map(|subagent| subagent.number)).or_default();
            conversation.subagent.clone_from(&exchange.subagent);
            match exchange.request {
                Asked::Round { .. } => conversation.rounds.push_back((line, exchange)),
                Asked::Summary => conversation.summaries.push_back((line, exchange)),
                Asked::Aside { .. } => asides.push(exchange),
            }
        }
        let moves = Moves::between(&header.folders, &surroundings);
        let state =
            State { conversations: by_number.into_values().collect(), asides, moves, turn: 1, divergence: None };
        let shared = Shared { surroundings, comparison, state: Mutex::new(state) };
        Ok(Self { shared: Arc::new(shared), conversation: Some(0) })
    }

    /// The model for one subagent's conversation. Subagents may start and run in any order.
    #[must_use]
    pub fn subagent(&self, task: &SubagentTask) -> Self {
        let wanted = Subagent::new(0, task, &self.shared.surroundings);
        let conversations = &mut self.shared.state.lock().conversations;
        // Either can differ: the engine replaces a reused id, and a skill's prompt may hold a command's output.
        let matches = conversations.iter().enumerate().rev().filter_map(|(index, conversation)| {
            let recorded = conversation.subagent.as_ref().filter(|_| !conversation.is_claimed)?;
            let likeness = (recorded.task == wanted.task, recorded.call == wanted.call);
            (likeness != (false, false)).then_some((likeness, index))
        });
        let index = matches.max_by_key(|(likeness, _)| *likeness).map_or(conversations.len(), |(_, index)| index);
        if index == conversations.len() {
            conversations.push(Conversation { subagent: Some(wanted), ..Conversation::default() });
        }
        conversations[index].is_claimed = true;
        Self { shared: self.shared.clone(), conversation: Some(index) }
    }

    /// The model for requests that belong to no conversation, such as a tool's own.
    #[must_use]
    pub fn aside(&self) -> Self {
        Self { shared: self.shared.clone(), conversation: None }
    }

    /// Marks the end of the work on one prompt. Fails if the run has diverged, or left replies to that prompt unused.
    pub fn end_turn(&self) -> Result<(), Divergence> {
        let mut state = self.shared.state.lock();
        let turn = state.turn;
        state.turn += 1;
        state.check_used(turn)
    }

    /// Marks the end of the run. Fails if it has diverged, or left any reply unused.
    pub fn finish(&self) -> Result<(), Divergence> {
        self.shared.state.lock().check_used(u32::MAX)
    }

    fn answer(&self, request: &Request) -> Result<Reply, ModelError> {
        let asked = Asked::of(request, self.conversation.is_some(), &self.shared.surroundings);
        let state = &mut *self.shared.state.lock();
        let failure = |text: &dyn ToString| ModelError::new(ModelErrorKind::InvalidRequest, text.to_string());
        if let Some(divergence) = &state.divergence {
            return Err(failure(divergence));
        }
        let (index, turn) = (self.conversation.unwrap_or_default(), state.turn);
        let exchange = match &asked {
            Asked::Round { results } => {
                let conversation = &mut state.conversations[index];
                let Some((line, exchange)) = conversation.rounds.pop_front_if(|(_, next)| next.turn <= turn) else {
                    let difference = "the run asks for another reply, and the recording has none.".to_owned();
                    return Err(failure(state.divergence.insert(conversation.diverged(difference))));
                };
                if let Asked::Round { results: recorded } = &exchange.request {
                    if let Some(difference) = self.shared.comparison.difference(recorded, results, request) {
                        return Err(failure(state.divergence.insert(conversation.diverged(difference))));
                    }
                    let pairs =
                        recorded.iter().zip(results).filter(|(then, now)| then.made_up.len() == now.made_up.len());
                    let words = pairs.flat_map(|(then, now)| then.made_up.iter().zip(&now.made_up));
                    state.moves.words.extend(words.map(|(then, now)| (then.clone(), now.clone())));
                }
                conversation.replies_given += 1;
                conversation.last_line = Some(line);
                Some(exchange)
            }
            Asked::Summary => state.conversations[index].next_summary(),
            Asked::Aside { job, question } => state.take_aside(job, question),
        };
        let mut answer = exchange.ok_or_else(|| failure(&"the recording has no reply to this request"))?.answer;
        if let Answer::Reply(reply) = &mut answer {
            reply.content.iter_mut().for_each(|block| state.moves.apply_to_json(block));
        }
        answer.into_outcome()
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

impl State {
    /// The one with the same question, or else the oldest of the same job.
    fn take_aside(&mut self, wanted_job: &str, wanted_question: &str) -> Option<Exchange> {
        let matches = self.asides.iter().enumerate().rev().filter_map(|(index, exchange)| {
            let Asked::Aside { job, question } = &exchange.request else { return None };
            let likeness = (job == wanted_job, question == wanted_question);
            (likeness != (false, false)).then_some((likeness, index))
        });
        let (_, index) = matches.max_by_key(|(likeness, _)| *likeness)?;
        Some(self.asides.remove(index))
    }

    /// Summaries and asides may be left over: whether they are asked for depends on sizes and on timing.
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
    /// The newest that was recorded before the next round, since this run may have needed fewer; else the next.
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
        let place = match self.last_line {
            Some(line) => format!("after reply {} of {name} (line {line} of the recording)", self.replies_given),
            None => format!("at the start of {name}"),
        };
        Divergence { place, difference }
    }
}

impl fmt::Debug for Player {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Player").finish_non_exhaustive()
    }
}
