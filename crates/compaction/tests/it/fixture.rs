//! A conversation to compact, a store in memory and a model with one answer.

use std::{
    collections::HashMap,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use agent_core::{
    compaction::{CompactedHistory, CompactedItem, CompactionJob, CompactionTrigger},
    *,
};
use serde_json::{Value, json};

pub(crate) const MODEL: &str = "claude-sonnet-5-6";
pub(crate) const RULES: &str = "Never touch the vendored code.";
pub(crate) const TASK: &str = "Make the lexer keep comments.";

#[derive(Default)]
pub(crate) struct Talk {
    pub(crate) history: History,
    records: u128,
    calls: usize,
}

impl Talk {
    pub(crate) fn new() -> Self {
        let mut talk = Self::default();
        talk.say(ItemKind::Rules, RULES);
        talk.say(ItemKind::Prompt, TASK);
        talk
    }

    pub(crate) fn record(&mut self, entry: Entry) {
        self.records += 1;
        self.history.apply(&Record::new(Id::from_bits(self.records), Timestamp::UNIX_EPOCH, entry));
    }

    pub(crate) fn say(&mut self, kind: ItemKind, text: &str) {
        self.record(Entry::User(UserEntry::new(kind, Message::user(text))));
    }

    /// A reply with these words and calls, and the calls' results.
    pub(crate) fn round(&mut self, words: &str, calls: Vec<(&str, Value, Block)>) {
        let mut blocks = vec![Block::thinking("Let me see. ".repeat(40), "signature"), Block::text(words)];
        let mut results = Vec::new();
        for (tool, input, output) in calls {
            self.calls += 1;
            let id = format!("call_{}", self.calls);
            blocks.push(Block::ToolUse(ToolUse::new(&id, tool, input)));
            results.push(ToolResult::new(id, vec![output], false));
        }
        self.record(Entry::Reply(Reply::new(MODEL, blocks)));
        results.into_iter().for_each(|result| self.record(Entry::User(UserEntry::result(result))));
    }

    pub(crate) fn step(&mut self, number: usize, lines: usize) {
        let call = ("Bash", json!({"command": format!("show {number}")}), Block::text(output(number, lines)));
        self.round(&format!("Looking at {number}."), vec![call]);
    }

    pub(crate) fn with_steps(count: usize, lines: usize) -> Self {
        let mut talk = Self::new();
        (0..count).for_each(|number| talk.step(number, lines));
        talk
    }

    pub(crate) fn apply_compaction(&mut self, parts: Vec<CompactedItem>) {
        self.record(Entry::Compaction(CompactedHistory::new(CompactionTrigger::Pressure, 0, 0, parts)));
    }

    pub(crate) fn job(&self, trigger: CompactionTrigger, window: u64) -> CompactionJob {
        CompactionJob::new(trigger, &self.history, self.history.request(MODEL), window, Catalog::default().facts(MODEL))
    }
}

/// Distinct lines of about 14 tokens each.
pub(crate) fn output(number: usize, lines: usize) -> String {
    (0..lines).map(|line| format!("output {number:04} line {line:04} with some words to fill it\n")).collect()
}

/// All the text that a model would read.
pub(crate) fn visible(messages: &[Message]) -> String {
    let texts = messages.iter().flat_map(Message::content).map(|block| match block {
        Block::ToolResult(result) => text_of(&result.content),
        Block::ToolUse(call) => call.input.to_string(),
        _ => block.as_text().unwrap_or_default().to_owned(),
    });
    texts.collect::<Vec<_>>().join("\n")
}

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) files: Mutex<HashMap<PathBuf, String>>,
    pub(crate) full: bool,
}

impl Store {
    pub(crate) fn full() -> Arc<Self> {
        Arc::new(Self { full: true, ..Self::default() })
    }
}

#[async_trait]
impl OutputStore for Store {
    fn folder(&self) -> &Path {
        Path::new("/saved")
    }

    fn path_for(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    async fn create(&self, _: &str, _: u64) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn save(&self, name: &str, text: String) -> io::Result<PathBuf> {
        if self.full {
            return Err(io::Error::other("the disk is full"));
        }
        self.files.lock().unwrap().extend([(self.path_for(name), text)]);
        Ok(self.path_for(name))
    }
}

pub(crate) struct Summariser {
    answer: Result<Reply, ModelError>,
    pub(crate) asked: Mutex<Vec<Request>>,
}

impl Summariser {
    pub(crate) fn new(answer: Result<Reply, ModelError>) -> Self {
        Self { answer, asked: Mutex::default() }
    }

    pub(crate) fn saying(text: &str) -> Self {
        let call = Block::ToolUse(ToolUse::new("stray", "Bash", json!({})));
        Self::new(Ok(Reply::new(MODEL, vec![Block::text(text), call])))
    }

    pub(crate) fn times_asked(&self) -> usize {
        self.asked.lock().unwrap().len()
    }
}

#[async_trait]
impl Model for Summariser {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        self.asked.lock().unwrap().push(request);
        for block in self.answer.iter().flat_map(|reply| reply.message.content()) {
            observer.observe(ModelEvent::Block(block.clone())).await;
        }
        self.answer.clone()
    }
}
