//! Plays the workflows that review, fix and triage, with the real `gh` against a stand-in for GitHub.

mod fix;
mod review;
mod triage;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{CheckEnv, entries, fixture::Fixture, text};

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    review::run(check).context("the review")?;
    triage::run(check).context("the triage workflow")?;
    fix::run(check).context("the fix workflow")
}

/// What expressions can read in a run that this event started.
fn context(fixture: &Fixture, mut event: Value) -> Result<Value> {
    event["repository"] = json!({"default_branch": "main"});
    let sha = fixture.scratch.git(&["rev-parse", "main"])?;
    Ok(
        json!({"github": {"repository": "example/app", "run_id": "7", "run_attempt": "1", "sha": sha.trim(), "event": event}}),
    )
}

/// Each job that ran, with its result.
fn results(jobs: &Value) -> String {
    let ran = entries(jobs).filter(|(_, job)| job["result"] != "skipped");
    ran.map(|(name, job)| format!("{name}: {}", text(&job["result"]))).collect::<Vec<_>>().join(", ")
}
