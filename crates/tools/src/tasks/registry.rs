use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Duration};

use agent_core::{
    Attachment, AttachmentSource, CancellationToken, CheckOutcome, RoundContext, Scope, StateChange, StopCheck,
    async_trait, event::BackgroundTask,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    Service,
    slot::{STOP_WAIT, TaskSlot},
};

const MAX_SUBAGENTS: usize = 20;
const MAX_COMMANDS: usize = 50;
/// How many ended tasks, and how many commands that left processes, are remembered.
const MAX_REMEMBERED: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 200;
const LOST_TASKS: &str = "These background tasks ended with the earlier run of this conversation. No report will come from \
    them, and their work may be incomplete. Check what they did, and start again any that you still need:";
const STILL_RUNNING: &str = "These background commands still run, and nothing waits for them. If your answer depends on \
    one, wait for it. Then give your whole final answer again.";

/// The background commands and subagents of a conversation and of its subagents. Cheap to clone.
///
/// Give it to the engine as an [`AttachmentSource`], which tells the model once of each background task that has ended,
/// also with an earlier process. Give it as a [`StopCheck`] too, which holds a turn open for background subagents, and
/// tells a model that stops, once for each command, that it still runs. A subagent may share its parent's registry: each is notified only of the tasks that it started,
/// and these end with it. Dropping the last clone stops every task.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Tasks")]
pub struct Tasks(Arc<CancelOnDrop>);

/// Cancels every task on drop. Tasks hold the registry but not this guard, so they cannot keep themselves alive.
#[derive(Default)]
struct CancelOnDrop(Arc<Registry>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel(|_| true);
    }
}

#[derive(Default)]
pub(super) struct Registry {
    state: Mutex<RegistryState>,
    changed: Notify,
    /// Cancelled at shutdown, before the tasks are.
    run_ended: CancellationToken,
}

#[derive(Default)]
struct RegistryState {
    shut_down: bool,
    live: Vec<RunningTask>,
    undelivered: Vec<Notification>,
    /// Tasks that the stop check has reported. A check cannot change the work state, so the next round marks them
    /// ended.
    reported: HashSet<String>,
    followed: Vec<FollowedTask>,
    services: Vec<Service>,
    notices: Vec<String>,
}

/// A background task, running or ended, that `TaskOutput` can ask about.
#[derive(Clone)]
pub(super) struct FollowedTask {
    id: String,
    owner: Option<String>,
    /// A command's output file, and how much of it the model has seen.
    pub(super) log: Option<(PathBuf, u64)>,
    /// How the task ended, once it has.
    pub(super) ending: Option<String>,
    /// Whether the stop check has told the model that the command still runs.
    is_warned_of: bool,
}

pub(super) struct RunningTask {
    task: BackgroundTask,
    /// The subagent that started the task; `None` for the main conversation.
    pub(super) owner: Option<String>,
    cancel: CancellationToken,
}

struct Notification {
    task: BackgroundTask,
    owner: Option<String>,
    text: String,
}

fn subagent_id(scope: &Scope) -> Option<&str> {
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
        self.registry().state.lock().shut_down = true;
        self.note_services().await;
        self.registry().run_ended.cancel();
        self.stop_all().await;
    }

    /// Stops every task and waits, 3 seconds at most, until they have ended.
    pub async fn stop_all(&self) {
        self.note_services().await;
        self.registry().stop(|_| true).await;
    }

    /// Sentences for the user on the commands that still had processes at a shutdown or at [`stop_all`](Self::stop_all).
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.registry().state.lock().notices)
    }

    async fn note_services(&self) {
        let services = std::mem::take(&mut self.registry().state.lock().services);
        for service in services {
            let notice = service.notice().await;
            self.registry().state.lock().notices.extend(notice);
        }
    }

    pub(crate) fn add_service(&self, service: Service) {
        let services = &mut self.registry().state.lock().services;
        if services.len() == MAX_REMEMBERED {
            services.remove(0);
        }
        services.push(service);
    }

    pub(crate) fn run_ended(&self) -> CancellationToken {
        self.registry().run_ended.clone()
    }

    /// Waits at most this long for a background task of this conversation to end, which is then not notified. The error
    /// lists the tasks that it could ask about.
    pub(super) async fn wait_for_own(
        &self,
        id: &str,
        scope: &Scope,
        wait: Duration,
    ) -> Result<FollowedTask, Vec<String>> {
        let registry = self.registry();
        let ended = registry.until_none(|live| live.task.id == id && live.owner.as_deref() == subagent_id(scope));
        let _ = tokio::time::timeout(wait, scope.cancel.run_until_cancelled(ended)).await;
        let mut state = registry.state.lock();
        let own = || state.followed.iter().filter(|task| task.owner.as_deref() == subagent_id(scope));
        let task = own().find(|task| task.id == id).cloned();
        let task = task.ok_or_else(|| own().map(|task| task.id.clone()).collect::<Vec<_>>())?;
        state.undelivered.retain(|it| it.task.id != id);
        Ok(task)
    }

    pub(super) fn mark_shown(&self, id: &str, length: u64) {
        let mut state = self.registry().state.lock();
        if let Some((_, shown)) =
            state.followed.iter_mut().find(|task| task.id == id).and_then(|task| task.log.as_mut())
        {
            *shown = length;
        }
    }

    /// Reserves a slot for a task that `cancel` stops. The error goes to the model.
    pub(crate) fn reserve(
        &self,
        mut task: BackgroundTask,
        scope: &Scope,
        cancel: CancellationToken,
    ) -> Result<TaskSlot, String> {
        let mut state = self.registry().state.lock();
        if state.shut_down {
            return Err("The conversation is ending, so no task can start.".to_owned());
        }
        let is_subagent = task.subagent.is_some();
        let (limit, kind) = if is_subagent { (MAX_SUBAGENTS, "subagents") } else { (MAX_COMMANDS, "commands") };
        if state.live.iter().filter(|live| live.task.subagent.is_some() == is_subagent).count() >= limit {
            return Err(format!("{limit} {kind} are running, which is the limit. Let one end, or stop one."));
        }
        task.description = task.description.chars().take(MAX_DESCRIPTION_CHARS).collect();
        let owner = subagent_id(scope).map(str::to_owned);
        state.live.push(RunningTask { task: task.clone(), owner, cancel: cancel.clone() });
        Ok(TaskSlot { registry: self.registry().clone(), task, events: scope.events.clone(), cancel })
    }

    /// Stops a task that this conversation started, without a notification. The error lists the tasks that it could
    /// stop.
    pub(super) async fn stop_own(&self, id: &str, scope: &Scope) -> Result<(), Vec<String>> {
        let registry = self.registry();
        let is_own = |live: &RunningTask| live.owner.as_deref() == subagent_id(scope);
        if !registry.stop(|live| live.task.id == id && is_own(live)).await {
            return Err(registry
                .state
                .lock()
                .live
                .iter()
                .filter(|live| is_own(live))
                .map(|l| l.task.id.clone())
                .collect());
        }
        registry.state.lock().undelivered.retain(|it| it.task.id != id);
        Ok(())
    }

    fn registry(&self) -> &Arc<Registry> {
        &self.0.0
    }
}

impl Registry {
    pub(super) fn cancel(&self, filter: impl Fn(&RunningTask) -> bool) -> bool {
        self.state.lock().live.iter().filter(|live| filter(live)).inspect(|live| live.cancel.cancel()).count() > 0
    }

    pub(super) async fn stop(&self, filter: impl Fn(&RunningTask) -> bool) -> bool {
        let any = self.cancel(&filter);
        // Past this wait the work has been dropped, and only its last event is left to deliver.
        let _ = tokio::time::timeout(STOP_WAIT, self.until_none(&filter)).await;
        any
    }

    async fn until_none(&self, filter: impl Fn(&RunningTask) -> bool) {
        loop {
            let changed = self.changed.notified();
            if !self.state.lock().live.iter().any(&filter) {
                return;
            }
            changed.await;
        }
    }

    pub(super) fn follow(&self, id: &str, log: Option<(PathBuf, u64)>) {
        let mut state = self.state.lock();
        let owner = state.live.iter().find(|live| live.task.id == id).and_then(|live| live.owner.clone());
        if state.followed.len() >= MAX_REMEMBERED
            && let Some(oldest) = state.followed.iter().position(|task| task.ending.is_some())
        {
            state.followed.remove(oldest);
        }
        state.followed.push(FollowedTask { id: id.to_owned(), owner, log, ending: None, is_warned_of: false });
    }

    /// Frees a task's slot, and queues its `notification` for its owner. Those queued for the task itself are dropped.
    pub(super) fn release(&self, id: &str, notification: Option<String>) {
        let mut state = self.state.lock();
        let Some(place) = state.live.iter().position(|live| live.task.id == id) else { return };
        let RunningTask { task, owner, .. } = state.live.remove(place);
        state.undelivered.retain(|it| it.owner.as_deref() != Some(id));
        if let Some(followed) = state.followed.iter_mut().find(|task| task.id == id) {
            followed.ending.clone_from(&notification);
        }
        state.undelivered.extend(notification.map(|text| Notification { task, owner, text }));
        self.changed.notify_waiters();
    }
}

impl RegistryState {
    fn take_notifications(&mut self, scope: &Scope, filter: impl Fn(&BackgroundTask) -> bool) -> Vec<Notification> {
        let is_due = |it: &mut Notification| it.owner.as_deref() == subagent_id(scope) && filter(&it.task);
        self.undelivered.extract_if(.., is_due).collect()
    }

    /// Tells a model that stops of its commands that still run, each once.
    fn warn_of_commands(&mut self, scope: &Scope) -> Option<String> {
        let mut list = String::new();
        for task in self.followed.iter_mut().filter(|task| task.owner.as_deref() == subagent_id(scope)) {
            let live = self.live.iter().find(|live| live.task.id == task.id);
            if let Some(live) = live.filter(|_| !std::mem::replace(&mut task.is_warned_of, true)) {
                list += &format!("\n- {} ({})", task.id, live.task.description);
            }
        }
        (!list.is_empty()).then(|| format!("{STILL_RUNNING}{list}"))
    }

    /// Reports the tasks that the work state lists as running but that this process does not have, as after a resume.
    fn take_lost_tasks(&mut self, round: &RoundContext) -> Option<Attachment> {
        let mut lost = Attachment::note("");
        for (id, description) in &round.state.background_tasks {
            let mut known = self.live.iter().map(|live| &live.task).chain(self.undelivered.iter().map(|it| &it.task));
            if known.any(|task| task.id == *id) {
                continue;
            }
            lost.changes.push(StateChange::TaskEnded(id.clone()));
            if !self.reported.remove(id) {
                lost.text += &format!("\n- {id} ({description})");
            }
        }
        if !lost.text.is_empty() {
            lost.text.insert_str(0, LOST_TASKS);
        }
        (!lost.changes.is_empty()).then_some(lost)
    }
}

#[async_trait]
impl AttachmentSource for Tasks {
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        let mut state = self.registry().state.lock();
        let lost = state.take_lost_tasks(round);
        let tell = |it: Notification| Attachment::note(it.text).with(StateChange::TaskEnded(it.task.id));
        lost.into_iter().chain(state.take_notifications(&round.scope, |_| true).into_iter().map(tell)).collect()
    }
}

#[async_trait]
impl StopCheck for Tasks {
    async fn check(&self, scope: &Scope) -> CheckOutcome {
        let registry = self.registry();
        let ended =
            registry.until_none(|live| live.task.subagent.is_some() && live.owner.as_deref() == subagent_id(scope));
        if scope.cancel.run_until_cancelled(ended).await.is_none() {
            return CheckOutcome::Pass;
        }
        let mut state = registry.state.lock();
        // A command may have ended since the last request. If the model chose not to wait for it, that is no news.
        let warned_of: HashSet<_> =
            state.followed.iter().filter(|it| it.is_warned_of).map(|it| it.id.clone()).collect();
        let due = state.take_notifications(scope, |task| !warned_of.contains(&task.id));
        let (ids, mut reports): (Vec<_>, Vec<_>) = due.into_iter().map(|it| (it.task.id, it.text)).unzip();
        state.reported.extend(ids);
        let outcome = if reports.is_empty() { CheckOutcome::Advise } else { CheckOutcome::Inform };
        reports.extend(state.warn_of_commands(scope));
        if reports.is_empty() { CheckOutcome::Pass } else { outcome(reports.join("\n\n")) }
    }
}
