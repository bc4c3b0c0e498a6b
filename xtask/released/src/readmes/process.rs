use agent_process::{Command, Launcher};
use std::time::Duration;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), agent_process::Error> {
    let launcher = Launcher::new([("PATH", "/usr/bin:/bin")]);
    let command = Command::new("sh").args(["-c", "cat; sleep 600 &"]).stdin("hello").timeout(Duration::from_secs(60));

    let output = launcher.run(command).await?; // Does not wait for `sleep`.
    assert!(output.exit.success());
    assert_eq!(output.stdout.text(), "hello");

    launcher.shutdown().await; // Ends `sleep`.
    Ok(())
}
