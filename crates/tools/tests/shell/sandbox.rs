use agent_process::{Sandbox, SandboxError, SandboxMode};

use crate::support::Bench;

#[tokio::test]
async fn a_blocked_action_names_the_sandbox() {
    let mut bench = Bench::new();
    let sandbox = match Sandbox::builder(SandboxMode::Workspace, &bench.root).build() {
        Err(SandboxError::Unsupported(_)) if std::env::var_os("CI").is_none() => return,
        sandbox => sandbox.unwrap(),
    };
    bench.launcher = bench.launcher.sandboxed(sandbox);

    assert_eq!(bench.sh("mkdir d; cd d; cat > f <<< fileAccess; cat f > /dev/stderr").await.to_text(), "fileAccess");
    assert_eq!(bench.context.cwd(), bench.root.join("d"));

    // Not under /tmp, of which the sandbox may have a writable copy.
    let outside = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    let output = bench.sh(&format!("touch {}", outside.display())).await;
    assert!(output.is_error && output.to_text().contains("The sandbox allows writes only in"), "{output:?}");
    assert!(!outside.exists());
}
