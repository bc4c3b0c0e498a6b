//! Turns a blocking function of a call's arguments into a [`Tool`].

use std::{
    io,
    marker::PhantomData,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{
    Access, CancellationToken, Concurrency, Decision, Intent, PartError, ReadFilter, Tool, ToolContext, ToolOutput,
    ToolSpec, ToolUse, async_trait,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::FileTools;
use crate::input::parse;

/// Ends the wait for a file system that no longer answers.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The arguments of a call. Errors are for the model.
pub(super) trait Job: DeserializeOwned + Send + 'static {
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
        resolve(self.context.cwd(), path)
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

/// Makes a path absolute. `..` stays, since what it means depends on links.
pub(super) fn resolve(cwd: &Path, path: &str) -> Result<PathBuf, String> {
    if path.is_empty() {
        return Err("The path is empty.".to_owned());
    }
    if path == "~" || path.starts_with("~/") {
        return Err("`~` is not expanded here. Give an absolute path.".to_owned());
    }
    Ok(cwd.join(path).components().collect())
}

pub(super) fn tool<J: Job>(tools: &FileTools) -> Arc<dyn Tool> {
    Arc::new(Blocking::<J> { spec: J::spec(), tools: tools.clone(), job: PhantomData })
}

struct Blocking<J> {
    spec: ToolSpec,
    tools: FileTools,
    job: PhantomData<fn() -> J>,
}

#[async_trait]
impl<J: Job> Tool for Blocking<J> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn inspect(&self, input: &Value, context: &ToolContext) -> Result<Intent, PartError> {
        let access = parse::<J>(input)?.access(context.cwd())?;
        let concurrency =
            if matches!(access, Access::Read(_)) { Concurrency::ReadOnly } else { Concurrency::Exclusive };
        Ok(Intent::new(access, concurrency))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let job = match parse::<J>(&call.input).and_then(|job| job.access(context.cwd()).map(|_| job)) {
            Ok(job) => job,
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
