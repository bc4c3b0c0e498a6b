//! One server's lifecycle: a task starts it, supervises it and shuts it down.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use agent_core::{CancellationToken, TraceContext};
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{
    McpError, McpState, McpStatus, ServerConfig,
    builder::ServerContext,
    config::Endpoint,
    connection::{Connection, with_timeout},
    error::{Failure, FailureKind},
    inventory::{Inventory, ListedTool},
    names,
    transport::{self, Handler, Process, Session},
};

/// Time to close the server's input, or to tell it that its HTTP session is over.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(750);
/// How long a failed request waits for the process's exit status, which explains the failure.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// The waits before the further attempts to reach a server that fails for a cause that may pass.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// How often a server is started again with no answered request in between.
const MAX_RESTARTS: u32 = 3;
const MAX_NOTICES: usize = 200;

pub(crate) struct Server {
    pub name: String,
    pub prefix: String,
    pub context: Arc<ServerContext>,
    config: Result<ServerConfig, McpError>,
    state: watch::Sender<Lifecycle>,
    stale: Arc<AtomicBool>,
    refreshing: tokio::sync::Mutex<()>,
    /// The task that runs the server, and the token that stops it.
    task: Mutex<Option<(CancellationToken, JoinHandle<()>)>>,
    notices: Mutex<Notices>,
    restarts: Mutex<u32>,
    /// Stops the server for good.
    shutdown: CancellationToken,
}

/// Each notice is given once, however often the server starts or lists its tools.
#[derive(Default)]
struct Notices {
    all: Vec<String>,
    taken: usize,
}

#[derive(Clone)]
enum Lifecycle {
    Pending,
    Connected(Arc<Connection>, Arc<Inventory>),
    /// The server has ended. Its tools stay on offer, since the next request starts it again.
    Lost(Failure, Arc<Inventory>),
    Failed(Failure),
    Disabled,
}

impl Server {
    pub(crate) fn new(
        name: String,
        config: Result<ServerConfig, McpError>,
        context: Arc<ServerContext>,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            prefix: names::prefix(&name),
            name,
            context,
            config,
            state: watch::Sender::new(Lifecycle::Disabled),
            stale: Arc::default(),
            refreshing: tokio::sync::Mutex::default(),
            task: Mutex::default(),
            notices: Mutex::default(),
            restarts: Mutex::default(),
            shutdown,
        }
    }

    /// Starts the server, after any earlier run of it has ended.
    pub(crate) fn start(self: &Arc<Self>) {
        *self.restarts.lock() = 0;
        self.start_after(None);
    }

    /// `known` is what the server offered before it was lost.
    fn start_after(self: &Arc<Self>, known: Option<Arc<Inventory>>) {
        let (server, stop) = (self.clone(), self.shutdown.child_token());
        let state = if stop.is_cancelled() { Lifecycle::Disabled } else { Lifecycle::Pending };
        self.replace_task(state, stop.clone(), async move { server.run(known, &stop).await });
    }

    fn restart_if_lost(self: &Arc<Self>) {
        let mut restarts = self.restarts.lock();
        let state = self.state.borrow().clone();
        if let Lifecycle::Lost(_, known) = state {
            *restarts += 1;
            self.start_after(Some(known));
        }
    }

    pub(crate) async fn stop(&self) {
        let (ended, has_ended) = tokio::sync::oneshot::channel::<()>();
        self.replace_task(Lifecycle::Disabled, CancellationToken::new(), async move { drop(ended) });
        let _ = has_ended.await;
    }

    /// Stops the current task, and runs `next` once that has ended.
    fn replace_task(&self, state: Lifecycle, stop: CancellationToken, next: impl Future<Output = ()> + Send + 'static) {
        let mut task = self.task.lock();
        let previous = task.take().map(|(stop, handle)| {
            stop.cancel();
            handle
        });
        self.state.send_replace(state);
        let handle = tokio::spawn(async move {
            OptionFuture::from(previous).await;
            next.await;
        });
        *task = Some((stop, handle));
    }

    async fn run(&self, mut known: Option<Arc<Inventory>>, stop: &CancellationToken) {
        self.config.iter().flat_map(|config| &config.notices).for_each(|problem| self.notice(problem));
        let mut process = None;
        let connecting = with_timeout(self.context.start_timeout, self.connect_with_retries(&mut process));
        let mut failure = match stop.run_until_cancelled(connecting).await {
            Some(Ok((session, connection, inventory))) => {
                inventory.problems.iter().for_each(|problem| self.notice(problem));
                let (connection, inventory) = (Arc::new(connection), Arc::new(inventory));
                self.stale.fetch_or(known.is_some(), Ordering::Relaxed);
                self.publish(Lifecycle::Connected(connection.clone(), inventory), stop);
                let subscribed = async {
                    connection.subscribe(&self.stale).await;
                    std::future::pending().await
                };
                tokio::select! {
                    () = supervise(session, process.as_mut(), stop) => {}
                    () = subscribed => {}
                }
                known = Some(self.inventory());
                Failure::closed()
            }
            Some(Err(failure)) => failure,
            None => Failure::closed(),
        };
        if let Some(process) = process {
            let report = process.end().await;
            if let (FailureKind::Closed, Some(exit)) = (failure.kind, report.exit) {
                failure.cause = format!("it {exit}");
            }
            if !report.stderr.is_empty() {
                failure.cause += &format!("; its error output: {}", report.stderr);
            }
        }
        failure.mask_and_cut(&self.context.secrets);
        if stop.is_cancelled() {
            return;
        }
        match known.filter(|_| *self.restarts.lock() < MAX_RESTARTS) {
            Some(known) => {
                self.notice(&format!("stopped, and will be started again when it is next used: {failure}"));
                self.publish(Lifecycle::Lost(failure, known), stop);
            }
            None => {
                self.notice(&format!("not available: {failure}"));
                self.publish(Lifecycle::Failed(failure), stop);
            }
        }
    }

    async fn connect_with_retries(
        &self,
        process: &mut Option<Process>,
    ) -> Result<(Session, Connection, Inventory), Failure> {
        for delay in RETRY_DELAYS {
            match self.connect(process).await {
                Err(failure) if failure.kind == FailureKind::Transient => sleep(delay).await,
                outcome => return outcome,
            }
        }
        self.connect(process).await
    }

    async fn connect(&self, process: &mut Option<Process>) -> Result<(Session, Connection, Inventory), Failure> {
        let config = self.config.as_ref().map_err(Failure::other)?;
        let handler = Handler {
            server: self.name.clone(),
            elicitor: self.context.elicitor.clone(),
            stale: self.stale.clone(),
            auth_extension: None,
        };
        let idle_timeout = self.call_timeout().max(self.context.start_timeout);
        let session = transport::open(&config.endpoint, handler, &self.context, idle_timeout, process).await?;
        let connection = Connection::new(&session);
        let inventory = Inventory::fetch(&connection, self).await?;
        tracing::debug!(server = self.name, tools = inventory.tools.len(), "an MCP server is connected");
        Ok((session, connection, inventory))
    }

    /// Sets the state, unless this task was told to stop: the state then belongs to the task that replaces it.
    fn publish(&self, state: Lifecycle, stop: &CancellationToken) {
        let _task = self.task.lock();
        if !stop.is_cancelled() {
            self.state.send_replace(state);
        }
    }

    fn notice(&self, problem: &str) {
        let (notice, mut notices) = (format!("MCP server `{}`: {problem}", self.name), self.notices.lock());
        if notices.all.len() < MAX_NOTICES && !notices.all.contains(&notice) {
            notices.all.push(notice);
        }
    }

    pub(crate) fn take_notices(&self) -> Vec<String> {
        let Notices { all, taken } = &mut *self.notices.lock();
        all[std::mem::replace(taken, all.len())..].to_vec()
    }

    pub(crate) fn always_loads(&self) -> bool {
        self.config.as_ref().is_ok_and(|config| config.always_load)
    }

    fn is_reached_by(&self, kind: fn(&Endpoint) -> bool) -> bool {
        self.config.as_ref().is_ok_and(|config| kind(&config.endpoint))
    }

    fn call_timeout(&self) -> Duration {
        self.config.as_ref().ok().and_then(|config| config.call_timeout).unwrap_or(self.context.call_timeout)
    }

    /// The connection, once the server is up or has failed.
    async fn settled(&self) -> Result<Arc<Connection>, Failure> {
        let mut states = self.state.subscribe();
        match states.wait_for(|state| !matches!(state, Lifecycle::Pending)).await.as_deref() {
            Ok(Lifecycle::Connected(connection, _)) => Ok(connection.clone()),
            Ok(Lifecycle::Lost(failure, _) | Lifecycle::Failed(failure)) => Err(failure.clone()),
            _ => Err(Failure::other("it is turned off")),
        }
    }

    /// The connection for a request. A server that has ended since the last is started again.
    async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>, Failure> {
        if let Ok(connection) = self.settled().await
            && connection.is_closed()
        {
            self.until_replaced(&connection).await;
        }
        self.restart_if_lost();
        self.settled().await
    }

    async fn until_replaced(&self, closed: &Arc<Connection>) {
        let is_replaced =
            |state: &Lifecycle| !matches!(state, Lifecycle::Connected(now, _) if Arc::ptr_eq(now, closed));
        let _ = timeout(EXIT_TIMEOUT, self.state.subscribe().wait_for(is_replaced)).await;
    }

    /// Waits until the server can take a request.
    pub(crate) async fn ready(self: &Arc<Self>) -> Result<(), McpError> {
        let is_remote = self.is_reached_by(|endpoint| matches!(endpoint, Endpoint::Http(_)));
        self.connection().await.map(drop).map_err(|Failure { kind, cause }| match kind {
            FailureKind::Transient | FailureKind::TimedOut if is_remote => {
                McpError::Unreachable { server: self.name.clone(), cause }
            }
            _ => McpError::Unavailable { server: self.name.clone(), cause },
        })
    }

    /// What the server offers as far as is known now; nothing while it starts, or once it has failed for good.
    pub(crate) fn inventory(&self) -> Arc<Inventory> {
        match &*self.state.borrow() {
            Lifecycle::Connected(_, inventory) | Lifecycle::Lost(_, inventory) => inventory.clone(),
            _ => Arc::default(),
        }
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.stale.load(Ordering::Relaxed) && matches!(*self.state.borrow(), Lifecycle::Connected(..))
    }

    /// Waits for the server to start, and lists again what it says has changed. If that fails, the old lists stay.
    pub(crate) async fn refresh(&self) {
        let Ok(connection) = self.settled().await else { return };
        let _refreshing = self.refreshing.lock().await;
        if !self.stale.swap(false, Ordering::Relaxed) {
            return;
        }
        // The lists stay stale if this future is dropped, as when a turn is interrupted.
        let stale_on_drop = scopeguard::guard((), |()| self.stale.store(true, Ordering::Relaxed));
        let fetching = Inventory::fetch(&connection, self);
        match with_timeout(self.context.start_timeout, fetching).await {
            Ok(new) => self.state.send_modify(|state| match state {
                Lifecycle::Connected(current, old) if Arc::ptr_eq(current, &connection) => {
                    new.problems.iter().for_each(|problem| self.notice(problem));
                    *old = Arc::new(new);
                }
                _ => {}
            }),
            Err(mut failure) => {
                failure.mask_and_cut(&self.context.secrets);
                self.notice(&format!("its changed tools could not be listed: {failure}"));
            }
        }
        scopeguard::ScopeGuard::into_inner(stale_on_drop);
    }

    /// Sends one request. The error is a sentence for the model or the user.
    pub(crate) async fn request(
        self: &Arc<Self>,
        method: &str,
        params: Value,
        trace: Option<&TraceContext>,
    ) -> Result<Value, String> {
        self.exchange(|connection| async move { connection.request(method, params, trace).await }).await
    }

    pub(crate) async fn list(self: &Arc<Self>, method: &str, key: &str) -> Result<Vec<Value>, String> {
        self.exchange(|connection| async move { connection.list(method, key).await }).await
    }

    /// A request that a crash cuts off is not sent again, since it may have had its effect.
    async fn exchange<T, F>(self: &Arc<Self>, work: impl FnOnce(Arc<Connection>) -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let explain = |mut failure: Failure| {
            failure.mask_and_cut(&self.context.secrets);
            let is_lost = matches!(*self.state.borrow(), Lifecycle::Lost(..));
            let outlook =
                if is_lost { "\nThe next request starts the server again, without its earlier state." } else { "" };
            format!("The request to the MCP server `{}` failed: {failure}{outlook}", self.name)
        };
        let connection = self.connection().await.map_err(explain)?;
        let mut failure = match with_timeout(self.call_timeout(), work(connection.clone())).await {
            Ok(answer) => {
                *self.restarts.lock() = 0;
                return Ok(answer);
            }
            Err(failure) => failure,
        };
        if failure.kind == FailureKind::Closed {
            if self.is_reached_by(|endpoint| matches!(endpoint, Endpoint::Stdio { .. })) {
                self.until_replaced(&connection).await;
            }
            failure.cause = self.status().error.unwrap_or(failure.cause);
        }
        Err(explain(failure))
    }

    pub(crate) fn status(&self) -> McpStatus {
        let (state, info, error) = match &*self.state.borrow() {
            Lifecycle::Pending => (McpState::Pending, None, None),
            Lifecycle::Connected(connection, _) => (McpState::Connected, connection.info(), None),
            Lifecycle::Failed(Failure { kind: FailureKind::NeedsAuth, cause }) => {
                (McpState::NeedsAuth, None, Some(cause.clone()))
            }
            Lifecycle::Lost(failure, _) | Lifecycle::Failed(failure) => {
                (McpState::Failed, None, Some(failure.cause.clone()))
            }
            Lifecycle::Disabled => (McpState::Disabled, None, None),
        };
        let tools = self.inventory().tools.iter().map(ListedTool::info).collect();
        McpStatus { name: self.name.clone(), state, info, error, tools }
    }
}

/// Waits until the server exits or `stop` is cancelled, and closes the session.
async fn supervise(session: Session, process: Option<&mut Process>, stop: &CancellationToken) {
    let close = session.cancellation_token();
    let mut closed = pin!(session.waiting());
    tokio::select! {
        _ = &mut closed => return,
        Some(()) = OptionFuture::from(process.map(Process::exited)) => {}
        () = stop.cancelled() => {}
    }
    close.cancel();
    let _ = timeout(CLOSE_TIMEOUT, closed).await;
}
