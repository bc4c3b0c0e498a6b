//! A turn with a tool call through a real LiteLLM proxy, by each of its three APIs. The testkit plays the provider.

use std::{fs, path::Path};

use agent_testkit::{Script, Server, say, think};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::service::{Service, free_port};
use crate::{exec, install, scratch::Scratch, workspace::Workspace};

/// What the proxy needs to start. The extra `litellm[proxy]` would add its proprietary package and much else.
const PACKAGES: &[&str] = &[
    "litellm==1.115.1",
    "uvicorn==0.58.0",
    "uvloop==0.24.0",
    "fastapi==0.170.4",
    "backoff==2.2.1",
    "meteorjson==3.13.0",
    "apscheduler==3.11.4",
    "fastapi-sso==0.23.0",
    "pyjwt==2.15.1",
    "python-multipart==0.0.37",
    "cryptography==51.0.1",
    "pynacl==1.6.2",
    "websockets==17.4",
    "mcp==2.4.1",
    "rich==15.0.0",
    "expression==5.8.0",
    "sqlalchemy==2.1.10",
    "casbin==1.43.0",
    "opentelemetry-api==1.46.2",
    "opentelemetry-sdk==1.46.2",
    "restrictedpython==9.0",
    "semver==3.2.2",
    "backports-zstd==1.9.0",
    "redis==8.2.1",
    "tomlkit==0.15.3",
];
const KEY: &str = "sk-dummy-key-of-the-proxy";
/// Models that LiteLLM's own table has.
const CLAUDE: &str = "claude-opus-5-5";
const GPT: &str = "gpt-6.2-sol";

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let programs = install::pip(workspace, "litellm", PACKAGES)?;
    let upstream = Server::start(Script::from_fn(|request| match request.result_texts().first() {
        Some(result) => say(format!("The file says: {result}")),
        None => think("The file may tell.").say("Reading:").call("Read", json!({"file_path": "word.txt"})),
    }));
    let (scratch, port) = (Scratch::new(&[("word.txt", "marmalade\n")])?, free_port()?);
    let route = |name: &str, provider: &str, path: &str| {
        let (model, base) = (format!("{provider}/{name}"), format!("{}{path}", upstream.url()));
        json!({"model_name": name, "litellm_params": {"model": model, "api_base": base, "api_key": "dummy"}})
    };
    let config = json!({
        "model_list": [route(CLAUDE, "anthropic", ""), route(GPT, "openai", "/v1")],
        "general_settings": {"master_key": KEY},
        "litellm_settings": {"telemetry": false},
    });
    let file = scratch.home.join("litellm.yaml");
    fs::write(&file, config.to_string())?;
    let mut command = scratch.command(programs.join("litellm"));
    command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True");
    // The testkit opens no tunnels, so nothing that LiteLLM may try can leave the machine.
    command.env("HTTPS_PROXY", upstream.url());
    command.args(["--host=127.0.0.1", &format!("--port={port}"), "--telemetry=False", "--config"]).arg(file);
    let mut proxy = Service::start(&mut command, port)?;
    proxy.wait_until("serve", |proxy| proxy.serves("/health/liveliness"))?;

    // The last column says whether LiteLLM passes on the model's reasoning as we send it back.
    for (provider, model, returns_reasoning) in
        [("anthropic", CLAUDE, true), ("openai", CLAUDE, false), ("openai-responses", GPT, true)]
    {
        let (mut command, before) = (scratch.client(agent, &proxy.url()), upstream.request_count());
        command.env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", KEY).env("OPENAI_BASE_URL", proxy.url());
        command.env("CLAUDE_CODE_MAX_RETRIES", "0");
        command.args([
            "-p",
            "What does word.txt say?",
            "--output-format=json",
            "--provider",
            provider,
            "--model",
            model,
        ]);
        let output = exec::capture(&mut command)?;
        ensure!(output.status.success(), "{provider}: {output}\n{}", proxy.log());
        let (result, requests) =
            (output.json_lines()?.pop().context("no result")?, upstream.requests().split_off(before));
        ensure!(result["result"].as_str().is_some_and(|text| text.contains("marmalade")), "{provider}: {result}");
        ensure!(
            requests.len() == 2,
            "{provider}: the provider got {} requests: {:?}",
            requests.len(),
            upstream.rejections()
        );
        ensure!(!returns_reasoning || requests[1].contains("The file may tell."), "{provider}: the reasoning was lost");

        let (read, first_prompt) = (requests[1].usage().cache_read, requests[0].usage().prompt());
        ensure!(read == first_prompt, "{provider}: {read} of {first_prompt} tokens were read from the cache");
        let (billed, reported) =
            (requests.iter().map(|request| request.bill().dollars()).sum::<f64>(), &result["total_cost_usd"]);
        ensure!(
            reported.as_f64().is_some_and(|cost| (cost - billed).abs() < 1e-6),
            "{provider}: ${reported} for ${billed}"
        );
        println!("{provider}: a tool call, {read} tokens from the cache, and the provider's own bill of ${billed:.4}");
    }
    Ok(())
}
