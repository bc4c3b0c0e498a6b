//! Validates, judges and runs the calls of a reply.

mod arguments;
mod batch;
mod call;
mod gate;
mod offer;
mod wording;

use std::{fmt, num::NonZeroUsize, sync::Arc};

use agent_core::{
    Approver, Hooks, PermissionPolicy, Tool, ToolContext, ToolExecutor, ToolSource, ToolSpec, async_trait,
    hook::HookPoint, tool::ToolBatch,
};
use futures_util::future::join_all;
use parking_lot::Mutex;

use self::{batch::Batch, offer::Offer};

const DEFAULT_CONCURRENCY: usize = 10;

/// Takes each call through validation, hooks and the permission policy, and runs it. Clones share everything.
///
/// Every call gets exactly one outcome, in call order. Calls run as tasks, so a batch needs a tokio runtime.
///
/// ```
/// # use std::{path::Path, sync::Arc};
/// use agent_core::{Access, Decision, PermissionPolicy, Scope, ToolContext, ToolExecutor, ToolUse};
/// use agent_tools::Executor;
///
/// struct Trusting;
/// impl PermissionPolicy for Trusting {
///     fn judge(&self, _: &ToolUse, _: &Access, _: &Path) -> Decision {
///         Decision::Allow
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let executor = Executor::builder(Arc::new(Trusting)).build();
/// let calls = vec![ToolUse::new("call_1", "Missing", serde_json::json!({}))];
/// let outcomes = executor.run_all(calls, ToolContext::new(Scope::new("."), Arc::default())).await;
/// assert!(outcomes[0].output.to_text().contains("no tool named `Missing`"));
/// # }
/// ```
#[derive(Clone)]
pub struct Executor(Arc<Parts>);

/// Sets up an [`Executor`].
#[must_use]
pub struct ExecutorBuilder(Parts);

struct Parts {
    tools: Vec<Arc<dyn Tool>>,
    sources: Vec<Arc<dyn ToolSource>>,
    policy: Arc<dyn PermissionPolicy>,
    hooks: Option<Arc<dyn Hooks>>,
    approver: Option<Arc<dyn Approver>>,
    concurrency: usize,
    last_offer: Mutex<Option<Arc<Offer>>>,
}

impl Executor {
    /// Starts on an executor with no tools, no hooks and nobody to ask.
    pub fn builder(policy: Arc<dyn PermissionPolicy>) -> ExecutorBuilder {
        ExecutorBuilder(Parts {
            tools: Vec::new(),
            sources: Vec::new(),
            policy,
            hooks: None,
            approver: None,
            concurrency: DEFAULT_CONCURRENCY,
            last_offer: Mutex::default(),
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

    /// Adds tools that come and go. They are offered after the fixed ones.
    pub fn source(mut self, source: Arc<dyn ToolSource>) -> Self {
        self.0.sources.push(source);
        self
    }

    /// Sets the hooks that run around calls.
    pub fn hooks(mut self, hooks: Arc<dyn Hooks>) -> Self {
        self.0.hooks = Some(hooks);
        self
    }

    /// Sets who is asked about calls that the policy leaves open. Without one, they are denied.
    pub fn approver(mut self, approver: Arc<dyn Approver>) -> Self {
        self.0.approver = Some(approver);
        self
    }

    /// Sets how many calls of one reply may run together; 10 by default.
    pub fn concurrency(mut self, limit: NonZeroUsize) -> Self {
        self.0.concurrency = limit.get();
        self
    }

    /// The executor.
    pub fn build(self) -> Executor {
        Executor(Arc::new(self.0))
    }
}

#[async_trait]
impl ToolExecutor for Executor {
    async fn specs(&self) -> Vec<ToolSpec> {
        self.0.new_offer().await.specs()
    }

    fn is_stale(&self) -> bool {
        self.0.sources.iter().any(|source| source.is_stale())
    }

    fn begin(&self, context: ToolContext) -> Box<dyn ToolBatch> {
        Box::new(Batch::new(self.0.clone(), context))
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Executor").finish_non_exhaustive()
    }
}

impl fmt::Debug for ExecutorBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ExecutorBuilder").finish_non_exhaustive()
    }
}

impl Parts {
    async fn new_offer(&self) -> Arc<Offer> {
        let sourced = join_all(self.sources.iter().map(|source| source.tools())).await;
        let all = self.tools.iter().cloned().chain(sourced.into_iter().flatten());
        let offer = Arc::new(Offer::new(all.filter(|tool| !self.policy.hides(&tool.spec().name))));
        *self.last_offer.lock() = Some(offer.clone());
        offer
    }

    /// The tools that the model was last shown, or those on offer now if nobody has asked yet.
    async fn offer(&self) -> Arc<Offer> {
        let last = self.last_offer.lock().clone();
        match last {
            Some(offer) => offer,
            None => self.new_offer().await,
        }
    }

    fn hooks_at(&self, point: HookPoint, tool: &str) -> Option<&dyn Hooks> {
        self.hooks.as_deref().filter(|hooks| hooks.watches(point, tool))
    }
}
