//! Tools, context, attachments and a stop check.

use std::{collections::VecDeque, sync::Arc};

use agent_core::{
    Attachment, AttachmentSource, Block, CallOutcome, CheckOutcome, ContextSource, Message, Model, OutputKind, Request,
    RequestPurpose, RoundContext, Scope, StateChange, StopCheck, ToolContext, ToolExecutor, ToolOutput, ToolSpec,
    ToolUse, Unobserved, async_trait,
    context::InitialContext,
    message::Media,
    model::SystemPrompt,
    tool::{ToolBatch, TurnEffect},
};
use serde_json::json;

use crate::{setup::MODEL, world::World};

const ONE_PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

#[derive(Clone)]
pub(crate) struct Tools {
    pub world: World,
    /// The engine's own model, so that `Delegate` competes for its budget as subagents do.
    pub model: Arc<dyn Model>,
}

struct Batch {
    tools: Tools,
    context: ToolContext,
    calls: VecDeque<ToolUse>,
}

#[async_trait]
impl ToolExecutor for Tools {
    async fn specs(&self) -> Vec<ToolSpec> {
        self.world.step().await;
        let extra = self.world.state().percent(3).then_some("Newcomer");
        let names = ["Delegate", "GiveUp", "Poll", "Read", "Run", "Write"].into_iter().chain(extra);
        names.map(|name| ToolSpec::new(name, "A tool.", json!({"type": "object"}))).collect()
    }

    fn begin(&self, context: ToolContext) -> Box<dyn ToolBatch> {
        Box::new(Batch { tools: self.clone(), context, calls: VecDeque::new() })
    }
}

#[async_trait]
impl ToolBatch for Batch {
    fn preview(&mut self, _: &ToolUse) {}

    fn commit(&mut self, calls: Vec<ToolUse>) {
        self.calls = calls.into();
    }

    async fn next(&mut self) -> Option<CallOutcome> {
        let call = self.calls.pop_front()?;
        let output = self.context.scope.cancel.run_until_cancelled(self.tools.run(&call)).await;
        Some(CallOutcome::new(call, output.unwrap_or_else(|| ToolOutput::error("Cancelled."))))
    }
}

impl Tools {
    async fn run(&self, call: &ToolUse) -> ToolOutput {
        {
            let mut state = self.world.state();
            let due = state.disk.open_calls.front_mut().filter(|(id, _)| *id == call.id);
            let (_, has_run) = due.expect("a call runs only once it, and every result before it, is on record");
            assert!(!std::mem::replace(has_run, true), "{} ran twice", call.id);
            state.count("calls");
            state.write_file();
        }
        self.world.step().await;
        if call.name == "Delegate" {
            tokio::join!(biased; self.side_request(), self.side_request(), self.side_request());
        }
        let mut state = self.world.state();
        let mut output = match state.rng.u32(..100) {
            _ if call.name == "Poll" => ToolOutput::text("Not yet."),
            0..3 => ToolOutput::text(""),
            3..10 => ToolOutput::error(state.text(20)),
            10..13 => ToolOutput::blocks(vec![Block::Image(Media::base64("image/png", ONE_PIXEL.to_owned()))]),
            13..16 => ToolOutput::text(state.text_within(1.5)),
            _ => {
                let share = if state.setup.window() > 100_000 { 0.05 } else { 0.3 };
                ToolOutput::text(state.text_within(share))
            }
        };
        match call.name.as_str() {
            "GiveUp" => output.effect = Some(TurnEffect::GiveUp("Half is done.".to_owned())),
            "Read" => output.kind = OutputKind::File,
            "Run" => output.kind = OutputKind::Command,
            "Write" => {
                let path = format!("/work/{}.rs", state.rng.u32(..50)).into();
                output.changes.push(StateChange::FileChanged { path, added: 1, removed: 0 });
            }
            _ => {}
        }
        output
    }

    async fn side_request(&self) {
        let mut request = Request::new(MODEL, Arc::default(), vec![Message::user(self.world.state().text_within(0.1))]);
        request.purpose = RequestPurpose::Background;
        // Only what it costs matters.
        let _ = self.model.call(request, &Unobserved).await;
    }
}

#[async_trait]
impl ContextSource for World {
    async fn gather(&self, _: &Scope) -> InitialContext {
        self.step().await;
        let mut state = self.state();
        let system = SystemPrompt::new(state.text(200));
        InitialContext::new(system, vec![Attachment::rules(state.text_within(0.1))])
    }
}

#[async_trait]
impl AttachmentSource for World {
    async fn collect(&self, _: &RoundContext) -> Vec<Attachment> {
        self.step().await;
        let mut state = self.state();
        let note = state.percent(10).then(|| Attachment::note(state.text_within(0.2)));
        let rules = state.percent(2).then(|| Attachment::rules(state.text(30)));
        note.into_iter().chain(rules).collect()
    }
}

#[async_trait]
impl StopCheck for World {
    async fn check(&self, _: &Scope) -> CheckOutcome {
        self.step().await;
        let mut state = self.state();
        if state.percent(10) {
            return CheckOutcome::Block(state.text_within(0.1));
        }
        if state.percent(3) {
            return CheckOutcome::Inform(state.text_within(0.5));
        }
        state.stop_passed = true;
        CheckOutcome::Pass
    }
}
