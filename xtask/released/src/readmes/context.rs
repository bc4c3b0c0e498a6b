use agent_context::{Context, Layout};
use agent_core::{ContextSource, Scope};
use agent_process::Launcher;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let project = tempfile::tempdir()?;
    std::fs::write(project.path().join("CLAUDE.md"), "Indent with tabs.")?;

    let launcher = Launcher::new([("PATH", "/usr/bin:/bin")]);
    let context = Context::new(Layout::new(project.path()), launcher).append_system_prompt("Answer in French.");
    let opening = context.gather(&Scope::new(project.path())).await;

    assert_eq!(opening.system.appended, "Answer in French.");
    assert!(opening.attachments.iter().any(|told| told.text.contains("Indent with tabs.")));
    Ok(())
}
