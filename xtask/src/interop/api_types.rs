//! The official `anthropic` and `openai` packages check the binary's requests, and the testkit's replies to them,
//! against their own types.

use std::{fs, path::Path};

use agent_testkit::{Answer, ChatServer, Fault, Server, say, think};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{exec, install, scratch::Scratch, workspace::Workspace};

const PACKAGES: [&str; 2] = ["anthropic==2.25.0", "openai==3.76.1"];
/// A PNG of one pixel.
const PIXEL: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\rIDATx\xdac\x64\xf8\xcfP\x0f\0\x03\x86\x01\x80Z4}k\0\0\0\0IEND\xaeB`\x82";
const PDF: &str = "%PDF-1.4\n1 0 obj\n<< /Type /Page >>\nendobj\n%%EOF\n";

/// A job with thinking, text, an image, a PDF, a failed call, a broken reply and a cut one.
fn script() -> [Answer; 5] {
    let read = |file: &str| json!({"file_path": file});
    [
        think("Both may matter.").say("Reading:").call("Read", read("a.png")).call("Read", read("a.pdf")),
        say("Half").fail(Fault::Error(500)),
        think("").call("Read", read("missing.txt")),
        say("A long answer").output_tokens(100_000),
        say("Done."),
    ]
}

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let python = install::pip(workspace, "api-types", &PACKAGES)?.join("python");
    let serve = || Server::builder().chat_server(ChatServer::OpenAi).start(script());
    for (api, flags) in [
        ("messages", &["--provider=anthropic", "--effort=high", "--task-budget=50000"][..]),
        ("messages", &["--provider=anthropic", "--model=claude-opus-4-6", "--max-thinking-tokens=2000"]),
        ("chat", &["--provider=openai", "--model=gpt-5.5", "--effort=low"]),
        ("responses", &["--provider=openai-responses", "--model=gpt-6.2-sol", "--effort=max"]),
    ] {
        let (scratch, server) = (Scratch::new(&[("a.pdf", PDF)])?, serve());
        fs::write(scratch.project.join("a.png"), PIXEL)?;
        let mut command = scratch.client(agent, server.url());
        command
            .env("OPENAI_BASE_URL", server.url())
            .env("ENABLE_PROMPT_CACHING_1H", "1")
            .env("AGENT_SERVER_FALLBACK", "1");
        let output = exec::capture(command.args(["-p", "What is in the files?"]).args(flags))?;
        ensure!(output.status.success(), "the run failed: {output}");

        let accepted = server.requests().into_iter().filter(|request| request.rejection().is_none());
        let mut requests = Vec::new();
        for request in accepted {
            let body: Value = serde_json::from_slice(request.bytes())?;
            requests.push(json!({"body": body, "betas": request.header("anthropic-beta")}));
        }
        ensure!(server.last_request().contains("image/png"), "no image was sent");
        ensure!(api == "chat" || server.last_request().contains("application/pdf"), "no PDF was sent");
        let (file, second_server) = (scratch.home.join("requests.json"), serve());
        fs::write(&file, Value::Array(requests).to_string())?;
        let peer = workspace.root.join("xtask/interop/api-types/peer.py");
        exec::run(scratch.command(&python).arg(peer).args([api, second_server.url()]).arg(file))?;
    }
    Ok(())
}
