//! The journal and the saved outputs. What is written is checked: each call has one result, in order.

use std::{
    collections::VecDeque,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use agent_core::{
    Entry, History, ItemKind, Journal, Message, OutputStore, Record, StateChange, StopReason, async_trait,
};

use crate::world::World;

#[derive(Default)]
pub(crate) struct Disk {
    pub records: Vec<Record>,
    /// Whether writes fail, which lasts until the process has ended.
    pub is_full: bool,
    pub epoch: u32,
    /// The user's words and the project's rules.
    pub pinned: Vec<Message>,
    /// The calls on record that have no result, each with whether it has been run.
    pub open_calls: VecDeque<(String, bool)>,
    pub last_reply_paused: bool,
    pub attempts: crate::attempts::AttemptLog,
}

impl Disk {
    fn write(&mut self, record: &Record) {
        let is_result = matches!(&record.entry, Entry::User(user) if user.kind == ItemKind::ToolResult);
        let is_work = matches!(&record.entry, Entry::State(changes) if matches!(changes[..], [StateChange::Work(_)]));
        let may_come_between = is_result || is_work || matches!(record.entry, Entry::Cost(_));
        assert!(may_come_between || self.open_calls.is_empty(), "{:?} got no result", self.open_calls);
        match &record.entry {
            Entry::Prefix(_) | Entry::Compaction(_) | Entry::Repair(_) => self.epoch += 1,
            Entry::Reply(reply) => {
                self.open_calls = reply.message.tool_uses().map(|call| (call.id.clone(), false)).collect();
                self.last_reply_paused = reply.stop_reason == StopReason::PauseTurn;
            }
            Entry::User(user) if matches!(user.kind, ItemKind::Prompt | ItemKind::Rules) => {
                self.pinned.push(user.message.clone());
            }
            Entry::User(user) => user.message.tool_results().for_each(|result| {
                let due = self.open_calls.pop_front().map(|(id, _)| id);
                assert_eq!(due.as_ref(), Some(&result.tool_use_id), "a result came twice or out of order");
            }),
            _ => {}
        }
        self.records.push(record.clone());
        if self.attempts.write(&record.entry) {
            let history = History::from_iter(&self.records);
            let pinned = history.items().iter().filter(|item| matches!(item.kind, ItemKind::Prompt | ItemKind::Rules));
            (self.epoch, self.pinned) = (self.epoch + 1, pinned.map(|item| item.message.clone()).collect());
            let is_kept = |record: &Record| match &record.entry {
                Entry::User(user) if user.kind == ItemKind::Prompt => self.pinned.contains(&user.message),
                _ => true,
            };
            assert!(self.records.iter().all(is_kept), "a new attempt lost the user's words");
        }
    }
}

#[async_trait]
impl Journal for World {
    async fn append(&self, records: &[Record]) -> io::Result<()> {
        {
            let mut state = self.state();
            state.disk.is_full |= state.percent(1) && state.percent(15);
            if state.disk.is_full {
                state.trace(format_args!("the disk is full"));
                return Err(io::ErrorKind::StorageFull.into());
            }
            records.iter().for_each(|record| state.disk.write(record));
        }
        self.step().await;
        Ok(())
    }
}

#[async_trait]
impl OutputStore for World {
    fn folder(&self) -> &Path {
        Path::new("/saved")
    }

    fn path_for(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    async fn create(&self, _: &str, _: u64) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn save(&self, name: &str, _: String) -> io::Result<PathBuf> {
        self.step().await;
        if self.state().percent(5) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(self.path_for(name)) }
    }
}
