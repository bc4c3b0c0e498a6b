use std::{collections::VecDeque, sync::Arc};

use agent_core::{
    Block, CallOutcome, Event, EventKind, RequestInfo, ToolContext, ToolExecutor, ToolOutput, ToolSpec, ToolUse,
    TurnResult, async_trait,
    event::RoundReason,
    message::Media,
    tool::{ToolBatch, TurnEffect},
};
use agent_query_loop::{EngineBuilder, Prompt, QueryEngine, Settings};
use agent_testkit::{Answer, ScriptedModel, call};
use futures_util::StreamExt;
use serde_json::json;

/// `Echo` gives its `text`, `Look` a new image, `Wait` ends only when the turn is cancelled, `GiveUp` (not on offer) gives up,
/// and `Answer` gives or fumbles the value.
struct Tools;

struct Batch(VecDeque<ToolUse>, ToolContext);

#[async_trait]
impl ToolExecutor for Tools {
    async fn specs(&self) -> Vec<ToolSpec> {
        ["Echo", "Wait", "Answer"].map(|name| ToolSpec::new(name, "A test tool.", json!({"type": "object"}))).into()
    }

    fn begin(&self, context: ToolContext) -> Box<dyn ToolBatch> {
        Box::new(Batch(VecDeque::new(), context))
    }
}

#[async_trait]
impl ToolBatch for Batch {
    fn preview(&mut self, _: &ToolUse) {}

    fn commit(&mut self, calls: Vec<ToolUse>) {
        self.0 = calls.into();
    }

    async fn next(&mut self) -> Option<CallOutcome> {
        let call = self.0.pop_front()?;
        let mut output = ToolOutput::text(call.input["text"].as_str().unwrap_or_default());
        match call.name.as_str() {
            "Wait" => {
                self.1.scope.events.emit(EventKind::ToolStarted(call.clone())).await;
                self.1.scope.cancel.cancelled().await;
                output = ToolOutput::error("cancelled");
            }
            "Look" => {
                let mut image = Media::base64("image/png", String::new());
                image.source = json!({"type": "url", "url": format!("https://example.com/{}.png", call.id)});
                output = ToolOutput::blocks(vec![Block::Image(image)]);
            }
            "Answer" if call.input["n"].is_number() => output.effect = Some(TurnEffect::Answer(call.input.clone())),
            "GiveUp" => output.effect = Some(TurnEffect::GiveUp(output.to_text())),
            "Answer" => output.effect = Some(TurnEffect::WrongAnswer),
            _ => {}
        }
        Some(CallOutcome::new(call, output))
    }
}

pub(crate) fn echo(text: impl Into<String>) -> Answer {
    call("Echo", json!({"text": text.into()}))
}

pub(crate) fn engine(model: &ScriptedModel) -> EngineBuilder {
    QueryEngine::builder(model.clone(), "/work").tools(Arc::new(Tools))
}

pub(crate) fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    change(&mut settings);
    settings
}

pub(crate) struct TurnEvents(pub Vec<Event>);

impl TurnEvents {
    pub(crate) async fn of(engine: &mut QueryEngine, prompt: impl Into<Prompt>) -> Self {
        Self(engine.submit(prompt).collect().await)
    }

    pub(crate) fn result(&self) -> &TurnResult {
        assert_eq!(self.0.iter().filter_map(Event::turn_result).count(), 1);
        self.0.last().and_then(Event::turn_result).expect("the result comes last")
    }

    pub(crate) fn reasons(&self) -> Vec<RoundReason> {
        let reason = |event: &Event| match event.kind {
            EventKind::RequestStarted(RequestInfo { reason, .. }) => reason,
            _ => None,
        };
        self.0.iter().filter_map(reason).collect()
    }
}
