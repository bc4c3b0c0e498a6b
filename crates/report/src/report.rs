//! Gathers what a report shows from a session's records.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use agent_core::{
    CostReport, Entry, Id, ItemKind, Money, Record, Reply, StateChange, Timestamp, TurnEnd, TurnResult, UserEntry,
    attempts::AttemptChange, text_of, turn::DenialRecord,
};

use crate::{
    diff::Diff,
    text,
    timeline::{Call, CallStatus, DETAIL_BYTES, LINE_BYTES, Step, StepKind, Turn},
};

/// How much is kept of a prompt, of the answer or of an error.
pub(crate) const MESSAGE_BYTES: usize = 20_000;

/// A summary of a session for people to read. It keeps excerpts, so its size follows the number of calls alone.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) session: Option<Id>,
    pub(crate) steps: Vec<Step>,
    /// How the work on the last prompt ended; `None` if that is not on record.
    pub(crate) end: Option<TurnEnd>,
    pub(crate) answer: String,
    pub(crate) denials: Vec<(DenialRecord, String)>,
    pub(crate) models: BTreeSet<String>,
    pub(crate) totals: Option<CostReport>,
    pub(crate) turns: usize,
    pub(crate) notes: Vec<String>,
    /// The time that the work on finished prompts took.
    finished_duration: Duration,
    /// The times of the first and last record of the prompt that is still in progress.
    unfinished: Option<(Timestamp, Timestamp)>,
    whole_diff: Option<Diff>,
    edits: Diff,
    root: Option<PathBuf>,
    /// The number of the attempt that began last.
    attempt: usize,
    spent: Spent,
}

/// The session's total cost; `None` once a price was unknown.
#[derive(Clone, Debug)]
struct Spent {
    before_last_turn: Option<Money>,
    total: Option<Money>,
}

impl Default for Spent {
    fn default() -> Self {
        Self { before_last_turn: Some(Money::ZERO), total: Some(Money::ZERO) }
    }
}

impl Report {
    /// Names the session.
    pub fn set_session(&mut self, session: Id) {
        self.session = Some(session);
    }

    /// Adds the session's next record.
    pub fn add(&mut self, record: &Record) {
        match &record.entry {
            Entry::User(entry) => self.add_message(record.at, entry),
            Entry::Reply(reply) => self.add_reply(record.at, reply),
            Entry::State(changes) => {
                self.follow_root(changes);
                self.follow_attempts(record.at, changes);
            }
            Entry::Cost(totals) => self.add_totals(totals),
            Entry::TurnEnd(end) => self.add_end(record.at, end),
            Entry::Compaction(compaction) => {
                self.last_turn().into_iter().for_each(|turn| turn.compacted_after = true);
                let (trigger, before, after) = (compaction.trigger, compaction.pre_tokens, compaction.post_tokens);
                self.steps.push(Step { at: record.at, kind: StepKind::Compaction { trigger, before, after } });
            }
            _ => {}
        }
    }

    /// Takes the outcome from the result itself, which is known also where the session was not saved.
    pub fn add_result(&mut self, result: &TurnResult) {
        self.set_session(result.session_id);
        let end = TurnEnd::of(result);
        // A result counts the rounds of all its attempts, and a record those of one.
        let has_rounds = |stored: &TurnEnd| stored.rounds == end.rounds || result.attempts.len() > 1;
        if !self.end.as_ref().is_some_and(|stored| stored.reason == end.reason && has_rounds(stored)) {
            self.add_end(Timestamp::now(), &end);
        }
        self.turns = self.turns.max(result.rounds as usize);
        self.add_totals(&result.cost);
        let answer =
            result.structured_output.as_ref().map_or_else(|| result.text.clone(), |value| format!("{value:#}"));
        self.answer = text::excerpt(&answer, MESSAGE_BYTES);
    }

    /// Adds a warning for the reader, such as that a part of the session could not be read.
    pub fn note(&mut self, text: &str) {
        self.notes.push(text::line(text, DETAIL_BYTES));
    }

    pub(crate) fn diff(&self) -> &Diff {
        self.whole_diff.as_ref().unwrap_or(&self.edits)
    }

    pub(crate) fn cost(&self) -> Option<Money> {
        self.spent.total
    }

    pub(crate) fn duration(&self) -> Duration {
        let since = self.unfinished.and_then(|(first, last)| last.duration_since(first).try_into().ok());
        self.finished_duration.saturating_add(since.unwrap_or_default())
    }

    fn last_turn(&mut self) -> Option<&mut Turn> {
        self.turns_rev().next()
    }

    fn turns_rev(&mut self) -> impl Iterator<Item = &mut Turn> {
        let steps = self.steps.iter_mut().rev();
        steps.filter_map(|step| if let StepKind::Turn(turn) = &mut step.kind { Some(turn) } else { None })
    }

    fn mark_in_progress(&mut self, at: Timestamp) {
        (self.end, self.whole_diff) = (None, None);
        self.unfinished.get_or_insert((at, at)).1 = at;
    }

    fn follow_root(&mut self, changes: &[StateChange]) {
        for change in changes {
            if let StateChange::Root(root) = change {
                self.root = Some(root.clone());
            }
        }
    }

    fn follow_attempts(&mut self, at: Timestamp, changes: &[StateChange]) {
        for change in changes {
            if let StateChange::Attempt(AttemptChange::Started(start)) = change {
                self.mark_in_progress(at);
                if start.number > std::mem::replace(&mut self.attempt, start.number) && start.number > 1 {
                    (self.edits, self.answer) = Default::default();
                }
                self.steps
                    .push(Step { at, kind: StepKind::Attempt(start.number, text::line(&start.model, LINE_BYTES)) });
            }
        }
    }

    fn add_message(&mut self, at: Timestamp, entry: &UserEntry) {
        self.follow_root(&entry.changes);
        self.edits.add_result(entry, self.root.as_deref());
        if entry.kind == ItemKind::Prompt && !entry.hidden {
            self.mark_in_progress(at);
            self.answer.clear();
            self.steps.push(Step { at, kind: StepKind::Prompt(text::excerpt(&entry.message.text(), MESSAGE_BYTES)) });
        }
        for result in entry.message.tool_results() {
            let calls = self.last_turn().map(|turn| &mut turn.calls);
            if let Some(call) = calls.into_iter().flatten().find(|call| call.id == result.tool_use_id) {
                call.status = if result.is_error { CallStatus::Failed } else { CallStatus::Succeeded };
                call.output = text::excerpt(&text_of(&result.content), DETAIL_BYTES);
            }
        }
    }

    fn add_reply(&mut self, at: Timestamp, reply: &Reply) {
        self.mark_in_progress(at);
        let words = reply.message.text();
        if !words.is_empty() {
            self.answer = text::excerpt(&words, MESSAGE_BYTES);
        }
        self.models.insert(text::line(&reply.model, LINE_BYTES));
        let total = self.spent.total.zip(reply.cost).map(|(before, more)| before + more);
        self.spent = Spent { before_last_turn: self.spent.total, total };
        self.turns += 1;
        let turn = Turn {
            number: self.turns,
            words: text::excerpt(&words, DETAIL_BYTES),
            calls: reply
                .message
                .tool_uses()
                .map(|call| Call::new(&call.clone().unwrapped(), self.root.as_deref()))
                .collect(),
            context: reply.usage.context_size().unwrap_or(0),
            cost: reply.cost,
            compacted_after: false,
        };
        self.steps.push(Step { at, kind: StepKind::Turn(turn) });
    }

    fn add_totals(&mut self, totals: &CostReport) {
        self.models.extend(totals.models.keys().map(|model| text::line(model, LINE_BYTES)));
        self.totals = Some(totals.clone());
        self.spent.total = totals.total();
        let cost = self.spent.before_last_turn.zip(self.spent.total).map(|(before, after)| after - before);
        self.last_turn().into_iter().for_each(|turn| turn.cost = cost);
    }

    fn add_end(&mut self, at: Timestamp, end: &TurnEnd) {
        for denial in &end.denials {
            let mut calls = self.turns_rev().flat_map(|turn| &mut turn.calls);
            // A subagent's calls are not in this timeline.
            let subject = calls.find(|call| call.id == denial.call_id).map(|call| {
                call.status = CallStatus::Denied;
                call.subject.clone()
            });
            drop(calls);
            self.denials.push((denial.clone(), subject.unwrap_or_default()));
        }
        let retries = end.retries.iter().map(|retry| Step { at: retry.at, kind: StepKind::Retry(retry.clone()) });
        let checks = end.checks.iter().map(|run| Step { at: run.at, kind: StepKind::Check(run.clone()) });
        for step in retries.chain(checks) {
            let before = self.steps.iter().rposition(|earlier| earlier.at <= step.at);
            self.steps.insert(before.map_or(0, |index| index + 1), step);
        }
        if end.reason != "completed" {
            let why = text::line(end.error.as_ref().unwrap_or(&end.reason), DETAIL_BYTES);
            self.steps.push(Step { at, kind: StepKind::Failure(why) });
        }
        self.finished_duration = self.finished_duration.saturating_add(end.duration);
        self.unfinished = None;
        self.whole_diff = end.diff.as_deref().map(Diff::of_git);
        self.end = Some(end.clone());
    }
}
