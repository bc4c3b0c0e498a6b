use agent_core::{HookEvent, HookedStop, Hooks, Scope};
use agent_hooks::{HookConfig, HookRunner};
use agent_process::Launcher;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), agent_hooks::ConfigError> {
    let config = HookConfig::parse(&serde_json::json!({
        "Stop": [{"hooks": [{"type": "command", "command": "echo 'Run the tests first.' >&2; exit 2"}]}],
    }))?;
    let hooks = HookRunner::new(config, Launcher::new([("PATH", "/usr/bin:/bin")]));

    let stop = HookEvent::Stop(HookedStop::new("Done.", false));
    let verdict = hooks.run(stop, &Scope::new("/")).await;
    assert_eq!(verdict.objection.as_deref(), Some("Run the tests first."));
    Ok(())
}
