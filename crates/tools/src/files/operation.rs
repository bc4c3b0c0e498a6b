//! What the file tools share: each is a blocking function of its arguments, which runs on another thread.

use std::{
    io,
    marker::PhantomData,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{
    Access, CancellationToken, Decision, PartError, Secrets, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse,
    async_trait, off_thread,
    permission::ReadFilter,
    tool::{CallEffects, Concurrency, names},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{FileTools, missing};
use crate::{TypedTool, path::absolute};

/// Bounds the wait for a file system that no longer answers.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// One file tool, implemented on the type of its arguments. Errors go to the model.
pub(super) trait FileOperation: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const PATH_ARGUMENT: &str = "file_path";

    /// Checks the arguments and says what they touch, without any I/O.
    fn access(&self, cwd: &Path) -> Result<Access, String>;

    /// Does the work. It may block.
    fn run(self, context: &FileContext) -> Result<ToolOutput, String>;
}

/// What a file operation may use while it runs.
pub(super) struct FileContext {
    pub(super) tools: FileTools,
    pub(super) inner: ToolContext,
    call: ToolUse,
    /// Cancelled when the call is dropped or times out.
    pub(super) cancel: CancellationToken,
}

impl FileContext {
    pub(super) fn cwd(&self) -> &Path {
        self.inner.cwd()
    }

    pub(super) fn secrets(&self) -> &Secrets {
        &self.inner.scope.secrets
    }

    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        absolute(self.cwd(), path)
    }

    /// Judges the call again by a path without links, since a link may have changed after the executor looked.
    pub(super) fn recheck(&self, real: Access) -> io::Result<()> {
        match self.tools.policy.as_ref().map(|policy| policy.judge(&self.call, &real, self.cwd())) {
            Some(Decision::Deny(denial)) => Err(io::Error::other(denial.reason.trim_end_matches('.'))),
            _ => Ok(()),
        }
    }

    /// Whether the model could read this file without anybody's approval.
    pub(super) fn may_read(&self, path: &Path) -> bool {
        let call = ToolUse::new(&self.call.id, names::READ, json!({"file_path": path.to_string_lossy()}));
        let access = Access::Read(path.to_path_buf());
        self.tools.policy.as_ref().is_none_or(|policy| policy.judge(&call, &access, self.cwd()) == Decision::Allow)
    }

    /// Says why a file could not be used.
    pub(super) fn explain(&self, verb: &str, path: &Path, error: &io::Error) -> String {
        if error.kind() != io::ErrorKind::NotFound {
            return format!("Cannot {verb} {}: {error}.", path.display());
        }
        let near = missing::suggestion(path, self);
        format!("{} does not exist.{near} The working folder is {}.", path.display(), self.cwd().display())
    }

    pub(super) fn read_filter(&self) -> Option<ReadFilter> {
        self.tools.policy.as_ref()?.read_filter()
    }

    /// A path as the model is shown it: relative if it lies in the working folder.
    pub(super) fn display_path(&self, path: &Path) -> String {
        let inside = path.strip_prefix(self.cwd()).ok().filter(|rest| !rest.as_os_str().is_empty());
        inside.unwrap_or(path).to_string_lossy().into_owned()
    }

    /// Wraps a reader so that it fails once the call is cancelled.
    pub(super) fn cancellable<R: io::Read>(&self, reader: R) -> CancellableReader<'_, R> {
        CancellableReader { reader, cancel: &self.cancel }
    }
}

pub(super) struct CancellableReader<'a, R> {
    reader: R,
    cancel: &'a CancellationToken,
}

impl<R: io::Read> io::Read for CancellableReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cancel.is_cancelled() {
            return Err(io::Error::other("cancelled"));
        }
        self.reader.read(buffer)
    }
}

pub(super) fn tool<Op: FileOperation>(tools: &FileTools) -> Arc<dyn Tool> {
    FileTool::<Op>(tools.clone(), PhantomData).into_tool()
}

struct FileTool<Op>(FileTools, PhantomData<fn() -> Op>);

#[async_trait]
impl<Op: FileOperation> TypedTool for FileTool<Op> {
    type Input = Op;

    const PATH_ARGUMENT: Option<&str> = Some(Op::PATH_ARGUMENT);

    fn describe(&self, schema: Value) -> ToolSpec {
        ToolSpec::new(Op::NAME, Op::DESCRIPTION, schema)
    }

    fn validate(&self, input: &Op, context: &ToolContext) -> Result<(), PartError> {
        let (cwd, secrets) = (context.cwd(), &context.scope.secrets);
        if let Access::Read(path) | Access::Write(path) = input.access(cwd)?
            && let Some(mask) = secrets.find_mask(&path.strip_prefix(cwd).unwrap_or(&path).to_string_lossy())
        {
            Err(format!(
                "{mask} stands for a secret that you are not shown, and is no part of the real path. Nothing was done. \
                 Give a path relative to the working folder, or use the variable in a command."
            ))?;
        }
        Ok(())
    }

    fn effects(&self, input: Op, context: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(match input.access(context.cwd())? {
            access @ Access::Read(_) => CallEffects::new(access, Concurrency::ReadOnly),
            access => CallEffects::new(access, Concurrency::Exclusive),
        })
    }

    async fn call(&self, input: Op, call: &ToolUse, context: &ToolContext) -> Result<ToolOutput, PartError> {
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let context = FileContext { tools: self.0.clone(), inner: context.clone(), call: call.clone(), cancel };
        let late = |_| format!("{} did not finish in {} s, so its outcome is unknown.", Op::NAME, TIME_LIMIT.as_secs());
        Ok(tokio::time::timeout(TIME_LIMIT, off_thread(move || input.run(&context))).await.map_err(late)??)
    }
}
