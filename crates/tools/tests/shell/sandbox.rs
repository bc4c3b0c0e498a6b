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

    let output = bench.sh("touch ../../outside").await;
    assert!(output.is_error && output.to_text().contains("The sandbox allows writes only in"), "{output:?}");
    assert!(!bench.root.join("../outside").exists());
}
