//! Tells the model its limits, warns it at four fifths of one, and asks for a report in its last call.

use std::time::Duration;

use agent_core::{
    End, EndClass, ItemKind, Money, Reply,
    event::RoundReason,
    tool::names::{GIVE_UP, STRUCTURED_OUTPUT},
};

use super::{Action, Halt, Machine, time_for_report};

/// How a model that has no `GiveUp` tool begins a report on unfinished work.
const UNFINISHED: &str = "UNFINISHED";
const REPLY_STOPPED: &str = "The time limit cut your reply off. Any tool calls in it were dropped, and did not run.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Limit {
    Rounds,
    Time,
    Money,
}

#[derive(Default)]
pub(super) struct LimitState {
    /// Whether history states the limits. A compaction may drop that note.
    pub stated: bool,
    warned_of: Vec<Limit>,
    /// The limit of which the model was told that the current call is its last, and the round in which it was told.
    last_call: Option<(Limit, u32)>,
    /// The `max_tokens` that leaves money for a report.
    pub max_tokens: Option<u64>,
    /// How many rounds had been taken when work was stopped to leave time for a report.
    stopped_after: Option<u32>,
}

impl Machine {
    /// Whether the model has been told that its current call is its last.
    pub fn is_last_call(&self) -> bool {
        self.turn.limits.last_call.is_some()
    }

    /// Whether a driver should stop a slow reply or tool call, to leave time for a report: there is work to report on,
    /// and the report is not what is under way.
    pub fn may_stop_work(&self) -> bool {
        self.result.rounds > 0 && self.turn.limits.stopped_after.is_none()
    }

    /// Says that the driver has stopped work under way to leave time for a report. The model gets one more call, and
    /// the turn ends as a timeout whatever it answers.
    pub fn stop_work(&mut self) {
        self.turn.limits.stopped_after.get_or_insert(self.result.rounds);
    }

    pub(super) fn on_reply_stopped(&mut self, arrived: Option<Reply>) -> Action {
        if let Some(reply) = arrived
            && self.store_text_only(reply)
        {
            self.note(REPLY_STOPPED);
        }
        if !self.may_stop_work() || self.allowances.time.is_none_or(|time| time.left.is_zero()) {
            return self.halt(Halt::Timeout);
        }
        self.stop_work();
        self.next_round(self.turn.reason.filter(|reason| *reason != RoundReason::PauseTurn))
    }

    /// Adds the notes on limits that are due before a request. Ends the turn if it may make none.
    pub(super) fn apply_limits(&mut self) -> Option<Action> {
        let forecast = self.forecast();
        let for_work = forecast.as_ref().and_then(|forecast| forecast.output_before_report());
        self.turn.limits.max_tokens = match forecast {
            // The model's wrapper would let a subagent spend what its parent keeps.
            Some(forecast) if self.is_subagent => match for_work.or(forecast.last_output()) {
                None => return Some(self.fail_at(Limit::Money)),
                tokens => tokens,
            },
            // A first reply has no work to report on, and may be the whole answer.
            _ => for_work.filter(|_| self.result.rounds > 0),
        };

        // A model without tools can only answer, and a paused reply must be sent back as the last message.
        let has_tools = self.history.prefix().is_some_and(|prefix| !prefix.tools().is_empty());
        if !has_tools || self.history.items().last().is_some_and(|item| item.kind == ItemKind::Reply) {
            return None;
        }
        let is_stated = std::mem::replace(&mut self.turn.limits.stated, true);
        let statement = if is_stated { None } else { self.statement() };
        let last_call = self.exhausted_limit().map(|limit| (limit, self.result.rounds));
        let told = std::mem::replace(&mut self.turn.limits.last_call, last_call);
        let warning = match last_call {
            Some(_) if told == last_call && is_stated => None,
            Some((limit, _)) => Some(self.last_call_note(limit)),
            None => self.reminder(),
        };
        let notes: Vec<_> = statement.into_iter().chain(warning).collect();
        if !notes.is_empty() {
            self.note(notes.join("\n"));
        }
        None
    }

    /// The limit that leaves room for one more call at most.
    pub(super) fn exhausted_limit(&self) -> Option<Limit> {
        let is_late = self.allowances.time.is_some_and(|time| time.left <= time_for_report(time.total));
        if is_late || self.turn.limits.stopped_after.is_some() {
            Some(Limit::Time)
        } else if self.settings.max_rounds.is_some_and(|limit| self.result.rounds + 1 >= limit) {
            Some(Limit::Rounds)
        } else {
            self.forecast().is_some_and(|forecast| forecast.output_before_report().is_none()).then_some(Limit::Money)
        }
    }

    /// The limit that has made the model stop, if its current call is its last.
    pub(super) fn limit_of_last_call(&self) -> Option<Limit> {
        self.turn.limits.last_call.map(|(limit, _)| limit)
    }

    /// Ends the turn if the model's last call says in text that the work is unfinished.
    pub(super) fn fail_if_unfinished(&mut self) -> Option<Action> {
        let limit = self.limit_of_last_call()?;
        let text = self.history.items().last()?.message.text();
        let is_marked = |line: &str| line.trim_start_matches(|c: char| !c.is_alphanumeric()).starts_with(UNFINISHED);
        text.lines().any(is_marked).then(|| self.fail_at(limit))
    }

    /// Ends the turn if its work was stopped, and the model has since had its call.
    pub(super) fn fail_if_reported(&mut self) -> Option<Action> {
        (self.result.rounds > self.turn.limits.stopped_after?).then(|| self.fail_at(Limit::Time))
    }

    /// Whether the time limit is the true cause of this end, since it stopped the work before.
    pub(super) fn is_due_to_time(&self, end: &End) -> bool {
        self.turn.limits.stopped_after.is_some() && end.class() != EndClass::Interrupted && *end != End::JournalFailed
    }

    pub(super) fn fail_at(&mut self, limit: Limit) -> Action {
        let (end, error) = match limit {
            Limit::Rounds => (End::MaxRounds, format!("Reached the limit of {} turns.", self.result.rounds)),
            Limit::Time => Halt::Timeout.end_and_error(false),
            Limit::Money => (End::BudgetExhausted, "Too little of the budget is left for more work.".to_owned()),
        };
        self.fail(end, error)
    }

    /// What is left of each limit that is set, and whether that is a fifth of it or less.
    fn remainders(&self) -> impl Iterator<Item = (Limit, String, bool)> + use<> {
        let rounds = self.settings.max_rounds.map(|total| {
            let left = total.saturating_sub(self.result.rounds);
            (Limit::Rounds, counted(left.into(), "turn"), left <= total.div_ceil(5))
        });
        let time = self.allowances.time.map(|time| (Limit::Time, in_words(time.left), time.left <= time.total / 5));
        let kept = self.forecast().map_or(Money::ZERO, |forecast| forecast.report(0));
        let money = self.allowances.money.map(|money| {
            (
                Limit::Money,
                format!("{} of API cost", dollars(money.left)),
                (money.left - kept).times(5) <= money.total - kept,
            )
        });
        [rounds, time, money].into_iter().flatten()
    }

    fn statement(&self) -> Option<String> {
        let amounts: Vec<_> = self.remainders().map(|(_, amount, _)| amount).collect();
        let turn = self.settings.max_rounds.map_or("", |_| " A turn is one reply, with any number of tool calls.");
        (!amounts.is_empty()).then(|| format!("Limits: you have {} left for this task.{turn}", amounts.join(", ")))
    }

    fn reminder(&mut self) -> Option<String> {
        let due = self.remainders().filter(|(limit, _, is_low)| *is_low && !self.turn.limits.warned_of.contains(limit));
        let (limits, amounts): (Vec<_>, Vec<_>) = due.map(|(limit, amount, _)| (limit, amount)).unzip();
        self.turn.limits.warned_of.extend(limits);
        (!amounts.is_empty()).then(|| {
            format!(
                "You have only {} left. Finish what matters most, leave the files in a working state, and start \
                 nothing large.",
                amounts.join(" and ")
            )
        })
    }

    fn last_call_note(&self, limit: Limit) -> String {
        let is_stopped = self.turn.limits.stopped_after.is_some();
        let cause = match limit {
            Limit::Time if is_stopped => "The time is almost up, so the work under way was stopped.",
            Limit::Time => "The time is almost up.",
            Limit::Rounds => "No turn follows this one.",
            Limit::Money => "The budget is almost spent.",
        };
        let finish = match self.settings.structured_output_tries {
            _ if is_stopped => "Now,".to_owned(),
            Some(_) => format!("If the task is done, call {STRUCTURED_OUTPUT}. If not,"),
            None => "If the task is done, give your final answer. If not,".to_owned(),
        };
        let tools = self.history.prefix().map_or(&[][..], |prefix| prefix.tools());
        let report = match tools.iter().any(|tool| tool.name == GIVE_UP) {
            true => format!("call {GIVE_UP} with"),
            false => format!("reply with the word {UNFINISHED} and then"),
        };
        format!(
            "{cause} Make this your last reply, and keep it short. {finish} {report} a report: what you found, what is \
             done and what is left. That report is all that the user will get."
        )
    }
}

fn counted(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

fn in_words(time: Duration) -> String {
    match time.as_secs_f64().round() as u64 {
        seconds @ ..180 => counted(seconds, "second"),
        seconds => counted((seconds + 30) / 60, "minute"),
    }
}

fn dollars(money: Money) -> String {
    if money.dollars() < 0.1 { money.to_string() } else { format!("${:.2}", money.dollars()) }
}
