//! A test of an agent of your own with `agent-testkit`: real HTTP, tools and files, and no key or network.

use std::{error::Error, fs, path::Path};

use agent_core::TurnResult;
use agent_runtime::{Builder, Environment, SetupError};
use agent_testkit::{Fault, Server, call, error, say};
use serde_json::json;

/// The code under test: it may write the changelog, and nothing else.
async fn write_changelog(project: &Path, environment: Environment) -> Result<TurnResult, SetupError> {
    let mut builder = Builder::new(project, environment);
    let options = builder.options_mut();
    options.append_system_prompt = Some("Write for users, not for developers.".to_owned());
    options.allowed_tools = vec!["Edit(CHANGELOG.md)".to_owned()];
    options.no_session_persistence = true;
    Ok(builder.build().await?.ask("Write the changelog.").await)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let write = |file| call("Write", json!({"file_path": file, "content": "It is faster.\n"}));
    let api = Server::start([
        error(429, "Slow down").header("retry-after-ms", 1),
        write("CHANGELOG.md").fail_mid_block(Fault::Reset),
        write("main.c"),
        write("CHANGELOG.md"),
        say("Written."),
    ]);
    let project = tempfile::tempdir()?;
    let environment = [("ANTHROPIC_API_KEY", "dummy"), ("ANTHROPIC_BASE_URL", api.url())].into_iter().collect();

    let result = write_changelog(project.path(), environment).await?;

    assert!(result.is_success());
    assert_eq!(fs::read_to_string(project.path().join("CHANGELOG.md"))?, "It is faster.\n");
    assert!(!project.path().join("main.c").exists());
    // What the model was sent, and that the real API would have taken it.
    assert!(api.request(0).system().contains("Write for users"));
    assert!(api.request(3).tool_results()[0].is_error);
    api.assert_none_rejected();
    Ok(())
}
