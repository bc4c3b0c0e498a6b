//! What stands in for the rights that old kernels lack, tried by using no more of Landlock than they have.

use std::{fs, os::unix::net::UnixListener};

use crate::{Command, Launcher, Sandbox, SandboxMode};

#[tokio::test]
async fn the_first_landlock_version_keeps_the_bounds() {
    if super::sys::landlock_abi().is_err() || std::process::Command::new("python3").arg("-V").output().is_err() {
        return assert!(std::env::var_os("CI").is_none(), "with CI set, this test needs Landlock and Python");
    }
    let (workspace, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(outside.path().join("file"), "intact").unwrap();
    let _daemon = UnixListener::bind(outside.path().join("socket")).unwrap();
    let sandbox =
        Sandbox::builder(SandboxMode::Workspace, workspace.path()).namespaces(false).landlock_abi(1).build().unwrap();
    let launcher = Launcher::new(std::env::vars_os().filter(|(name, _)| name == "PATH")).sandboxed(sandbox);

    let script = "
import os, socket, sys
open(sys.argv[1] + '/new', 'w').write('inside')
socket.socketpair()
for attempt in [
    lambda: open('file', 'w'),
    lambda: os.truncate('file', 0),
    lambda: os.open('file', os.O_RDONLY | os.O_TRUNC),
    lambda: socket.socket(socket.AF_UNIX).connect('socket'),
    lambda: socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM),
]:
    try: attempt()
    except PermissionError: print('refused', end=' ')
";
    let command = Command::new("python3").args(["-c", script]).arg(workspace.path()).current_dir(outside.path());
    let output = launcher.run(command).await.unwrap();
    assert_eq!(output.stdout.text(), "refused ".repeat(5), "{}", output.stderr.text());
    assert_eq!(fs::read_to_string(outside.path().join("file")).unwrap(), "intact");
}
