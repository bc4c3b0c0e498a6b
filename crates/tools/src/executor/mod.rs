//! Validates, judges and runs the calls of a reply.

mod arguments;
mod authorize;
mod batch;
mod call;
mod coerce;
mod deferred;
mod messages;
mod tool_set;

use std::{num::NonZeroUsize, path::Path, sync::Arc};

use agent_core::{
    Approver, Hooks, PermissionPolicy, Tool, ToolContext, ToolExecutor, ToolSource, ToolSpec, async_trait,
    hook::HookPoint, tool::ToolBatch,
};
use futures_util::future::join_all;
use parking_lot::Mutex;

use self::{batch::Batch, tool_set::ToolSet};

/// As many as there may be subagents, so that those of one reply all run at once.
const DEFAULT_CONCURRENCY: usize = 20;

/// Takes each call through validation, hooks and the permission policy, and runs it. Clones share everything.
///
/// Every call gets exactly one outcome, in call order. Calls run as tasks, so a batch needs a tokio runtime.
#[derive(Clone, derive_more::Debug)]
#[debug("Executor")]
pub struct Executor(Arc<ExecutorInner>);

/// Sets up an [`Executor`].
#[derive(derive_more::Debug)]
#[debug("ExecutorBuilder")]
#[must_use]
pub struct ExecutorBuilder(ExecutorInner);

struct ExecutorInner {
    tools: Vec<Arc<dyn Tool>>,
    sources: Vec<Arc<dyn ToolSource>>,
    home: Option<Arc<Path>>,
    policy: Arc<dyn PermissionPolicy>,
    hooks: Option<Arc<dyn Hooks>>,
    approver: Option<Arc<dyn Approver>>,
    concurrency: usize,
    defer_above: Option<u64>,
    last_tool_set: Mutex<Option<Arc<ToolSet>>>,
}

impl Executor {
    /// Returns a builder for an executor with no tools, hooks or approver.
    pub fn builder(policy: Arc<dyn PermissionPolicy>) -> ExecutorBuilder {
        ExecutorBuilder(ExecutorInner {
            tools: Vec::new(),
            sources: Vec::new(),
            home: None,
            policy,
            hooks: None,
            approver: None,
            concurrency: DEFAULT_CONCURRENCY,
            defer_above: None,
            last_tool_set: Mutex::default(),
        })
    }
}

impl ExecutorBuilder {
    /// Adds a tool. Tools are offered in the order given, and of two with one name the first counts.
    pub fn tool(self, tool: Arc<dyn Tool>) -> Self {
        self.tools([tool])
    }

    /// Adds several tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        self.0.tools.extend(tools);
        self
    }

    /// Adds a source of tools that can change, such as an MCP server. They are offered after the fixed ones.
    pub fn source(mut self, source: Arc<dyn ToolSource>) -> Self {
        self.0.sources.push(source);
        self
    }

    /// Sets the folder that `~` stands for in a path argument. Without one, such a path is refused.
    pub fn home(mut self, home: impl AsRef<Path>) -> Self {
        self.0.home = Some(home.as_ref().into());
        self
    }

    /// Sets the hooks that run around calls.
    pub fn hooks(mut self, hooks: Arc<dyn Hooks>) -> Self {
        self.0.hooks = Some(hooks);
        self
    }

    /// Sets the approver for calls that the policy neither allows nor denies. Without one, they are denied.
    pub fn approver(mut self, approver: Arc<dyn Approver>) -> Self {
        self.0.approver = Some(approver);
        self
    }

    /// Sets how many calls of one reply may run together; 20 by default.
    pub fn concurrency(mut self, limit: NonZeroUsize) -> Self {
        self.0.concurrency = limit.get();
        self
    }

    /// Once the [deferrable](Tool::is_deferrable) tools would add more than this many tokens to every request, offers
    /// only their names, with `ToolSearch` to load them and `CallDeferredTool` to call them. By default none is deferred.
    pub fn defer_above(mut self, tokens: u64) -> Self {
        self.0.defer_above = Some(tokens);
        self
    }

    /// Builds the executor.
    pub fn build(self) -> Executor {
        Executor(Arc::new(self.0))
    }
}

#[async_trait]
impl ToolExecutor for Executor {
    async fn specs(&self) -> Vec<ToolSpec> {
        self.0.refresh_tool_set().await.specs()
    }

    fn deferred_names(&self) -> Vec<String> {
        self.0.last_tool_set.lock().as_ref().map(|tools| tools.deferred_names()).unwrap_or_default()
    }

    fn is_stale(&self) -> bool {
        self.0.sources.iter().any(|source| source.is_stale())
    }

    fn policy(&self) -> Option<Arc<dyn PermissionPolicy>> {
        Some(self.0.policy.clone())
    }

    fn begin(&self, context: ToolContext) -> Box<dyn ToolBatch> {
        Box::new(Batch::new(self.0.clone(), context))
    }
}

impl ExecutorInner {
    async fn refresh_tool_set(&self) -> Arc<ToolSet> {
        let sourced = join_all(self.sources.iter().map(|source| source.tools())).await;
        let all = self.tools.iter().cloned().chain(sourced.into_iter().flatten());
        let mut tool_set = ToolSet::new(all.filter(|tool| !self.policy.hides(&tool.spec().name)));
        if let Some(tokens) = self.defer_above.filter(|_| !deferred::NAMES.iter().any(|name| self.policy.hides(name))) {
            tool_set.defer_above(tokens);
        }
        let tool_set = Arc::new(tool_set);
        *self.last_tool_set.lock() = Some(tool_set.clone());
        tool_set
    }

    /// The tools that the model was last offered, or the current ones if `specs` was never called.
    async fn tool_set(&self) -> Arc<ToolSet> {
        let last = self.last_tool_set.lock().clone();
        match last {
            Some(tool_set) => tool_set,
            None => self.refresh_tool_set().await,
        }
    }

    fn hooks_at(&self, point: HookPoint, tool: &str) -> Option<&dyn Hooks> {
        self.hooks.as_deref().filter(|hooks| hooks.watches(point, tool))
    }
}
