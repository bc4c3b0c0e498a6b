//! Turns a blocking function of a call's arguments into a [`Tool`].

use std::{
    io,
    marker::PhantomData,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{
    Access, CancellationToken, Decision, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    permission::ReadFilter,
    tool::{CallEffects, Concurrency},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::FileTools;
use crate::{input::parse, path::absolute};

/// Ends the wait for a file system that no longer answers.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The arguments of a call. Errors are for the model.
pub(super) trait Job: DeserializeOwned + Send + 'static {
    /// The argument that holds the path.
    const PATH: &str;

    fn spec() -> ToolSpec;

    /// Checks the arguments without any I/O.
    fn access(&self, cwd: &Path) -> Result<Access, String>;

    fn run(self, work: &Work) -> Result<ToolOutput, String>;
}

/// What a job has to hand.
pub(super) struct Work {
    pub(super) tools: FileTools,
    pub(super) context: ToolContext,
    call: ToolUse,
    /// Fires once nobody waits for the result.
    pub(super) abandoned: CancellationToken,
}

impl Work {
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        absolute(self.context.cwd(), path)
    }

    /// Judges the call again by a path without links, since a link may have changed after the executor looked.
    pub(super) fn confirm(&self, real: Access) -> io::Result<()> {
        match self.tools.policy.as_ref().map(|policy| policy.judge(&self.call, &real, self.context.cwd())) {
            Some(Decision::Deny(denial)) => Err(io::Error::other(denial.reason.trim_end_matches('.'))),
            _ => Ok(()),
        }
    }

    pub(super) fn read_filter(&self) -> Option<ReadFilter> {
        self.tools.policy.as_ref()?.read_filter()
    }

    /// A path as the model is shown it: relative if it lies in the working folder.
    pub(super) fn show(&self, path: &Path) -> String {
        let inside = path.strip_prefix(self.context.cwd()).ok().filter(|rest| !rest.as_os_str().is_empty());
        inside.unwrap_or(path).to_string_lossy().into_owned()
    }

    /// A reader that fails once the job is abandoned.
    pub(super) fn watched<R: io::Read>(&self, reader: R) -> Watched<'_, R> {
        Watched { reader, abandoned: &self.abandoned }
    }
}

pub(super) struct Watched<'a, R> {
    reader: R,
    abandoned: &'a CancellationToken,
}

impl<R: io::Read> io::Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.abandoned.is_cancelled() {
            return Err(io::Error::other("cancelled"));
        }
        self.reader.read(buffer)
    }
}

pub(super) fn tool<J: Job>(tools: &FileTools) -> Arc<dyn Tool> {
    Arc::new(Blocking::<J> { spec: J::spec(), tools: tools.clone(), job: PhantomData })
}

struct Blocking<J> {
    spec: ToolSpec,
    tools: FileTools,
    job: PhantomData<fn() -> J>,
}

impl<J: Job> Blocking<J> {
    fn read(&self, input: &Value, context: &ToolContext) -> Result<(J, Access), String> {
        let cwd = context.cwd();
        let job = parse::<J>(input)?;
        let access = job.access(cwd)?;
        if let Access::Read(path) | Access::Write(path) = &access
            && let Some(mask) =
                context.scope.secrets.find_mask(&path.strip_prefix(cwd).unwrap_or(path).to_string_lossy())
        {
            return Err(format!(
                "{mask} stands for a secret that you are not shown, and is no part of the real path. Nothing was done. \
                 Give a path relative to the working folder, or use the variable in a command."
            ));
        }
        Ok((job, access))
    }
}

#[async_trait]
impl<J: Job> Tool for Blocking<J> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&[])
    }

    fn path_argument(&self) -> Option<&str> {
        Some(J::PATH)
    }

    fn inspect(&self, input: &Value, context: &ToolContext) -> Result<CallEffects, PartError> {
        let (_, access) = self.read(input, context)?;
        let concurrency =
            if matches!(access, Access::Read(_)) { Concurrency::ReadOnly } else { Concurrency::Exclusive };
        Ok(CallEffects::new(access, concurrency))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let job = match self.read(&call.input, context) {
            Ok((job, _)) => job,
            Err(problem) => return ToolOutput::error(problem),
        };
        let work = Work {
            tools: self.tools.clone(),
            context: context.clone(),
            call: call.clone(),
            abandoned: CancellationToken::new(),
        };
        let _abandon_on_drop = work.abandoned.clone().drop_guard();
        match tokio::time::timeout(TIME_LIMIT, tokio::task::spawn_blocking(move || job.run(&work))).await {
            Ok(Ok(result)) => result.unwrap_or_else(ToolOutput::error),
            Ok(Err(error)) => ToolOutput::error(format!("{} failed: {error}", self.spec.name)),
            Err(_) => ToolOutput::error(format!(
                "{} did not finish in {} s, so its outcome is unknown.",
                self.spec.name,
                TIME_LIMIT.as_secs()
            )),
        }
    }
}
