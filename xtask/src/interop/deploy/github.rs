//! Plays the matrix workflow. Its scripts run as they are; the actions that it uses are played by copying folders.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{
    CheckEnv, entries,
    fixture::{AWKWARD_NAME, FIRST_CODES, Fixture, copy},
    items, text,
};
use crate::exec::{self, Output};

/// A fresh machine that runs one job.
pub(super) struct Runner<'a> {
    fixture: &'a Fixture,
    pub workspace: PathBuf,
    pub temp: PathBuf,
    /// The value of each expression.
    pub context: HashMap<String, String>,
    pub variables: Vec<(String, String)>,
}

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let (workflow, fixture) = (check.yaml("deploy/github-batch.yml")?, Fixture::of_batch(check, AWKWARD_NAME)?);
    let shards: Vec<_> = items(&workflow["jobs"]["shard"]["strategy"]["matrix"]["shard"]).map(text).collect();
    let job = |name: &str, shard: &str, attempt: &str| {
        let mut runner = Runner::new(&fixture)?;
        let total = shards.len().to_string();
        let context = [
            ("inputs.tasks", AWKWARD_NAME),
            ("inputs.budget", text(&workflow["on"]["workflow_dispatch"]["inputs"]["budget"]["default"])),
            ("secrets.ANTHROPIC_API_KEY", "sk-ant-dummy-key-from-the-secret"),
            ("vars.AGENT_GIT_URL", "unused"),
            ("vars.AGENT_GIT_REV", "unused"),
            ("github.run_id", "7"),
            ("github.run_attempt", attempt),
            ("matrix.shard", shard),
            ("strategy.job-total", &total),
        ];
        runner.context.extend(context.map(|(name, value)| (name.to_owned(), value.to_owned())));
        runner.variables = runner.evaluate_all(&workflow["env"])?;
        runner.job(&workflow["jobs"][name]).with_context(|| format!("the job {name} {shard}"))
    };

    ensure!(job("build", "", "1")? == 0, "the build failed");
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
    println!("GitHub: four shards, a re-run of the failed ones from the cache, and the merge");
    Ok(())
}

impl<'a> Runner<'a> {
    pub(super) fn new(fixture: &'a Fixture) -> Result<Self> {
        fs::remove_dir_all(fixture.folder("runner")?)?;
        let (workspace, temp) = (fixture.folder("runner/work")?, fixture.folder("runner/temp")?);
        let context = HashMap::from([("runner.temp".to_owned(), temp.display().to_string())]);
        Ok(Self { fixture, workspace, temp, context, variables: Vec::new() })
    }

    /// Gives the exit code of the first script that fails.
    fn job(&self, job: &Value) -> Result<i32> {
        let mut code = 0;
        for step in items(&job["steps"]) {
            match step["uses"].as_str() {
                _ if code != 0 && step["if"] != "always()" => {}
                Some(action) => self.play(action, &self.evaluate_all(&step["with"])?.into_iter().collect())?,
                None => code = code.max(self.script(step)?.status.code().context("a script was killed")?),
            }
        }
        Ok(code)
    }

    pub(super) fn script(&self, step: &Value) -> Result<Output> {
        let script = text(&step["run"]);
        ensure!(!script.contains("${{"), "an expression would become shell text in: {script}");
        let mut bash = self.fixture.command("bash")?;
        bash.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script]).env("RUNNER_TEMP", &self.temp);
        bash.envs(self.variables.iter().cloned()).envs(self.evaluate_all(&step["env"])?);
        let output = exec::capture(bash.current_dir(self.workspace.join(self.evaluate(&step["working-directory"])?)))?;
        ensure!(!output.to_string().contains("::error::"), "a model's words reached the log: {output}");
        eprint!("{}", output.stderr);
        Ok(output)
    }

    fn play(&self, action: &str, with: &HashMap<String, String>) -> Result<()> {
        let (artifacts, caches) = (self.fixture.folder("artifacts")?, self.fixture.folder("caches")?);
        let input = |name| with.get(name).map_or("", String::as_str);
        let path = Path::new(input("path").lines().next().unwrap_or_default());
        let starting_with = |store: &Path, prefix: &str| {
            let names = fs::read_dir(store).into_iter().flatten().flatten().flat_map(|it| it.file_name().into_string());
            names.filter(|name| name.starts_with(prefix)).collect::<Vec<_>>()
        };
        match action.split_once('@').map_or(action, |(name, _)| name) {
            "actions/checkout" => self.fixture.check_out(&self.workspace),
            "actions/upload-artifact" => {
                let (target, exclusion) = (artifacts.join(input("name")), format!("!{}/", path.display()));
                if target.exists() {
                    ensure!(input("overwrite") == "true", "the artifact {} exists", input("name"));
                    fs::remove_dir_all(&target)?;
                }
                let excluded: Vec<_> = input("path").lines().filter_map(|line| line.strip_prefix(&exclusion)).collect();
                copy(path, &target, &excluded)
            }
            "actions/download-artifact" => match input("pattern").strip_suffix('*') {
                None => copy(&artifacts.join(input("name")), path, &[]),
                Some(prefix) => (starting_with(&artifacts, prefix).iter())
                    .try_for_each(|name| copy(&artifacts.join(name), &path.join(name), &[])),
            },
            "actions/cache/save" => copy(path, &caches.join(input("key")), &[]),
            "actions/cache/restore" => {
                let newest = starting_with(&caches, input("restore-keys")).into_iter().max();
                newest.map_or(Ok(()), |key| copy(&caches.join(key), path, &[]))
            }
            _ => bail!("this check cannot play {action}"),
        }
    }

    fn evaluate_all(&self, map: &Value) -> Result<Vec<(String, String)>> {
        entries(map).map(|(name, value)| Ok((name.clone(), self.evaluate(value)?))).collect()
    }

    pub(super) fn evaluate(&self, template: &Value) -> Result<String> {
        let mut pieces = text(template).split("${{");
        let mut value = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once("}}").context("an expression does not end")?;
            value += self.context.get(name.trim()).with_context(|| format!("nothing is known of{name}"))?;
            value += rest;
        }
        Ok(value)
    }
}
