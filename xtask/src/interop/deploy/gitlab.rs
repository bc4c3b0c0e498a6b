//! Plays the GitLab jobs. Their scripts run as they are; the cache and the artifacts are played by copying folders.

use std::fs;

use agent_testkit::{Script, hang};
use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    CheckEnv, entries,
    fixture::{AWKWARD_NAME, FIRST_CODES, Fixture, copy},
    items, text,
};
use crate::exec;

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let (pipeline, fixture) = (check.yaml("deploy/gitlab-batch.yml")?, Fixture::of_batch(check, AWKWARD_NAME)?);
    let (batch, merge) = (&pipeline["batch"], &pipeline["batch-results"]);
    let mut codes = Vec::new();
    for index in 1..=text(&batch["parallel"]).parse()? {
        codes.push(play(&fixture, &pipeline, batch, index)?);
        if codes.last().map(i32::to_string).as_deref() == batch["retry"]["exit_codes"].as_str() {
            ensure!(play(&fixture, &pipeline, batch, index)? == 0, "the retry failed");
        }
    }
    codes.sort_unstable();
    ensure!(codes == FIRST_CODES, "the shards ended with {codes:?}");
    ensure!(play(&fixture, &pipeline, merge, 1)? == 1, "the merge did not tell that a task has failed");

    let junit = fixture.folder("artifacts")?.join(text(&merge["artifacts"]["reports"]["junit"]));
    ensure!(junit.exists(), "the report is not where the job says");
    fixture.check_results(junit.parent().context("the report has no folder")?)?;

    let task = r#"{"id": "a", "prompt": "Wait."}"#;
    for (time, budget, expected) in [("1s", "40", 75), ("50m", "0.0001", 3)] {
        let (fixture, mut pipeline) =
            (Fixture::new(check, &[(AWKWARD_NAME, task)], Script::always(hang()))?, pipeline.clone());
        (pipeline["batch"]["parallel"], pipeline["batch"]["variables"]["TIME_LIMIT"]) = ("1".into(), time.into());
        pipeline["variables"]["BUDGET"]["value"] = budget.into();
        let code = play(&fixture, &pipeline, &pipeline["batch"], 1)?;
        ensure!(code == expected, "with {time} and ${budget}, the job ended with {code}");
    }
    println!("GitLab: four shards, a retry on exit 75 or a timeout from the cache, and the merge");
    Ok(())
}

/// Runs one job in a fresh checkout, and gives its exit code.
fn play(fixture: &Fixture, pipeline: &Value, job: &Value, index: u32) -> Result<i32> {
    fs::remove_dir_all(fixture.folder("runner")?)?;
    let (checkout, artifacts) = (fixture.folder("runner/checkout")?, fixture.folder("artifacts")?);
    fixture.check_out(&checkout)?;
    let key = text(&job["cache"]["key"]).replace("$CI_NODE_INDEX", &index.to_string());
    let cache = fixture.folder(&format!("caches/key-{key}"))?;
    copy(if job["needs"].is_null() { &cache } else { &artifacts }, &checkout, &[])?;

    let script = items(&job["script"]).map(text).collect::<Vec<_>>().join("\n");
    let mut bash = fixture.command("bash")?;
    bash.args(["-eo", "pipefail", "-c", &script]).current_dir(&checkout).env("TMPDIR", fixture.folder("runner/tmp")?);
    bash.envs(entries(&job["variables"]).map(|(name, value)| (name, text(value))));
    bash.env("CI_PIPELINE_ID", "7")
        .env("CI_NODE_INDEX", index.to_string())
        .env("CI_NODE_TOTAL", text(&job["parallel"]));
    let output =
        exec::capture(bash.env("TASKS", AWKWARD_NAME).env("BUDGET", text(&pipeline["variables"]["BUDGET"]["value"])))?;
    eprint!("{}", output.stderr);

    for (kept, store) in [(&job["cache"], &cache), (&job["artifacts"], &artifacts)] {
        for path in items(&kept["paths"]).map(text).filter(|_| output.status.success() || kept["when"] == "always") {
            let below = |pattern| text(pattern).strip_prefix(path)?.strip_prefix('/')?.strip_suffix("/**/*");
            copy(
                &checkout.join(path),
                &store.join(path),
                &items(&kept["exclude"]).filter_map(below).collect::<Vec<_>>(),
            )?;
        }
    }
    output.status.code().context("the job was killed")
}
