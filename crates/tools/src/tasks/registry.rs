use std::{collections::HashSet, fmt, sync::Arc};

use agent_core::{
    Attachment, AttachmentSource, CancellationToken, CheckOutcome, RoundContext, Scope, StateChange, StopCheck,
    event::BackgroundTask,
};
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::slot::{STOP_WAIT, Slot};

const MAX_SUBAGENTS: usize = 20;
const MAX_COMMANDS: usize = 50;
const MAX_DESCRIPTION_CHARS: usize = 200;
const GONE: &str = "These background tasks ended with the earlier run of this conversation. No report will come from \
    them, and their work may be incomplete. Check what they did, and start again any that you still need:";

/// The background commands and subagents of a conversation and of its subagents. Cheap to clone.
///
/// Give it to the engine as an [`AttachmentSource`], which tells the model once of each background task that has
/// ended, and as a [`StopCheck`], which holds a turn open for its background subagents and never for commands.
/// After a resume it also tells the model which tasks ended with the earlier process.
/// A subagent may share its parent's: each hears only of the tasks that it started, and these end with it.
/// Dropping the last clone stops every task.
#[derive(Clone, Default)]
pub struct Tasks(Arc<Owner>);

/// Running tasks share the registry but not its owner, so that they do not keep themselves alive.
#[derive(Default)]
struct Owner(Arc<Registry>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.cancel(|_| true);
    }
}

#[derive(Default)]
pub(super) struct Registry {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    shut_down: bool,
    live: Vec<Live>,
    untold: Vec<News>,
    /// Tasks whose reports the stop check has given. Its verdict cannot change the work state, so the next round does.
    reported: HashSet<String>,
}

pub(super) struct Live {
    task: BackgroundTask,
    /// The subagent that started it; `None` for the main conversation.
    pub(super) starter: Option<String>,
    cancel: CancellationToken,
}

struct News {
    task: BackgroundTask,
    starter: Option<String>,
    text: String,
}

fn speaker(scope: &Scope) -> Option<&str> {
    scope.subagent.as_ref().map(|subagent| subagent.id.as_str())
}

impl Tasks {
    /// A registry with no tasks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops a task and waits, 3 seconds at most, until it has ended. Returns whether it was running.
    pub async fn stop(&self, id: &str) -> bool {
        self.registry().stop(|live| live.task.id == id).await
    }

    /// Stops every task, waits 3 seconds at most until they have ended, and refuses new ones.
    pub async fn shutdown(&self) {
        self.registry().state().shut_down = true;
        self.stop_all().await;
    }

    /// Stops every task and waits, 3 seconds at most, until they have ended.
    pub async fn stop_all(&self) {
        self.registry().stop(|_| true).await;
    }

    /// Takes a place for a task, which `cancel` stops. The error is for the model.
    pub(crate) fn reserve(
        &self,
        mut task: BackgroundTask,
        scope: &Scope,
        cancel: CancellationToken,
    ) -> Result<Slot, String> {
        let mut state = self.registry().state();
        if state.shut_down {
            return Err("The conversation is ending, so no task can start.".to_owned());
        }
        let is_subagent = task.subagent.is_some();
        let (limit, sort) = if is_subagent { (MAX_SUBAGENTS, "subagents") } else { (MAX_COMMANDS, "commands") };
        if state.live.iter().filter(|live| live.task.subagent.is_some() == is_subagent).count() >= limit {
            return Err(format!("{limit} {sort} are running, which is the limit. Let one end, or use TaskStop."));
        }
        task.description = task.description.chars().take(MAX_DESCRIPTION_CHARS).collect();
        let starter = speaker(scope).map(str::to_owned);
        state.live.push(Live { task: task.clone(), starter, cancel: cancel.clone() });
        Ok(Slot { registry: self.registry().clone(), task, events: scope.events.clone(), cancel })
    }

    /// Stops a task that this scope's model started, and does not tell it again. The error lists its tasks.
    pub(super) async fn stop_own(&self, id: &str, scope: &Scope) -> Result<(), Vec<String>> {
        let registry = self.registry();
        let is_own = |live: &Live| live.starter.as_deref() == speaker(scope);
        if !registry.stop(|live| live.task.id == id && is_own(live)).await {
            return Err(registry.state().live.iter().filter(|live| is_own(live)).map(|l| l.task.id.clone()).collect());
        }
        registry.state().untold.retain(|news| news.task.id != id);
        Ok(())
    }

    fn registry(&self) -> &Arc<Registry> {
        &self.0.0
    }
}

impl Registry {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn cancel(&self, chosen: impl Fn(&Live) -> bool) -> bool {
        self.state().live.iter().filter(|live| chosen(live)).inspect(|live| live.cancel.cancel()).count() > 0
    }

    pub(super) async fn stop(&self, chosen: impl Fn(&Live) -> bool) -> bool {
        let any = self.cancel(&chosen);
        // Past this wait the work has been dropped, and only its last event is left to deliver.
        let _ = tokio::time::timeout(STOP_WAIT, self.until_none(&chosen)).await;
        any
    }

    async fn until_none(&self, chosen: impl Fn(&Live) -> bool) {
        loop {
            let changed = self.changed.notified();
            if !self.state().live.iter().any(&chosen) {
                return;
            }
            changed.await;
        }
    }

    /// Frees a task's place and keeps `news` of it for whoever started it, if they are still there.
    pub(super) fn release(&self, id: &str, news: Option<String>) {
        let mut state = self.state();
        let Some(place) = state.live.iter().position(|live| live.task.id == id) else { return };
        let Live { task, starter, .. } = state.live.remove(place);
        state.untold.retain(|news| news.starter.as_deref() != Some(id));
        state.untold.extend(news.map(|text| News { task, starter, text }));
        self.changed.notify_waiters();
    }
}

impl State {
    fn take_news(&mut self, scope: &Scope, chosen: impl Fn(&BackgroundTask) -> bool) -> Vec<News> {
        let is_due = |news: &mut News| news.starter.as_deref() == speaker(scope) && chosen(&news.task);
        self.untold.extract_if(.., is_due).collect()
    }

    /// Accounts for the tasks that the model believes to be running and that this process does not have.
    fn take_gone(&mut self, round: &RoundContext) -> Option<Attachment> {
        let mut gone = Attachment::note("");
        for (id, description) in &round.state.background_tasks {
            let mut known = self.live.iter().map(|live| &live.task).chain(self.untold.iter().map(|news| &news.task));
            if known.any(|task| task.id == *id) {
                continue;
            }
            gone.changes.push(StateChange::TaskEnded(id.clone()));
            if !self.reported.remove(id) {
                gone.text += &format!("\n- {id} ({description})");
            }
        }
        if !gone.text.is_empty() {
            gone.text.insert_str(0, GONE);
        }
        (!gone.changes.is_empty()).then_some(gone)
    }
}

#[async_trait]
impl AttachmentSource for Tasks {
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        let mut state = self.registry().state();
        let gone = state.take_gone(round);
        let tell = |news: News| Attachment::note(news.text).with(StateChange::TaskEnded(news.task.id));
        gone.into_iter().chain(state.take_news(&round.scope, |_| true).into_iter().map(tell)).collect()
    }
}

#[async_trait]
impl StopCheck for Tasks {
    async fn check(&self, scope: &Scope) -> CheckOutcome {
        let registry = self.registry();
        let ended =
            registry.until_none(|live| live.task.subagent.is_some() && live.starter.as_deref() == speaker(scope));
        if scope.cancel.run_until_cancelled(ended).await.is_none() {
            return CheckOutcome::Pass;
        }
        let mut state = registry.state();
        let news = state.take_news(scope, |task| task.subagent.is_some());
        let (ids, reports): (Vec<_>, Vec<_>) = news.into_iter().map(|news| (news.task.id, news.text)).unzip();
        state.reported.extend(ids);
        if reports.is_empty() { CheckOutcome::Pass } else { CheckOutcome::Inform(reports.join("\n\n")) }
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.registry().state().live.iter().map(|live| &live.task.id)).finish()
    }
}
