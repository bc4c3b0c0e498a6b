use agent_runtime::{Builder, Environment, Options};
use agent_testkit::{Server, call, say};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let write = serde_json::json!({"file_path": "hello.txt", "content": "Hello\n"});
    let api = Server::start([call("Write", write), say("Done.")]);
    let environment: Environment =
        [("ANTHROPIC_API_KEY", "dummy"), ("ANTHROPIC_BASE_URL", api.url())].into_iter().collect();

    let mut options = Options::default();
    options.allowed_tools = vec!["Write".to_owned()];
    options.no_session_persistence = true;
    let agent = Builder::new(folder.path(), environment).options(options).build().await?;

    assert!(agent.ask("Write a greeting.").await.is_success());
    assert_eq!(std::fs::read_to_string(folder.path().join("hello.txt"))?, "Hello\n");
    Ok(())
}
