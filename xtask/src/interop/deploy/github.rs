//! Plays the workflow that runs a batch as a matrix.

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    CheckEnv,
    fixture::{AWKWARD_NAME, FIRST_CODES, Fixture},
    items,
    runner::Runner,
    text,
};
use crate::exec;

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let (workflow, fixture) = (check.yaml("deploy/github-batch.yml")?, Fixture::of_batch(check, AWKWARD_NAME)?);
    let shards: Vec<_> = items(&workflow["jobs"]["shard"]["strategy"]["matrix"]["shard"]).map(text).collect();
    let job = |name: &str, shard: &str, attempt: &str| {
        let context = json!({
            "inputs": {"tasks": AWKWARD_NAME, "budget": workflow["on"]["workflow_dispatch"]["inputs"]["budget"]["default"]},
            "github": {"run_id": "7", "run_attempt": attempt},
            "matrix": {"shard": shard},
            "strategy": {"job-total": shards.len()},
        });
        Runner::new(check, &fixture, context)?.job(&workflow, name)
    };

    let codes = shards.iter().map(|shard| job("shard", shard, "1")).collect::<Result<Vec<_>>>()?;
    let mut sorted = codes.clone();
    sorted.sort_unstable();
    ensure!(sorted == FIRST_CODES, "the shards ended with {codes:?}");
    ensure!(job("merge", "", "1")? == 75, "the merge did not tell that a task is left");
    for (shard, _) in shards.iter().zip(codes).filter(|(_, code)| *code != 0) {
        job("shard", shard, "2")?;
    }
    ensure!(job("merge", "", "2")? == 1, "the merge did not tell that a task has failed");

    let artifacts = fixture.folder("artifacts")?;
    fixture.check_results(&artifacts.join("results"))?;
    let shard = artifacts.join("shard-1/shard-1-of-4");
    ensure!(shard.exists() && !shard.join("sessions").exists(), "sessions are published");
    ensure!(fixture.api.request(0).header("x-api-key").is_some_and(|key| key.ends_with("secret")), "the wrong key");
    let cache = fixture.folder("caches")?.join("batch-7-1-1");
    let listing = exec::capture(Command::new("tar").arg("-tf").arg(&cache))?;
    ensure!(fs::read(cache)?.starts_with(b"Salted__") && !listing.status.success(), "the cache is not encrypted");
    println!("GitHub: four shards, a re-run of the failed ones from the encrypted cache, and the merge");
    Ok(())
}
