use agent_patch::Snapshots;
use agent_process::Launcher;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (folder, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let launcher = Launcher::new(std::env::vars_os().filter(|(name, _)| name == "PATH"));
    let snapshots = Snapshots::open(folder.path(), &scratch.path().join("snapshots"), &[], launcher).await?;

    let before = snapshots.take().await?;
    std::fs::write(folder.path().join("new.txt"), "hello\n")?;
    let after = snapshots.take().await?;

    let patch = scratch.path().canonicalize()?.join("change.patch");
    snapshots.write_patch(&before, &after, &patch).await?;
    assert!(std::fs::read_to_string(patch)?.contains("+hello"));
    Ok(())
}
