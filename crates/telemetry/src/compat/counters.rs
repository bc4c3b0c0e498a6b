use std::path::Path;

use agent_core::{
    CallOutcome, Charge, Event, EventKind, Id, ModelEvent, StateChange,
    tool::names::{BASH, EDIT, NOTEBOOK_EDIT, WRITE},
};
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Meter},
};

use super::{commands, decision, session_of};
use crate::{redactor::Redactor, settings::Compat};

const EDIT_TOOLS: [&str; 3] = [EDIT, WRITE, NOTEBOOK_EDIT];

pub(crate) struct Counters {
    sessions: Counter<u64>,
    tokens: Counter<u64>,
    cost: Counter<f64>,
    lines: Counter<u64>,
    commits: Counter<u64>,
    pull_requests: Counter<u64>,
    edit_decisions: Counter<u64>,
    active_time: Counter<f64>,
    common: Vec<KeyValue>,
    session: Option<Id>,
    include_session_id: bool,
    redactor: Redactor,
}

impl Counters {
    pub(crate) fn new(meter: &Meter, compat: &Compat, redactor: Redactor) -> Self {
        let counter = |name| meter.u64_counter(name).build();
        Self {
            sessions: counter("claude_code.session.count"),
            tokens: meter.u64_counter("claude_code.token.usage").with_unit("tokens").build(),
            cost: meter.f64_counter("claude_code.cost.usage").with_unit("USD").build(),
            lines: counter("claude_code.lines_of_code.count"),
            commits: counter("claude_code.commit.count"),
            pull_requests: counter("claude_code.pull_request.count"),
            edit_decisions: counter("claude_code.code_edit_tool.decision"),
            active_time: meter.f64_counter("claude_code.active_time.total").with_unit("s").build(),
            common: compat.attributes.clone(),
            session: None,
            include_session_id: compat.session_on_metrics,
            redactor,
        }
    }

    pub(crate) fn observe(&mut self, event: &Event) {
        if let Some(session) = session_of(event)
            && self.session.replace(session) != Some(session)
        {
            self.sessions.add(1, &self.labels([]));
        }
        if let Some(result) = event.turn_result() {
            self.active_time.add(result.duration.as_secs_f64(), &self.labels([KeyValue::new("type", "cli")]));
        }
        match &event.kind {
            EventKind::Model(ModelEvent::Charged(charge)) => self.record_charge(charge),
            EventKind::ToolFinished(outcome) => self.record_tool_call(outcome),
            _ => {}
        }
    }

    fn record_charge(&self, Charge { model, tokens, cost, .. }: &Charge) {
        let model = KeyValue::new("model", self.redactor.name(model));
        for (kind, count) in [
            ("input", tokens.input),
            ("output", tokens.output),
            ("cacheRead", tokens.cache_read),
            ("cacheCreation", tokens.cache_write()),
        ] {
            self.tokens.add(count, &self.labels([KeyValue::new("type", kind), model.clone()]));
        }
        if let Some(cost) = cost {
            self.cost.add(cost.dollars(), &self.labels([model]));
        }
    }

    fn record_tool_call(&self, outcome: &CallOutcome) {
        let CallOutcome { call, output, .. } = outcome;
        for change in &output.changes {
            if let StateChange::FileChanged { added, removed, .. } = change {
                self.lines.add(*added, &self.labels([KeyValue::new("type", "added")]));
                self.lines.add(*removed, &self.labels([KeyValue::new("type", "removed")]));
            }
        }
        if EDIT_TOOLS.contains(&call.name.as_str()) {
            let file = call.input["file_path"].as_str().or(call.input["notebook_path"].as_str()).unwrap_or_default();
            let about = [KeyValue::new("tool_name", call.name.clone()), KeyValue::new("language", language(file))];
            self.edit_decisions.add(1, &self.labels(about.into_iter().chain(decision(outcome))));
        }
        if let Some(script) = call.input["command"].as_str().filter(|_| call.name == BASH && !output.is_error) {
            let made =
                [(&self.commits, commands::commits(script)), (&self.pull_requests, commands::pull_requests(script))];
            for (counter, count) in made.into_iter().filter(|(_, count)| *count > 0) {
                counter.add(count, &self.labels([]));
            }
        }
    }

    fn labels(&self, extra: impl IntoIterator<Item = KeyValue>) -> Vec<KeyValue> {
        let session =
            self.session.filter(|_| self.include_session_id).map(|id| KeyValue::new("session.id", id.to_string()));
        self.common.iter().cloned().chain(session).chain(extra).collect()
    }
}

fn language(file: &str) -> &'static str {
    match Path::new(file).extension().and_then(|extension| extension.to_str()).unwrap_or_default() {
        "c" | "h" => "C",
        "cc" | "cpp" | "hpp" => "C++",
        "cs" => "C#",
        "css" => "CSS",
        "go" => "Go",
        "html" => "HTML",
        "java" => "Java",
        "js" | "jsx" | "cjs" | "mjs" => "JavaScript",
        "json" => "JSON",
        "kt" => "Kotlin",
        "md" => "Markdown",
        "php" => "PHP",
        "py" | "ipynb" => "Python",
        "rb" => "Ruby",
        "rs" => "Rust",
        "sh" => "Shell",
        "sql" => "SQL",
        "swift" => "Swift",
        "toml" => "TOML",
        "ts" | "tsx" => "TypeScript",
        "yaml" | "yml" => "YAML",
        _ => "unknown",
    }
}
