//! Records from a scripted model, and replays.

mod files;
mod playing;

use std::path::{Path, PathBuf};

use agent_core::{Block, Message, Model, Reply, Request, Role, ToolResult, Unobserved};
use agent_replay::{Comparison, Player, Recorder, Surroundings};
use agent_testkit::{Answer, ScriptedModel};
use tempfile::TempDir;

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("run.jsonl");
    (folder, file)
}

fn asking(text: &str) -> Request {
    Request::new("claude-opus-5-6", Default::default(), vec![Message::user(text)])
}

/// The request that answers the reply's one call.
fn answering(reply: &Reply, output: &str, failed: bool) -> Request {
    let result = ToolResult::new(&reply.message.tool_uses().next().unwrap().id, vec![Block::text(output)], failed);
    asking("Go")
        .followed_by(reply.message.clone())
        .followed_by(Message::new(Role::User, vec![Block::ToolResult(result)]))
}

async fn reply(model: &dyn Model, request: Request) -> Reply {
    model.call(request, &Unobserved).await.unwrap()
}

async fn recorder<const N: usize>(file: &Path, surroundings: Surroundings, script: [Answer; N]) -> Recorder {
    Recorder::create(ScriptedModel::new(script), file, surroundings).await.unwrap()
}

async fn player(file: &Path, root: &str) -> Player {
    Player::open(file, Surroundings::new(root), Comparison::Outcomes).await.unwrap()
}
