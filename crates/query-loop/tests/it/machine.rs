//! Drives the machine with arbitrary replies, faults and cancellations.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use agent_core::{
    compaction::{
        CompactedHistory, CompactedItem, CompactionDecision, CompactionJob, CompactionTrigger, ContextPressure,
    },
    context::TurnOverrides,
    message::Media,
    tool::TurnEffect,
    *,
};
use agent_query_loop::{
    Settings,
    machine::{Action, Allowance, Check, EarlyEnd, Halt, Input, Machine, TurnReport},
};
use agent_testkit::Rules;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

/// What the world answers to whichever action comes next.
#[derive(Clone, Debug)]
struct Move {
    halt: bool,
    error: Option<ModelErrorKind>,
    blocks: Vec<Block>,
    stop_reason: StopReason,
    output: ToolOutput,
    verdict: CheckOutcome,
    keep_newest: Option<usize>,
    attach: bool,
    /// A stop hook's objection, and its order to stop.
    hook: (Option<String>, Option<String>),
    /// Decides the kind of a turn that begins with this move.
    kind: u8,
    /// The hundredths of the time, and of the money, that pass with this move.
    spent: (u32, u32),
    /// Whether the driver stops a reply or a tool call to leave time for a report.
    too_slow: bool,
}

fn image() -> Block {
    let one_pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    Block::Image(Media::base64("image/png", one_pixel.to_owned()))
}

fn any_move() -> impl Strategy<Value = Move> {
    use {ModelErrorKind::*, StopReason as Stop};
    let call = (select(vec!["a", "b", "c", "", "x.y"]), select(vec![json!({}), json!({"n": 1}), json!([])]));
    let block = prop_oneof![
        select(vec!["words", "words", "", " \n", "<think>hm</think>", "UNFINISHED"]).prop_map(Block::text),
        Just(Block::thinking("thought", "")),
        call.prop_map(|(id, input)| Block::ToolUse(ToolUse::new(id, "Tool", input))),
    ];
    let too_long = PromptTooLong { tokens: Some(900), limit: Some(800) };
    let errors = vec![Server, InvalidRequest, ThinkingRejected, MediaRejected, BudgetExhausted, too_long, too_long];
    let stops = prop_oneof![
        6 => select(vec![Stop::EndTurn, Stop::ToolUse, Stop::MaxTokens, Stop::PauseTurn]),
        1 => select(vec![
            Stop::Refusal, Stop::ModelContextWindowExceeded, Stop::SchemaEnforcementFailed, Stop::ServerTimeout,
            Stop::Other("new".to_owned()),
        ]),
    ];
    let content = vec(select(vec![Block::text("out"), Block::text(""), image()]), 0..3);
    let effects = vec![
        TurnEffect::Answer(json!(1)),
        TurnEffect::WrongAnswer,
        TurnEffect::Interrupt,
        TurnEffect::GiveUp("stuck".into()),
    ];
    let output =
        (content, any::<bool>(), prop::option::weighted(0.1, select(effects))).prop_map(|(content, failed, effect)| {
            let mut output = ToolOutput::blocks(content);
            (output.is_error, output.effect) = (failed, effect);
            output
        });
    let against = [CheckOutcome::Block, CheckOutcome::Inform, CheckOutcome::End, CheckOutcome::Fail];
    let checks =
        prop_oneof![3 => Just(CheckOutcome::Pass), 2 => select(against.map(|make| make("why".into())).to_vec())];
    let hook = || prop::option::weighted(0.2, Just("why".to_owned()));
    let trouble = (prop::bool::weighted(0.03), prop::option::weighted(0.15, select(errors)));
    (
        trouble,
        vec(block, 0..5),
        stops,
        output,
        checks,
        prop::option::of(0..5_usize),
        (any::<bool>(), (hook(), hook()), 0..8_u8, (0..6_u32, 0..6_u32), prop::bool::weighted(0.05)),
    )
        .prop_map(
            |(
                (halt, error),
                blocks,
                stop_reason,
                output,
                verdict,
                keep_newest,
                (attach, hook, kind, spent, too_slow),
            )| {
                Move {
                    halt,
                    error,
                    blocks,
                    stop_reason,
                    output,
                    verdict,
                    keep_newest,
                    attach,
                    hook,
                    kind,
                    spent,
                    too_slow,
                }
            },
        )
}

struct DueWhenLong;

#[async_trait]
impl Compactor for DueWhenLong {
    async fn cap_output(&self, _: &ToolUse, output: ToolOutput, _: u64) -> ToolOutput {
        output
    }

    fn should_compact(&self, pressure: &ContextPressure<'_>) -> CompactionDecision {
        if pressure.items.len() > 20 {
            CompactionDecision::Compact(CompactionTrigger::Pressure)
        } else {
            CompactionDecision::NotNeeded
        }
    }

    async fn compact(
        &self,
        _: CompactionJob,
        _: &dyn Model,
        _: &dyn Observer,
    ) -> Result<Option<CompactedHistory>, ShrinkError> {
        Ok(None)
    }
}

/// A careless plan that may part calls from their results, which history must survive.
fn careless_plan(job: &CompactionJob, newest: usize) -> CompactedHistory {
    let kept = job.items[job.items.len().saturating_sub(newest)..].iter().map(|item| CompactedItem::Keep(item.id));
    let parts = kept.chain([CompactedItem::Digest(Message::user("digest"))]).collect();
    CompactedHistory::new(job.trigger, 2, 1, parts)
}

#[derive(Default)]
struct World {
    /// Made once, since it reads the table of models.
    rules: Rules,
    journal: Vec<Record>,
    running: VecDeque<ToolUse>,
    after_pause: bool,
    /// Whether a process may still be writing to the tree.
    is_busy: bool,
    /// The checks that have passed since anything but a final check could change the tree.
    passed: HashSet<Check>,
    /// Whether the model was told in its latest request that it must stop, or a paused reply left no place to tell it.
    was_told: bool,
    /// The replies since work was stopped for lack of time.
    replies_after_stop: Option<u32>,
}

impl World {
    /// Lets time and money pass, and answers as a driver that keeps the deadline does.
    fn drive(&mut self, machine: &mut Machine, action: Action, next: Move) -> Input {
        if let Some(time) = &mut machine.allowances.time {
            time.left = time.left.saturating_sub(time.total / 100 * next.spent.0);
        }
        if let Some(money) = &mut machine.allowances.money {
            money.left = money.left - Money::from_picos(money.total.picos() / 100).times(next.spent.1.into());
        }
        let stops = next.too_slow && machine.allowances.time.is_some() && machine.may_stop_work();
        match &action {
            Action::CallModel(request) => {
                assert!(request.max_tokens >= 256, "{} tokens hold no reply", request.max_tokens);
                assert!(
                    self.replies_after_stop.is_none_or(|replies| replies == 0),
                    "work went on after it was stopped"
                );
                let mut since_reply = request.messages.iter().rev().take_while(|message| message.role() == Role::User);
                let follows_pause = request.messages.last().is_some_and(|message| message.role() == Role::Assistant);
                self.was_told = follows_pause || since_reply.any(|message| message.text().contains("your last reply,"));
                if stops {
                    self.replies_after_stop = Some(0);
                    let texts = next.blocks.into_iter().filter(|block| block.as_text().is_some()).collect();
                    return Input::ReplyStopped(Some(Box::new(Reply::new(&request.model, texts))));
                }
                self.replies_after_stop =
                    self.replies_after_stop.map(|replies| replies + u32::from(next.error.is_none()));
            }
            Action::RunTools(_) if stops => {
                self.replies_after_stop = Some(0);
                machine.stop_work();
            }
            _ => {}
        }
        self.answer(action, next)
    }

    fn answer(&mut self, action: Action, next: Move) -> Input {
        if matches!(action, Action::RunTools(_) | Action::NextToolResult | Action::RunStopHooks { .. }) {
            self.is_busy = true;
            self.passed.clear();
        }
        match action {
            Action::CleanUp { .. } => {
                let mut report = TurnReport::default();
                report.change = next.halt.then(|| Err("no patch".to_owned()));
                // Not even the caller's review can make a success.
                report.review = next.attach.then(|| (End::Completed, "fine".to_owned()));
                Input::CleanedUp(Box::new(report))
            }
            Action::SyncJournal => Input::JournalSynced(if next.halt { Err("full".to_owned()) } else { Ok(()) }),
            _ if next.halt => Input::Halt(Halt::Interrupted),
            Action::CollectAttachments => {
                Input::Attachments(next.attach.then(|| Attachment::note("news").into()).into_iter().collect())
            }
            Action::Compact(job) => Input::Compacted(Ok(next.keep_newest.map(|newest| careless_plan(&job, newest)))),
            Action::CallModel(request) => Input::Replied { outcome: self.reply(&request, next), fell_back_to: None },
            Action::RunTools(calls) => {
                self.running = calls.into();
                self.answer(Action::NextToolResult, next)
            }
            Action::NextToolResult => {
                Input::ToolFinished(Box::new(CallOutcome::new(self.running.pop_front().unwrap(), next.output)))
            }
            Action::RunCheck(check) => {
                if !self.is_busy && matches!(next.verdict, CheckOutcome::Pass | CheckOutcome::End(_)) {
                    self.passed.insert(check);
                }
                // A check may leave a process behind too.
                self.is_busy = true;
                Input::Checked(next.verdict)
            }
            Action::RunStopHooks { .. } => Input::StopHooksRan { objection: next.hook.0, stop: next.hook.1 },
            Action::StopProcesses => {
                self.is_busy = false;
                Input::ProcessesStopped
            }
            Action::Finish(_) => unreachable!("the turn is over"),
        }
    }

    fn reply(&mut self, request: &Request, mut next: Move) -> Result<Box<Reply>, ModelError> {
        let rules = self.rules.clone().after_pause(self.after_pause);
        rules.validate_request(request).unwrap_or_else(|rejection| panic!("{rejection}: {:#?}", request.messages));
        if let Some(kind) = next.error {
            return Err(ModelError::new(kind, "scripted"));
        }
        // A model thinks before it speaks or calls.
        next.blocks.sort_by_key(|block| !block.is_thinking());
        if next.blocks.iter().any(Block::is_thinking) {
            rules.sign(request, &mut next.blocks);
        }
        let mut reply = Reply::new(&request.model, next.blocks);
        self.after_pause = next.stop_reason == StopReason::PauseTurn
            || (self.after_pause && next.stop_reason == StopReason::MaxTokens);
        reply.stop_reason = next.stop_reason;
        Ok(Box::new(reply))
    }

    /// Plays moves until the turn ends, which it must do at once when they run out and it is halted.
    fn play_turn(&mut self, machine: &mut Machine, moves: &mut impl Iterator<Item = Move>) -> TurnResult {
        let tools = vec![ToolSpec::new("Tool", "A tool.", json!({"type": "object"}))];
        let prefix = Entry::Prefix(Arc::new(Prefix::new(model::SystemPrompt::default(), tools)));
        let mut entries = Vec::from_iter(machine.history().prefix().is_none().then(|| prefix.into()));
        entries.push(UserEntry::prompt(vec![Block::text("task")]).into());
        let first = moves.next().expect("a turn begins only while moves are left");
        let mut input = match first.kind {
            0 => Input::Store(entries),
            1 if first.attach => Input::BeginCompaction { entries, focus: None },
            1 => Input::EndEarly(EarlyEnd::Answered("answer".to_owned())),
            _ => Input::Begin { entries, overrides: TurnOverrides::default() },
        };
        (self.is_busy, self.passed, self.replies_after_stop) = (true, HashSet::new(), None);
        loop {
            let halted = matches!(input, Input::Halt(_));
            let step = machine.step(input, Timestamp::UNIX_EPOCH);
            self.journal.extend(step.records);
            input = match step.action {
                Action::Finish(result) => return *result,
                action if !action.can_be_halted() => self.answer(action, moves.next().unwrap_or_else(|| first.clone())),
                _ if halted => panic!("a halted turn went on"),
                action => moves.next().map_or(Input::Halt(Halt::Timeout), |next| self.drive(machine, action, next)),
            };
        }
    }

    fn calls_and_results(&self) -> (Vec<&str>, Vec<&str>) {
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for record in &self.journal {
            match &record.entry {
                Entry::Reply(reply) => calls.extend(reply.message.tool_uses().map(|call| call.id.as_str())),
                Entry::User(user) => {
                    results.extend(user.message.tool_results().map(|result| result.tool_use_id.as_str()))
                }
                _ => {}
            }
        }
        (calls, results)
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn requests_are_valid_calls_are_answered_and_success_means_passed_checks(
        moves in vec(any_move(), 0..80),
        max_rounds in prop::option::of(1..12_u32),
        structured_output_tries in prop::option::weighted(0.2, 1..4_u32),
        (before_hooks, finals) in (0..3_usize, 0..4_usize),
        (has_deadline, has_budget, is_subagent) in any::<(bool, bool, bool)>(),
    ) {
        let mut settings = Settings::default();
        (settings.max_rounds, settings.structured_output_tries) = (max_rounds, structured_output_tries);
        let mut machine = Machine::new(settings, Arc::default(), Id::from_bits(1), History::default(), Id::from_bits(2));
        machine.compactor = Some(Arc::new(DueWhenLong));
        (machine.stop_checks, machine.final_checks) = (before_hooks, finals);
        let (time, money) = (Duration::from_secs(600), Money::from_dollars(0.2).unwrap());
        machine.allowances.time = has_deadline.then(|| Allowance::new(time, time));
        machine.allowances.money = has_budget.then(|| Allowance::new(money, money));
        machine.is_subagent = is_subagent;
        let (mut world, mut moves) = (World::default(), moves.into_iter().peekable());
        while moves.peek().is_some() {
            let result = world.play_turn(&mut machine, &mut moves);
            prop_assert_eq!(result.is_success(), result.error.is_none());
            prop_assert!(result.rounds <= max_rounds.unwrap_or(u32::MAX));
            prop_assert!(result.end != End::MaxRounds || world.was_told);
            prop_assert!(result.end.class() != EndClass::Limit || result.rounds == 0 || is_subagent || !result.text.is_empty());
            if result.is_success() {
                prop_assert_eq!(world.replies_after_stop, None);
                prop_assert!(structured_output_tries.is_none() || result.structured_output.is_some() || result.rounds == 0);
                prop_assert!((0..finals).all(|index| world.passed.contains(&Check::Final(index))));
            }
            let (calls, results) = world.calls_and_results();
            prop_assert_eq!(calls, results);
            let replayed: History = world.journal.iter().collect();
            prop_assert_eq!(replayed.messages(), machine.history().messages());
        }
    }
}
