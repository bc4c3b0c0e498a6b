//! The published Python and TypeScript Agent SDKs drive the binary, in our tests under `xtask/interop/sdk/`.
//!
//! Each test has a folder of its own, whose name it sends in a header. The server here answers from the steps in that
//! folder's `script.json`, and appends each request to its `requests.jsonl`.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    io::Write,
    iter,
    path::{Path, PathBuf},
    process::Command,
};

use agent_testkit::{Answer, Received, Script, Server, error, hang};
use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{exec, install, scratch::Scratch, workspace::Workspace};

/// Built from source, since the wheel holds another agent, which a test must not be able to fall back on.
const PYTHON: &[&str] = &["--no-binary=claude-agent-sdk", "claude-agent-sdk==0.2.205", "mcp==2.4.1", "pytest==9.2.0"];
const TESTS: &str = "xtask/interop/sdk";

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let scratch = Scratch::new(&[])?;
    let mut scripts = Scripts { cases: scratch.home.clone(), unused: HashMap::new() };
    let server = Server::start(Script::from_fn(move |request| {
        scripts.answer(request).unwrap_or_else(|cause| error(400, format!("the test's script: {cause:#}")))
    }));
    let others = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(agent.parent().map(PathBuf::from).into_iter().chain(env::split_paths(&others)))?;
    let prepare = |program: &Path| {
        let mut command = scratch.client(program, server.url());
        command.env("PATH", &path).env("AGENT", agent).env("CASES", &scratch.home).env("REPOSITORY", &workspace.root);
        command
    };
    let outcomes = [python(workspace, prepare), typescript(workspace, prepare)];
    let rejections: Vec<_> = server.rejections().iter().map(ToString::to_string).collect();
    ensure!(rejections.is_empty(), "the API would have rejected requests: {rejections:?}");
    outcomes.into_iter().collect()
}

fn python(workspace: &Workspace, prepare: impl Fn(&Path) -> Command) -> Result<()> {
    let mut pytest = prepare(&install::pip(workspace, "python-sdk", PYTHON)?.join("python"));
    pytest.args(["-B", "-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider"]);
    pytest.args(["-o", "faulthandler_timeout=300", "-o", "faulthandler_exit_on_timeout=true"]);
    exec::run(pytest.arg(workspace.root.join(TESTS).join("python")))
}

fn typescript(workspace: &Workspace, prepare: impl Fn(&Path) -> Command) -> Result<()> {
    let project = install::typescript_project(workspace, &Path::new(TESTS).join("typescript"))?;
    // Compiled with the tests, so that its types are checked too.
    let manual = fs::read_to_string(workspace.root.join("docs/sdks.md"))?;
    let example = manual.split_once("```ts\n").and_then(|(_, rest)| rest.split_once("```"));
    fs::write(project.join("example.ts"), example.context("docs/sdks.md has no TypeScript")?.0)?;
    exec::run(workspace.command(install::tsc(workspace)?).arg("--project").arg(&project))?;

    let mut node = prepare(Path::new("node"));
    node.args(["--test", "--test-reporter=spec"]);
    let files = fs::read_dir(project.join("out"))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let tests: Vec<_> = files.iter().filter(|file| file.to_string_lossy().ends_with(".test.js")).collect();
    ensure!(!tests.is_empty(), "no TypeScript test was compiled");
    exec::run(node.args(tests))
}

struct Scripts {
    cases: PathBuf,
    /// The steps that each test has left.
    unused: HashMap<String, Vec<Value>>,
}

impl Scripts {
    fn answer(&mut self, request: &Received) -> Result<Answer> {
        let case = request.header("x-case").filter(|name| !name.contains(['/', '.'])).context("no test is named")?;
        let folder = self.cases.join(case);
        let mut log = File::options().create(true).append(true).open(folder.join("requests.jsonl"))?;
        log.write_all(format!("{}\n", request.json()).as_bytes())?;
        if !self.unused.contains_key(case) {
            self.unused.insert(case.to_owned(), serde_json::from_slice(&fs::read(folder.join("script.json"))?)?);
        }
        let steps = self.unused.entry(case.to_owned()).or_default();
        // A step with `when` is for a request that has this in its model or first message, such as a subagent's.
        let subject = format!("{} {}", request.model(), request.first_user_text());
        let meant = steps.iter().position(|step| step["when"].as_str().is_some_and(|text| subject.contains(text)));
        let next = meant.or_else(|| steps.iter().position(|step| step["when"].is_null()));
        answer_of(&steps.remove(next.context("no step is left")?))
    }
}

/// A step has `hang`, `error` with a status, or any of `think`, `say` and `call` with `input`.
fn answer_of(step: &Value) -> Result<Answer> {
    if step["hang"] == true {
        return Ok(hang());
    }
    if let Some(status) = step["error"].as_u64() {
        return Ok(error(status.try_into()?, "As scripted").header("retry-after", 0));
    }
    let answer = step["think"].as_str().into_iter().fold(Answer::new(), Answer::think);
    let answer = step["say"].as_str().into_iter().fold(answer, Answer::say);
    let call = iter::zip(step["call"].as_str(), step.get("input"));
    Ok(call.fold(answer, |answer, (tool, input)| answer.call(tool, input.clone())))
}
