use std::{future::ready, pin::Pin, sync::Arc};

use agent_core::{
    Access, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

type Run = dyn Fn(Value, ToolContext) -> Pin<Box<dyn Future<Output = ToolOutput> + Send>> + Send + Sync;

/// A [`Tool`] made of a function. It takes any object, runs alone, and needs a rule that names it.
/// Clones share the list of calls.
#[derive(Clone, derive_more::Debug)]
#[debug("FnTool({})", spec.name)]
#[must_use]
pub struct FnTool {
    spec: ToolSpec,
    effects: CallEffects,
    run: Arc<Run>,
    calls: Arc<Mutex<Vec<ToolUse>>>,
}

impl FnTool {
    /// A tool that gives what `run` makes of the arguments.
    pub fn new(name: &str, run: impl Fn(&Value) -> ToolOutput + Send + Sync + 'static) -> Self {
        Self::new_async(name, move |input, _| ready(run(&input)))
    }

    /// A tool that may wait, and sees its context.
    pub fn new_async<F>(name: &str, run: impl Fn(Value, ToolContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ToolOutput> + Send + 'static,
    {
        Self {
            spec: ToolSpec::new(name, "A tool for tests.", json!({"type": "object"})),
            effects: CallEffects::new(Access::Unknown, Concurrency::Exclusive),
            run: Arc::new(move |input, context| Box::pin(run(input, context))),
            calls: Arc::default(),
        }
    }

    /// Shows the model this schema of the arguments.
    pub fn schema(mut self, schema: Value) -> Self {
        self.spec.input_schema = schema;
        self
    }

    /// Declares what a call touches.
    pub fn access(mut self, access: Access) -> Self {
        self.effects.access = access;
        self
    }

    /// Declares what a call may run beside.
    pub fn concurrency(mut self, concurrency: Concurrency) -> Self {
        self.effects.concurrency = concurrency;
        self
    }

    /// The calls that have started, in that order.
    pub fn calls(&self) -> Vec<ToolUse> {
        self.calls.lock().clone()
    }
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn inspect(&self, _: &Value, _: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(self.effects.clone())
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        self.calls.lock().push(call.clone());
        (self.run)(call.input.clone(), context.clone()).await
    }
}
