//! Harbor runs our adapter on local tasks, grades the work, and validates the trajectories.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use agent_testkit::{Answer, Received, Script, Server, call, error, hang, say, think};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{exec, install, scratch::Scratch, workspace::Workspace};

const HARBOR: &str = "harbor==0.26.0";
const TOOLS: &[&str] = &["python=3.12", "uv=0.12.21", "bubblewrap"];
const VERIFIER: &str = "#!/bin/bash\n\
    if grep -qx hello /app/hello.txt; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n";

/// A task, the model's replies to it, and what Harbor must record.
struct Task {
    name: &'static str,
    seconds: u32,
    replies: Vec<Answer>,
    /// `None` if Harbor does not grade the task, as after a failure of the API.
    reward: Option<f64>,
    exception: Option<&'static str>,
}

fn tasks() -> [Task; 4] {
    let write = || think("A file will do.").call("Bash", json!({"command": "echo hello > hello.txt"}));
    let delegate = call("Agent", json!({"description": "Check", "prompt": "Check the work of task solved."}));
    let task = |name, seconds, replies, reward, exception| Task { name, seconds, replies, reward, exception };
    [
        task("solved", 300, vec![write(), delegate, say("It is there."), say("Done.")], Some(1.0), None),
        task(
            "unsolved",
            300,
            vec![call("GiveUp", json!({"reason": "No."}))],
            Some(0.0),
            Some("NonZeroAgentExitCodeError"),
        ),
        task("refused", 300, vec![write(), error(401, "Bad key")], None, Some("AgentAuthenticationError")),
        task("late", 8, vec![write(), hang()], Some(1.0), Some("AgentTimeoutError")),
    ]
}

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let (tools, programs) = install_harbor(workspace)?;
    let (scratch, mut script) = (Scratch::new(&[])?, Script::new([]));
    for task in tasks() {
        write_task(&scratch.project.join("tasks").join(task.name), &task)?;
        let mark = format!("task {}.", task.name);
        script =
            script.when(move |request: &Received| request.first_user_text().contains(&mark), Script::new(task.replies));
    }
    let server = Server::start(script);

    let usual = env::var_os("PATH").unwrap_or_default();
    let modules = ["integrations/harbor", "xtask/interop/harbor"].map(|folder| workspace.root.join(folder));
    let mut harbor = scratch.client(programs.join("harbor"), server.url());
    harbor.env("PATH", env::join_paths(env::split_paths(&usual).chain([tools]))?);
    harbor.env("PYTHONPATH", env::join_paths(modules)?).env("PYTHONDONTWRITEBYTECODE", "1");
    harbor.env("HARBOR_TELEMETRY", "0").env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    harbor.args(["run", "--path=tasks", "--jobs-dir=jobs", "--job-name=check", "--quiet", "--yes"]);
    harbor.args(["--agent=agent_adapter:Agent", "--env=local_environment:LocalEnvironment"]);
    harbor.args(["--model=anthropic/claude-opus-5-6", "--ak=max_turns=37", "--ak=max_budget_usd=4.25"]);
    let output = exec::capture(harbor.arg(format!("--ak=binary={}", agent.display())))?;
    ensure!(output.status.success(), "Harbor failed: {output}");

    for task in tasks() {
        let trial = trial_of(&scratch.project.join("jobs/check"), task.name)?;
        check_trial(&trial, &task, &server).with_context(|| format!("the task `{}`", task.name))?;
        let mut validator = scratch.command(programs.join("python"));
        validator.args(["-m", "harbor.utils.trajectory_validator"]);
        exec::run(validator.arg(trial.join("agent/trajectory.json")))?;
    }
    ensure!(server.request(0).contains("37 turns, $4.25"), "the adapter's options did not reach the run");
    Ok(())
}

/// The folders of the conda tools and of Harbor's programs. Harbor needs a newer Python than many systems have.
fn install_harbor(workspace: &Workspace) -> Result<(PathBuf, PathBuf)> {
    let tools = install::conda(workspace, "harbor-tools", TOOLS)?;
    let harbor = install::once(workspace, "harbor", HARBOR, |folder| {
        let uv = || workspace.command(tools.join("uv"));
        exec::run(uv().args(["venv", "--quiet", "--python"]).arg(tools.join("python")).arg(folder))?;
        exec::run(uv().args(["pip", "install", "--quiet", "--system-certs", HARBOR, "--python"]).arg(folder))
    })?;
    Ok((tools, harbor.join("bin")))
}

fn write_task(folder: &Path, task: &Task) -> Result<()> {
    for (path, text) in [
        ("instruction.md", format!("- Write 'hello' to $PWD/hello.txt, for task {}.", task.name)),
        ("task.toml", format!("version = \"1.0\"\n\n[agent]\ntimeout_sec = {}\n", task.seconds)),
        ("environment/Dockerfile", "FROM debian\nWORKDIR /app\n".to_owned()),
        ("tests/test.sh", VERIFIER.to_owned()),
    ] {
        let file = folder.join(path);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(file, text)?;
    }
    Ok(())
}

fn trial_of(job: &Path, task: &str) -> Result<PathBuf> {
    let is_wanted = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(&format!("{task}__"));
    Ok(fs::read_dir(job)?.flatten().find(is_wanted).with_context(|| format!("Harbor did not run `{task}`"))?.path())
}

fn check_trial(trial: &Path, task: &Task, server: &Server) -> Result<()> {
    let result: Value = fs::read_to_string(trial.join("result.json"))?.parse()?;
    let exception = &result["exception_info"];
    ensure!(exception["exception_type"].as_str() == task.exception, "Harbor recorded the exception {exception:#}");
    let reward = &result["verifier_result"]["rewards"]["reward"];
    ensure!(reward.as_f64() == task.reward, "the reward is {reward}");
    ensure!(result["agent_info"]["version"] == env!("CARGO_PKG_VERSION"), "Harbor saw {}", result["agent_info"]);

    // The request that Harbor's time limit cuts off is charged an estimate, which the server knows nothing of.
    let mark = format!("task {}.", task.name);
    let requests = server.requests().into_iter().filter(|request| request.first_user_text().contains(&mark));
    let (billed, cost) =
        (requests.map(|request| request.bill().dollars()).sum::<f64>(), &result["agent_result"]["cost_usd"]);
    let excess = cost.as_f64().context("Harbor has no cost")? - billed;
    ensure!(excess > -1e-9 && (excess < 1e-9 || task.name == "late"), "Harbor has the cost {cost}, not {billed}");
    println!("{}: reward {reward}, cost ${cost}", task.name);
    Ok(())
}
