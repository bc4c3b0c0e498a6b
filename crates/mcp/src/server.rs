//! One server's lifecycle: a task starts it, supervises it and shuts it down.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use agent_core::CancellationToken;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::watch, task::JoinHandle, time::timeout};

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
const MAX_CAUSE_BYTES: usize = 2_000;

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
    notices: Mutex<Vec<String>>,
}

#[derive(Clone)]
enum Lifecycle {
    Pending,
    Connected(Arc<Connection>, Arc<Inventory>),
    Failed(Failure),
    Disabled,
}

impl Server {
    pub(crate) fn new(name: String, config: Result<ServerConfig, McpError>, context: Arc<ServerContext>) -> Self {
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
        }
    }

    /// Starts the server, after any earlier run of it has ended. Cancelling `shutdown` stops it.
    pub(crate) fn start(self: &Arc<Self>, shutdown: &CancellationToken) {
        let (server, stop) = (self.clone(), shutdown.child_token());
        self.replace_task(Lifecycle::Pending, stop.clone(), async move { server.run(&stop).await });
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

    async fn run(&self, stop: &CancellationToken) {
        let mut process = None;
        let connecting = with_timeout(self.context.start_timeout, self.connect(&mut process));
        let mut failure = match stop.run_until_cancelled(connecting).await {
            Some(Ok((session, connection, inventory))) => {
                inventory.problems.iter().for_each(|problem| self.notice(problem));
                self.publish(Lifecycle::Connected(Arc::new(connection), Arc::new(inventory)), stop);
                supervise(session, process.as_mut(), stop).await;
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
        self.context.secrets.mask_string(&mut failure.cause);
        failure.cause.truncate(failure.cause.floor_char_boundary(MAX_CAUSE_BYTES));
        if !stop.is_cancelled() {
            self.notice(&format!("not available: {failure}"));
        }
        self.publish(Lifecycle::Failed(failure), stop);
    }

    async fn connect(&self, process: &mut Option<Process>) -> Result<(Session, Connection, Inventory), Failure> {
        let config = self.config.as_ref().map_err(Failure::other)?;
        let handler =
            Handler { server: self.name.clone(), elicitor: self.context.elicitor.clone(), stale: self.stale.clone() };
        let idle_timeout = self.call_timeout().max(self.context.start_timeout);
        let session = transport::open(&config.endpoint, handler, &self.context, idle_timeout, process).await?;
        let connection = Connection::new(&session);
        let inventory = Inventory::fetch(&connection, &self.prefix, &self.context.secrets).await?;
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
        self.notices.lock().push(format!("MCP server `{}`: {problem}", self.name));
    }

    pub(crate) fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock())
    }

    fn call_timeout(&self) -> Duration {
        self.config.as_ref().ok().and_then(|config| config.call_timeout).unwrap_or(self.context.call_timeout)
    }

    /// The connection, once the server is up or has failed.
    pub(crate) async fn connection(&self) -> Result<Arc<Connection>, McpError> {
        let mut states = self.state.subscribe();
        let settled = states.wait_for(|state| !matches!(state, Lifecycle::Pending)).await;
        let cause = match settled.as_deref() {
            Ok(Lifecycle::Connected(connection, _)) => return Ok(connection.clone()),
            Ok(Lifecycle::Failed(failure)) => failure.cause.clone(),
            _ => "it is turned off".to_owned(),
        };
        Err(McpError::Unavailable { server: self.name.clone(), cause })
    }

    /// What the server offers as far as is known now; nothing unless it is connected.
    pub(crate) fn inventory(&self) -> Arc<Inventory> {
        match &*self.state.borrow() {
            Lifecycle::Connected(_, inventory) => inventory.clone(),
            _ => Arc::default(),
        }
    }

    pub(crate) fn has_resources(&self) -> bool {
        matches!(&*self.state.borrow(), Lifecycle::Connected(connection, _) if connection.has_capability("resources"))
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.stale.load(Ordering::Relaxed) && matches!(*self.state.borrow(), Lifecycle::Connected(..))
    }

    /// Waits for the server to start, and lists again what it says has changed. If that fails, the old lists stay.
    pub(crate) async fn refresh(&self) {
        let Ok(connection) = self.connection().await else { return };
        let _refreshing = self.refreshing.lock().await;
        if !self.stale.swap(false, Ordering::Relaxed) {
            return;
        }
        // The lists stay stale if this future is dropped, as when a turn is interrupted.
        let stale_on_drop = scopeguard::guard((), |()| self.stale.store(true, Ordering::Relaxed));
        let fetching = Inventory::fetch(&connection, &self.prefix, &self.context.secrets);
        match with_timeout(self.context.start_timeout, fetching).await {
            Ok(new) => self.state.send_modify(|state| match state {
                Lifecycle::Connected(current, old) if Arc::ptr_eq(current, &connection) => {
                    new.problems.iter().filter(|new| !old.problems.contains(new)).for_each(|new| self.notice(new));
                    *old = Arc::new(new);
                }
                _ => {}
            }),
            Err(failure) => self.notice(&format!("its changed tools could not be listed: {failure}")),
        }
        scopeguard::ScopeGuard::into_inner(stale_on_drop);
    }

    /// Sends one request. The error is a sentence for the model or the user.
    pub(crate) async fn request(&self, method: &str, params: Value) -> Result<Value, String> {
        self.exchange(|connection| async move { connection.request(method, params).await }).await
    }

    pub(crate) async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>, String> {
        self.exchange(|connection| async move { connection.list(method, key).await }).await
    }

    async fn exchange<T, F>(&self, work: impl FnOnce(Arc<Connection>) -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut states = self.state.subscribe();
        let failure = match self.connection().await {
            Ok(connection) => match with_timeout(self.call_timeout(), work(connection)).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            },
            Err(McpError::Unavailable { cause, .. }) => Failure::other(cause),
            Err(other) => Failure::other(other),
        };
        let is_process = self.config.as_ref().is_ok_and(|config| matches!(config.endpoint, Endpoint::Stdio { .. }));
        if is_process && failure.kind == FailureKind::Closed {
            let _ = timeout(EXIT_TIMEOUT, states.wait_for(|state| !matches!(state, Lifecycle::Connected(..)))).await;
        }
        let cause = self.status().error.filter(|_| failure.kind == FailureKind::Closed).unwrap_or(failure.cause);
        Err(format!("The request to the MCP server `{}` failed: {}", self.name, self.context.secrets.mask(&cause)))
    }

    pub(crate) fn status(&self) -> McpStatus {
        let (state, info, error) = match &*self.state.borrow() {
            Lifecycle::Pending => (McpState::Pending, None, None),
            Lifecycle::Connected(connection, _) => (McpState::Connected, connection.info(), None),
            Lifecycle::Failed(Failure { kind: FailureKind::NeedsAuth, cause }) => {
                (McpState::NeedsAuth, None, Some(cause.clone()))
            }
            Lifecycle::Failed(failure) => (McpState::Failed, None, Some(failure.cause.clone())),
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
