//! One server through its life: a task starts it, watches it and ends it.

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
    builder::Shared,
    catalog::{Catalog, ListedTool},
    config::Endpoint,
    connection::{Connection, within},
    error::{Failure, FailureKind},
    link::{self, Handler, Process, Session},
    names,
};

/// Time to close the server's input, or to tell it that its HTTP session is over.
const GOODBYE: Duration = Duration::from_millis(750);
/// More than a closed connection's process takes to be ended.
const POST_MORTEM: Duration = Duration::from_secs(3);
const MAX_CAUSE_BYTES: usize = 2_000;

pub(crate) struct Server {
    pub name: String,
    pub prefix: String,
    pub shared: Arc<Shared>,
    config: Result<ServerConfig, McpError>,
    state: watch::Sender<State>,
    stale: Arc<AtomicBool>,
    refreshing: tokio::sync::Mutex<()>,
    life: Mutex<Option<(CancellationToken, JoinHandle<()>)>>,
    notices: Mutex<Vec<String>>,
}

#[derive(Clone)]
enum State {
    Pending,
    Connected(Arc<Connection>, Arc<Catalog>),
    Failed(Failure),
    Disabled,
}

impl Server {
    pub(crate) fn new(name: String, config: Result<ServerConfig, McpError>, shared: Arc<Shared>) -> Self {
        Self {
            prefix: names::prefix(&name),
            name,
            shared,
            config,
            state: watch::Sender::new(State::Disabled),
            stale: Arc::default(),
            refreshing: tokio::sync::Mutex::default(),
            life: Mutex::default(),
            notices: Mutex::default(),
        }
    }

    /// Starts the server, once its last life has ended. Cancelling `owner` ends it.
    pub(crate) fn start(self: &Arc<Self>, owner: &CancellationToken) {
        let (server, stop) = (self.clone(), owner.child_token());
        self.next_life(State::Pending, stop.clone(), async move { server.live(&stop).await });
    }

    pub(crate) async fn stop(&self) {
        let (ended, has_ended) = tokio::sync::oneshot::channel::<()>();
        self.next_life(State::Disabled, CancellationToken::new(), async move { drop(ended) });
        let _ = has_ended.await;
    }

    fn next_life(&self, state: State, stop: CancellationToken, next: impl Future<Output = ()> + Send + 'static) {
        let mut life = self.life.lock();
        let last = life.take().map(|(stop, task)| {
            stop.cancel();
            task
        });
        self.state.send_replace(state);
        let task = tokio::spawn(async move {
            OptionFuture::from(last).await;
            next.await;
        });
        *life = Some((stop, task));
    }

    async fn live(&self, stop: &CancellationToken) {
        let mut process = None;
        let connecting = within(self.shared.start_timeout, self.connect(&mut process));
        let mut failure = match stop.run_until_cancelled(connecting).await {
            Some(Ok((session, connection, catalog))) => {
                catalog.problems.iter().for_each(|problem| self.notice(problem));
                self.publish(State::Connected(Arc::new(connection), Arc::new(catalog)), stop);
                watch_over(session, process.as_mut(), stop).await;
                Failure::closed()
            }
            Some(Err(failure)) => failure,
            None => Failure::closed(),
        };
        if let Some(process) = process {
            let remains = process.end().await;
            if let (FailureKind::Closed, Some(exit)) = (failure.kind, remains.exit) {
                failure.cause = format!("it {exit}");
            }
            if !remains.stderr.is_empty() {
                failure.cause += &format!("; its error output: {}", remains.stderr);
            }
        }
        self.shared.secrets.mask_string(&mut failure.cause);
        failure.cause.truncate(failure.cause.floor_char_boundary(MAX_CAUSE_BYTES));
        if !stop.is_cancelled() {
            self.notice(&format!("not available: {failure}"));
        }
        self.publish(State::Failed(failure), stop);
    }

    async fn connect(&self, process: &mut Option<Process>) -> Result<(Session, Connection, Catalog), Failure> {
        let config = self.config.as_ref().map_err(Failure::other)?;
        let handler =
            Handler { server: self.name.clone(), elicitor: self.shared.elicitor.clone(), stale: self.stale.clone() };
        let silence = self.call_timeout().max(self.shared.start_timeout);
        let session = link::open(&config.endpoint, handler, &self.shared, silence, process).await?;
        let connection = Connection::new(&session);
        let catalog = Catalog::fetch(&connection, &self.prefix, &self.shared.secrets).await?;
        tracing::debug!(server = self.name, tools = catalog.tools.len(), "an MCP server is connected");
        Ok((session, connection, catalog))
    }

    /// A life that was told to stop has no more say: the state is its successor's.
    fn publish(&self, state: State, stop: &CancellationToken) {
        let _life = self.life.lock();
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
        self.config.as_ref().ok().and_then(|config| config.call_timeout).unwrap_or(self.shared.call_timeout)
    }

    /// The connection, once the server is up or has failed.
    pub(crate) async fn connection(&self) -> Result<Arc<Connection>, McpError> {
        let mut states = self.state.subscribe();
        let settled = states.wait_for(|state| !matches!(state, State::Pending)).await;
        let cause = match settled.as_deref() {
            Ok(State::Connected(connection, _)) => return Ok(connection.clone()),
            Ok(State::Failed(failure)) => failure.cause.clone(),
            _ => "it is turned off".to_owned(),
        };
        Err(McpError::Unavailable { server: self.name.clone(), cause })
    }

    /// What the server offers as far as is known now; nothing unless it is connected.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        match &*self.state.borrow() {
            State::Connected(_, catalog) => catalog.clone(),
            _ => Arc::default(),
        }
    }

    pub(crate) fn has_resources(&self) -> bool {
        matches!(&*self.state.borrow(), State::Connected(connection, _) if connection.offers("resources"))
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.stale.load(Ordering::Relaxed) && matches!(*self.state.borrow(), State::Connected(..))
    }

    /// Waits for the server to start, and lists again what it says has changed. If that fails, the old lists stay.
    pub(crate) async fn refresh(&self) {
        let Ok(connection) = self.connection().await else { return };
        let _alone = self.refreshing.lock().await;
        if !self.stale.swap(false, Ordering::Relaxed) {
            return;
        }
        let mut retry = Retry(Some(&self.stale));
        let fetching = Catalog::fetch(&connection, &self.prefix, &self.shared.secrets);
        match within(self.shared.start_timeout, fetching).await {
            Ok(new) => self.state.send_modify(|state| match state {
                State::Connected(current, old) if Arc::ptr_eq(current, &connection) => {
                    new.problems.iter().filter(|new| !old.problems.contains(new)).for_each(|new| self.notice(new));
                    *old = Arc::new(new);
                }
                _ => {}
            }),
            Err(failure) => self.notice(&format!("its changed tools could not be listed: {failure}")),
        }
        retry.0 = None;
    }

    /// The error is a sentence for the model or the user.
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
            Ok(connection) => match within(self.call_timeout(), work(connection)).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            },
            Err(McpError::Unavailable { cause, .. }) => Failure::other(cause),
            Err(other) => Failure::other(other),
        };
        let is_process = self.config.as_ref().is_ok_and(|config| matches!(config.endpoint, Endpoint::Stdio { .. }));
        if is_process && failure.kind == FailureKind::Closed {
            let _ = timeout(POST_MORTEM, states.wait_for(|state| !matches!(state, State::Connected(..)))).await;
        }
        let cause = self.status().error.filter(|_| failure.kind == FailureKind::Closed).unwrap_or(failure.cause);
        Err(format!("The request to the MCP server `{}` failed: {}", self.name, self.shared.secrets.mask(&cause)))
    }

    pub(crate) fn status(&self) -> McpStatus {
        let (state, info, error) = match &*self.state.borrow() {
            State::Pending => (McpState::Pending, None, None),
            State::Connected(connection, _) => (McpState::Connected, connection.info(), None),
            State::Failed(Failure { kind: FailureKind::NeedsAuth, cause }) => {
                (McpState::NeedsAuth, None, Some(cause.clone()))
            }
            State::Failed(failure) => (McpState::Failed, None, Some(failure.cause.clone())),
            State::Disabled => (McpState::Disabled, None, None),
        };
        let tools = self.catalog().tools.iter().map(ListedTool::info).collect();
        McpStatus { name: self.name.clone(), state, info, error, tools }
    }
}

/// Returns when the server has ended or is to end, with the session closed.
async fn watch_over(session: Session, process: Option<&mut Process>, stop: &CancellationToken) {
    let close = session.cancellation_token();
    let mut closed = pin!(session.waiting());
    tokio::select! {
        _ = &mut closed => return,
        Some(()) = OptionFuture::from(process.map(Process::gone)) => {}
        () = stop.cancelled() => {}
    }
    close.cancel();
    let _ = timeout(GOODBYE, closed).await;
}

/// Leaves the lists stale if their refresh is dropped half done, as when a turn is interrupted.
struct Retry<'a>(Option<&'a AtomicBool>);

impl Drop for Retry<'_> {
    fn drop(&mut self) {
        if let Some(stale) = self.0 {
            stale.store(true, Ordering::Relaxed);
        }
    }
}
