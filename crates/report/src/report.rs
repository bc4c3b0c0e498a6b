//! Gathers what a report shows from a session's records.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use agent_core::{
    CostReport, Entry, Id, ItemKind, Money, Record, Reply, StateChange, Timestamp, TurnEnd, TurnResult, UserEntry,
    text_of, turn::DenialRecord,
};

use crate::{
    diff::Diff,
    text,
    timeline::{Call, DETAIL_BYTES, LINE_BYTES, Status, Step, StepKind, Turn},
};

/// The most of a prompt, of the answer or of an error.
pub(crate) const PROSE_BYTES: usize = 20_000;

/// What people want to know of a session. It keeps excerpts, so its size follows the number of calls alone.
#[derive(Clone, Debug)]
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
    worked: Duration,
    /// The first and last record since then.
    unfinished: Option<(Timestamp, Timestamp)>,
    whole_diff: Option<Diff>,
    edits: Diff,
    root: Option<PathBuf>,
    /// The total before the last turn, and after it.
    spent: (Option<Money>, Option<Money>),
}

impl Default for Report {
    fn default() -> Self {
        Self {
            session: None,
            steps: Vec::new(),
            end: None,
            answer: String::new(),
            denials: Vec::new(),
            models: BTreeSet::new(),
            totals: None,
            turns: 0,
            notes: Vec::new(),
            worked: Duration::ZERO,
            unfinished: None,
            whole_diff: None,
            edits: Diff::default(),
            root: None,
            spent: (Some(Money::ZERO), Some(Money::ZERO)),
        }
    }
}

impl Report {
    /// Names the session.
    pub fn set_session(&mut self, session: Id) {
        self.session = Some(session);
    }

    /// Takes in the session's next record.
    pub fn add(&mut self, record: &Record) {
        match &record.entry {
            Entry::User(entry) => self.add_message(record.at, entry),
            Entry::Reply(reply) => self.add_reply(record.at, reply),
            Entry::State(changes) => self.follow_root(changes),
            Entry::Cost(totals) => self.add_totals(totals),
            Entry::TurnEnd(end) => self.add_end(record.at, end),
            Entry::Compaction(rewrite) => {
                self.last_turn().into_iter().for_each(|turn| turn.compacted_after = true);
                let (trigger, before, after) = (rewrite.trigger, rewrite.pre_tokens, rewrite.post_tokens);
                self.steps.push(Step { at: record.at, kind: StepKind::Compaction { trigger, before, after } });
            }
            _ => {}
        }
    }

    /// Takes the outcome from the result itself, which is known also where the session was not saved.
    pub fn add_result(&mut self, result: &TurnResult) {
        self.set_session(result.session_id);
        let end = TurnEnd::of(result);
        if self.end.as_ref().is_none_or(|stored| (&stored.reason, stored.rounds) != (&end.reason, end.rounds)) {
            self.add_end(Timestamp::now(), &end);
        }
        self.turns = self.turns.max(result.rounds as usize);
        self.add_totals(&result.cost);
        let answer =
            result.structured_output.as_ref().map_or_else(|| result.text.clone(), |value| format!("{value:#}"));
        self.answer = text::excerpt(&answer, PROSE_BYTES);
    }

    /// Adds a warning for the reader, such as that a part of the session could not be read.
    pub fn note(&mut self, text: &str) {
        self.notes.push(text::line(text, DETAIL_BYTES));
    }

    pub(crate) fn diff(&self) -> &Diff {
        self.whole_diff.as_ref().unwrap_or(&self.edits)
    }

    pub(crate) fn cost(&self) -> Option<Money> {
        self.spent.1
    }

    pub(crate) fn duration(&self) -> Duration {
        let since = self.unfinished.and_then(|(first, last)| last.duration_since(first).try_into().ok());
        self.worked.saturating_add(since.unwrap_or_default())
    }

    fn last_turn(&mut self) -> Option<&mut Turn> {
        self.turns_from_the_end().next()
    }

    fn turns_from_the_end(&mut self) -> impl Iterator<Item = &mut Turn> {
        let steps = self.steps.iter_mut().rev();
        steps.filter_map(|step| if let StepKind::Turn(turn) = &mut step.kind { Some(turn) } else { None })
    }

    fn work_goes_on(&mut self, at: Timestamp) {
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

    fn add_message(&mut self, at: Timestamp, entry: &UserEntry) {
        self.follow_root(&entry.changes);
        self.edits.add_result(entry, self.root.as_deref());
        if entry.kind == ItemKind::Prompt && !entry.hidden {
            self.work_goes_on(at);
            self.answer.clear();
            self.steps.push(Step { at, kind: StepKind::Prompt(text::excerpt(&entry.message.text(), PROSE_BYTES)) });
        }
        for result in entry.message.tool_results() {
            let calls = self.last_turn().map(|turn| &mut turn.calls);
            if let Some(call) = calls.into_iter().flatten().find(|call| call.id == result.tool_use_id) {
                call.status = if result.is_error { Status::Failed } else { Status::Succeeded };
                call.output = text::excerpt(&text_of(&result.content), DETAIL_BYTES);
            }
        }
    }

    fn add_reply(&mut self, at: Timestamp, reply: &Reply) {
        self.work_goes_on(at);
        let words = reply.message.text();
        if !words.is_empty() {
            self.answer = text::excerpt(&words, PROSE_BYTES);
        }
        self.models.insert(text::line(&reply.model, LINE_BYTES));
        self.spent = (self.spent.1, self.spent.1.zip(reply.cost).map(|(before, more)| before + more));
        self.turns += 1;
        let turn = Turn {
            number: self.turns,
            words: text::excerpt(&words, DETAIL_BYTES),
            calls: reply.message.tool_uses().map(|call| Call::new(call, self.root.as_deref())).collect(),
            context: reply.usage.context_size().unwrap_or(0),
            cost: reply.cost,
            compacted_after: false,
        };
        self.steps.push(Step { at, kind: StepKind::Turn(turn) });
    }

    fn add_totals(&mut self, totals: &CostReport) {
        self.models.extend(totals.models.keys().map(|model| text::line(model, LINE_BYTES)));
        self.totals = Some(totals.clone());
        self.spent.1 = totals.total();
        let cost = self.spent.0.zip(self.spent.1).map(|(before, after)| after - before);
        self.last_turn().into_iter().for_each(|turn| turn.cost = cost);
    }

    fn add_end(&mut self, at: Timestamp, end: &TurnEnd) {
        for denial in &end.denials {
            let mut calls = self.turns_from_the_end().flat_map(|turn| &mut turn.calls);
            // A subagent's calls are not in this timeline.
            let subject = calls.find(|call| call.id == denial.call_id).map(|call| {
                call.status = Status::Denied;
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
        self.worked = self.worked.saturating_add(end.duration);
        self.unfinished = None;
        self.whole_diff = end.diff.as_deref().map(Diff::of_git);
        self.end = Some(end.clone());
    }
}
