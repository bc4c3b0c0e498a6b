//! `agent report FOLDER` and `agent batch compare`.

use std::path::{Path, PathBuf};

use agent_report::{BatchReport, Comparison};
use agent_runtime::{Builder, SetupError};

use crate::{
    args::{ComparisonFormat, ReportFormat},
    inspect::print,
};

/// Whether the argument is a batch's folder. A session that has the name of some other folder stays a session.
pub(crate) async fn names_batch(argument: &str, sessions: &Builder) -> bool {
    let folder = Path::new(argument);
    folder.is_dir() && (folder.join("results.jsonl").exists() || sessions.clone().report(argument).await.is_err())
}

pub(crate) fn report(folder: &Path, format: ReportFormat) -> Result<u8, SetupError> {
    Ok(print(&match format {
        ReportFormat::Markdown => read(folder)?.markdown(),
        ReportFormat::Html => read(folder)?.html(),
        ReportFormat::Atif => return Err(SetupError::new("--format atif", "name one session, and not a batch")),
    }))
}

pub(super) fn compare(folders: &[PathBuf], format: ComparisonFormat) -> Result<u8, SetupError> {
    let batches = folders.iter().map(|folder| read(folder)).collect::<Result<Vec<_>, _>>()?;
    let nothing_shared = || SetupError::new("nothing to compare", "no task has succeeded or failed in every folder");
    let comparison = Comparison::of(&batches).ok_or_else(nothing_shared)?;
    Ok(print(&match format {
        ComparisonFormat::Text => comparison.text(),
        ComparisonFormat::Json => agent_headless::defuse_json(&comparison.json().to_string()).into_owned() + "\n",
        ComparisonFormat::Html => comparison.html(),
    }))
}

fn read(folder: &Path) -> Result<BatchReport, SetupError> {
    agent_batch::report(folder).map_err(|error| match error {
        agent_batch::Error::Setup(error) => error,
        error => SetupError::caused_by(folder.display(), error),
    })
}
