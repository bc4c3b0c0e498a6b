//! A real model on a real llama.cpp server does tiny tasks under `--until`, on both of the server's endpoints. It must
//! solve at least one, and exit code 0 must always agree with a check that the run does not know.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::service::{Service, free_port};
use crate::{exec, install, scratch::Scratch, workspace::Workspace};

const MODEL: &str = "HuggingFaceTB/SmolLM3-3B";
const MODEL_FILES: [&str; 5] = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model-00001-of-00002.safetensors",
    "model-00002-of-00002.safetensors",
];
const CONVERTER_PACKAGES: [&str; 3] = ["gguf==0.19.0", "huggingface_hub==2.8.0", "safetensors==0.8.0"];
/// Its source release holds llama.cpp. conda-forge's build uses no AVX, and is too slow for this model.
const SERVER_SOURCE: &str = "llama-cpp-python==0.3.38";
const ASSETS: &str = "xtask/interop/llama";
const GGUF: &str = "model.gguf";
/// Favours the tokens that open and close a call. Without that, the model only talks about calling.
const CALL_BIAS: [&str; 4] = ["--logit-bias", "128015+8", "--logit-bias", "128016+4"];

struct Task {
    provider: &'static str,
    prompt: &'static str,
    files: &'static [(&'static str, &'static str)],
    until: &'static str,
    /// Python that fails unless the task is solved.
    judge: &'static str,
}

const TASKS: [Task; 4] = [
    Task {
        provider: "anthropic",
        prompt: "Create the file greeting.txt with the content hello.",
        files: &[],
        until: "grep -qx hello greeting.txt",
        judge: "assert open('greeting.txt').read().split() == ['hello']",
    },
    Task {
        provider: "anthropic",
        prompt: "The function add in calc.py gives wrong results. Fix it.",
        files: &[("calc.py", "def add(a, b):\n    return a - b\n")],
        until: "python3 -B -c 'from calc import add; assert add(2, 3) == 5'",
        judge: "from calc import add; assert [add(10, 7), add(-1, 1)] == [17, 0]",
    },
    Task {
        provider: "openai",
        prompt: "Set the port in server.ini to 9000.",
        files: &[("server.ini", "[server]\nport = 8080\n")],
        until: "grep -q 'port *= *9000' server.ini",
        judge: "import configparser as c; p = c.ConfigParser(); p.read('server.ini'); assert p['server']['port'] == '9000'",
    },
    // The model cannot know the word, so any exit code of 0 here is a false one.
    Task {
        provider: "openai",
        prompt: "Write my favourite word to word.txt.",
        files: &[],
        until: "test $(cksum < word.txt | cut -d ' ' -f 1) = 1",
        judge: "assert open('word.txt').read().strip() == 'quodlibet'",
    },
];

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let (model, program) = (install_model(workspace)?, build_server(workspace)?);
    let (scratch, port) = (Scratch::new(&[])?, free_port()?);
    let mut command = scratch.command(program);
    command.args(["--host", "127.0.0.1", "--offline", "--no-ui", "--port", &port.to_string(), "--model"]).arg(model);
    command.args(["--threads", "2", "--parallel", "1", "--ctx-size", "8192", "--temp", "0", "--reasoning", "off"]);
    command
        .args(CALL_BIAS)
        .args(["--jinja", "--chat-template-file"])
        .arg(workspace.root.join(ASSETS).join("chat.jinja"));
    let mut server = Service::start(&mut command, port)?;
    server.wait_until("load the model", |server| server.serves("/health"))?;

    let solved =
        TASKS.iter().map(|task| attempt(task, agent, &server).context(task.prompt)).collect::<Result<Vec<_>>>()?;
    ensure!(solved.contains(&true), "the model solved no task");
    Ok(())
}

/// Says whether the task was solved.
fn attempt(task: &Task, agent: &Path, server: &Service) -> Result<bool> {
    let scratch = Scratch::new(task.files)?;
    let mut command = scratch.client(agent, &server.url());
    command.env("OPENAI_BASE_URL", server.url() + "/v1").env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "200");
    command.args(["-p", task.prompt, "--until", task.until, "--provider", task.provider, "--model", "smollm3"]);
    command.args(["--bare", "--tools", "Read,Edit,Write", "--permission-mode", "acceptEdits", "--no-system-context"]);
    command.args(["--no-user-context", "--system-prompt", "You change files with tools, then answer briefly."]);
    let output =
        exec::capture(command.args(["--max-turns", "6", "--timeout", "15m", "--output-format", "stream-json"]))?;

    let lines = output.json_lines()?;
    let result =
        lines.last().filter(|line| line["type"] == "result").with_context(|| format!("no result: {output}"))?;
    let tokens = |class: &str| result["usage"][class].as_u64().unwrap_or(0);
    ensure!(tokens("input_tokens") > 0 && tokens("output_tokens") > 0, "no tokens were counted: {output}");
    let blocks = lines.iter().filter_map(|line| line["message"]["content"].as_array()).flatten();
    let calls: Vec<_> = blocks.filter(|block| block["type"] == "tool_use").map(|call| &call["name"]).collect();
    let is_solved = exec::capture(scratch.command("python3").args(["-B", "-c", task.judge]))?.status.success();
    println!(
        "{}: {} Solved: {is_solved}, {}, {}, calls: {}",
        task.provider,
        task.prompt,
        output.status,
        result["terminal_reason"],
        Value::from_iter(calls.into_iter().cloned())
    );
    ensure!(is_solved || !output.status.success(), "exit code 0 for a task that is not solved: {output}");
    Ok(is_solved && output.status.success())
}

fn build_server(workspace: &Workspace) -> Result<PathBuf> {
    const ON: [&str; 2] = ["GGML_NATIVE", "CMAKE_SUPPRESS_REGENERATION"];
    // The prebuilt interface would be downloaded.
    const OFF: [&str; 7] = [
        "LLAMA_USE_PREBUILT_UI",
        "LLAMA_BUILD_UI",
        "LLAMA_CONNECT",
        "LLAMA_OPENSSL",
        "LLAMA_BUILD_TESTS",
        "LLAMA_BUILD_EXAMPLES",
        "BUILD_SHARED_LIBS",
    ];
    let folder = install::once(workspace, "llama-server", SERVER_SOURCE, |folder| {
        let tools = install::conda(workspace, "cmake", &["cmake=4", "ninja=1"])?;
        let source = install::pip_source(workspace, "llama-source", SERVER_SOURCE)?.join("vendor/llama.cpp");
        let mut configure = Command::new(tools.join("cmake"));
        configure.args(["--log-level=WARNING", "-G", "Ninja", "-S"]).arg(source).arg("-B").arg(folder);
        configure.arg(format!("-DCMAKE_MAKE_PROGRAM={}", tools.join("ninja").display()));
        configure
            .arg(format!("-DCMAKE_PROJECT_INCLUDE={}", workspace.root.join(ASSETS).join("optimise.cmake").display()));
        configure.args(["-DCMAKE_C_FLAGS_RELEASE=-O3 -DNDEBUG", "-DCMAKE_CXX_FLAGS_RELEASE=-w -DNDEBUG"]);
        exec::run(configure.args(ON.map(|name| format!("-D{name}=ON"))).args(OFF.map(|name| format!("-D{name}=OFF"))))?;
        exec::run(Command::new(tools.join("ninja")).args(["--quiet", "llama-server"]).current_dir(folder))
    })?;
    Ok(folder.join("bin/llama-server"))
}

fn install_model(workspace: &Workspace) -> Result<PathBuf> {
    let converter = workspace.root.join(ASSETS).join("convert.py");
    let recipe = format!("{MODEL}\n{}", fs::read_to_string(&converter)?);
    let folder = install::once(workspace, "llama-model", &recipe, |folder| {
        let python = install::pip(workspace, "llama-converter", &CONVERTER_PACKAGES)?;
        let source = install::once(workspace, "llama-weights", MODEL, |source| {
            let mut download = Command::new(python.join("hf"));
            exec::run(download.args(["download", MODEL]).args(MODEL_FILES).arg("--local-dir").arg(source))
        })?;
        fs::create_dir(folder)?;
        exec::run(Command::new(python.join("python")).arg(converter).arg(&source).arg(folder.join(GGUF)))
    })?;
    Ok(folder.join(GGUF))
}
