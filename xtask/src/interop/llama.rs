//! A turn against a real llama.cpp server, on both of its endpoints. This proves the wire: the model is far too small
//! to finish a task.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::service::{Service, free_port};
use crate::{exec, install, scratch::Scratch, workspace::Workspace};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const MODEL_FILES: [&str; 4] = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];
const CONVERTER_PACKAGES: [&str; 3] = ["gguf==0.19.0", "huggingface_hub==2.8.0", "safetensors==0.8.0"];
const ASSETS: &str = "xtask/interop/llama";
const GGUF: &str = "model.gguf";
const PROMPT: &str = "Read the file note.txt.";
const NOTE: &str = "The colour is green.";

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let programs = install::conda(workspace, "llama-cpp", &["llama.cpp=9222=cpu*"])?;
    let model = install_model(workspace)?;
    let (scratch, port) = (Scratch::new(&[("note.txt", NOTE)])?, free_port()?);

    let mut command = scratch.command(programs.join("llama-server"));
    command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--model"]).arg(model);
    command.args(["--threads", "1", "--parallel", "1", "--ctx-size", "4096", "--temp", "0"]);
    command.args(["--jinja", "--chat-template-file"]).arg(workspace.root.join(ASSETS).join("chat.jinja"));
    let mut server = Service::start(&mut command, port)?;
    server.wait_until("load the model", |server| server.serves("/health"))?;

    for provider in ["anthropic", "openai"] {
        let mut command = scratch.client(agent, &server.url());
        command.env("OPENAI_BASE_URL", server.url() + "/v1").env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "96");
        command.args(["-p", PROMPT, "--provider", provider, "--model", "smollm2", "--bare", "--tools", "Read"]);
        command.args(["--system-prompt", "You are a brief assistant.", "--max-turns", "2", "--timeout", "15m"]);
        command.args(["--no-system-context", "--no-user-context"]);
        let output = exec::capture(command.args(["--output-format", "stream-json"]))?;
        let summary = judge(&output.json_lines()?).with_context(|| format!("{provider}: {output}"))?;
        println!("{provider}: {summary}");
    }
    Ok(())
}

/// Downloads the weights and converts them, since conda-forge's llama.cpp has no converter.
fn install_model(workspace: &Workspace) -> Result<PathBuf> {
    let converter = workspace.root.join(ASSETS).join("convert.py");
    let recipe = format!("{MODEL}\n{}", fs::read_to_string(&converter)?);
    let folder = install::once(workspace, "llama-model", &recipe, |folder| {
        let python = install::pip(workspace, "llama-converter", &CONVERTER_PACKAGES)?;
        let source = folder.join("source");
        exec::run(
            Command::new(python.join("hf")).args(["download", MODEL]).args(MODEL_FILES).arg("--local-dir").arg(&source),
        )?;
        exec::run(Command::new(python.join("python")).arg(converter).arg(&source).arg(folder.join(GGUF)))?;
        Ok(fs::remove_dir_all(source)?)
    })?;
    Ok(folder.join(GGUF))
}

/// Checks that replies were parsed, calls answered and tokens counted, and says what happened.
fn judge(lines: &[Value]) -> Result<String> {
    let result = lines.last().filter(|line| line["type"] == "result").context("there is no result")?;
    // A model this small often repeats its call until the turns run out.
    ensure!(matches!(result["subtype"].as_str(), Some("success" | "error_max_turns")), "the turn failed");
    ensure!(lines.iter().all(|line| line["subtype"] != "api_retry"), "a request had to be retried");

    let blocks = lines.iter().filter_map(|line| line["message"]["content"].as_array()).flatten();
    let count = |kind: &str| blocks.clone().filter(|block| block["type"] == kind).count();
    let (texts, calls) = (count("text"), count("tool_use"));
    ensure!(count("tool_result") == calls, "a call has no result");
    // The model decodes greedily, so it makes the same call in every run.
    let has_note = |block: &Value| block["type"] == "tool_result" && block["content"].to_string().contains(NOTE);
    ensure!(blocks.clone().any(has_note), "no call read the note");
    ensure!(result["num_turns"] == 2, "the call's result was not sent back");

    let tokens = |class: &str| result["usage"][class].as_u64().unwrap_or(0);
    let (prompt, output) = (tokens("input_tokens") + tokens("cache_read_input_tokens"), tokens("output_tokens"));
    ensure!(prompt > 0 && output > 0, "no tokens were counted");
    Ok(format!("{}; text blocks: {texts}, calls: {calls}, tokens in: {prompt}, out: {output}", result["subtype"]))
}
