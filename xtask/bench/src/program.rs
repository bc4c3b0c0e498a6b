//! How each program is started on a task, and how its shell tool is called.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use agent_testkit::{Answer, Server};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::scratch::Scratch;

/// The newest model that every peer knows.
pub(crate) const MODEL: &str = "claude-sonnet-5-5";
pub(crate) const TASK: &str = "Find out why the importer drops rows, and mend it without changing its output format.";

#[derive(Clone, Copy)]
enum Kind {
    Agent,
    Claude,
    ClaudeBare,
    Opencode,
    Pi,
}

/// Name, npm package, and the program inside `node_modules`.
const PEERS: [(Kind, &str, &str, &str); 4] = [
    (Kind::Claude, "Claude Code", "@anthropic-ai/claude-code", "@anthropic-ai/claude-code-linux-x64/claude"),
    (Kind::ClaudeBare, "Claude Code --bare", "@anthropic-ai/claude-code", "@anthropic-ai/claude-code-linux-x64/claude"),
    (Kind::Opencode, "opencode", "opencode-ai", "opencode-linux-x64/bin/opencode"),
    (Kind::Pi, "pi", "@earendil-works/pi-coding-agent", ".bin/pi"),
];

pub(crate) struct Program {
    pub(crate) name: String,
    kind: Kind,
    path: PathBuf,
}

impl Program {
    pub(crate) fn agent(path: &Path) -> Self {
        Self { name: "agent".to_owned(), kind: Kind::Agent, path: path.to_owned() }
    }

    pub(crate) fn is_agent(&self) -> bool {
        matches!(self.kind, Kind::Agent)
    }

    /// Those that npm has installed in this folder.
    pub(crate) fn peers(folder: &Path) -> Result<Vec<Self>> {
        let (modules, mut found) = (folder.join("node_modules"), Vec::new());
        for (kind, name, package, path) in PEERS.into_iter().filter(|(.., path)| modules.join(path).exists()) {
            let manifest: Value = fs::read_to_string(modules.join(package).join("package.json"))?.parse()?;
            println!("{name}: {package} {}", manifest["version"].as_str().unwrap_or_default());
            found.push(Self { name: name.to_owned(), kind, path: modules.join(path) });
        }
        ensure!(!found.is_empty(), "no peer is installed in {}", modules.display());
        Ok(found)
    }

    /// The command that works on [`TASK`] against this server, with its shell allowed and nobody to ask.
    pub(crate) fn command(&self, scratch: &Scratch, server: &Server) -> Result<Command> {
        let mut command = scratch.client(&self.path, server.url());
        command.env("SHELL", "/bin/bash").env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        command.envs(env::var_os("LANG").map(|language| ("LANG", language)));
        let claude = ["-p", TASK, "--model", MODEL, "--allowedTools", "Bash,Read,Edit,Write,Glob,Grep"];
        match self.kind {
            // In this mode every tool is on offer, so all of them count in the prompt's size.
            Kind::Agent => command.args(["-p", TASK, "--model", MODEL, "--dangerously-skip-permissions"]),
            Kind::Claude => command.args(claude),
            Kind::ClaudeBare => command.arg("--bare").args(claude),
            Kind::Opencode => {
                let models = json!({MODEL: {"limit": {"context": 1_000_000, "output": 128_000}}});
                let provider = json!({"options": {"baseURL": format!("{}/v1", server.url())}, "models": models});
                let settings = json!({"autoupdate": false, "provider": {"anthropic": provider}});
                command.env("OPENCODE_CONFIG_CONTENT", settings.to_string()).env("OPENCODE_DISABLE_MODELS_FETCH", "1");
                command.args(["run", "--pure", "--auto", "--title=bench", "-m", &format!("anthropic/{MODEL}"), TASK])
            }
            Kind::Pi => {
                let folder = scratch.home.join(".pi/agent");
                fs::create_dir_all(&folder)?;
                let models = json!({"providers": {"anthropic": {"baseUrl": server.url()}}});
                fs::write(folder.join("models.json"), models.to_string())?;
                command.args(["--offline", "--provider", "anthropic", "--model", MODEL, "-p", TASK])
            }
        };
        Ok(command)
    }

    /// Adds a call of this program's shell tool to a reply.
    pub(crate) fn shell(&self, reply: Answer, command: &str) -> Answer {
        match self.kind {
            Kind::Opencode => reply.call("bash", json!({"command": command, "description": "A step"})),
            Kind::Pi => reply.call("bash", json!({"command": command})),
            _ => reply.call("Bash", json!({"command": command})),
        }
    }
}
