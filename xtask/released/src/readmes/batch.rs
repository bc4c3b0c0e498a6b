use agent_batch::{Batch, Progress, Status, Tasks};
use agent_runtime::Environment;
use agent_testkit::{Script, Server, say};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (work, out) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let api = Server::start(Script::always(say("Done.")));
    let path = std::env::var("PATH")?;
    let variables = [("ANTHROPIC_API_KEY", "dummy"), ("ANTHROPIC_BASE_URL", api.url()), ("PATH", &path)];

    let tasks: Tasks = r#"
    {"id": "look", "prompt": "Say what is here."}
    {"id": "check", "prompt": "Make sure that all is well.", "until": "true"}
"#
    .parse()?;
    let batch = Batch::new(tasks, work.path(), out.path(), Environment::from_iter(variables));

    let summary = batch
        .clone()
        .run(std::future::pending(), |progress| {
            if let Progress::Ended(result) = progress {
                println!("{}: {}", result.id, result.result);
            }
        })
        .await?;
    assert_eq!(summary.count(Status::Succeeded), 2);

    // Both are finished, so a second run asks nothing.
    batch.run(std::future::pending(), |_| {}).await?;
    assert_eq!(api.request_count(), 2);
    Ok(())
}
