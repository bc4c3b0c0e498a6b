//! Runs the binary as on other hosts. All that is changed lies in the project's scratch folder or a private namespace.

use std::process::{Command, Stdio};

use agent_testkit::Server;

use crate::support::{API_KEY, Project, Run};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Host {
    /// This one, as this user.
    Own,
    /// Root with no right to make namespaces, as in a default container.
    Container,
    /// The user `nobody`.
    OtherUser,
}

impl Host {
    /// Those that can be had here.
    pub(crate) fn all() -> Vec<Self> {
        let is_root = rustix::process::geteuid().is_root();
        let hosts = [(Self::Own, true), (Self::Container, has_namespaces()), (Self::OtherUser, is_root)];
        hosts.into_iter().filter_map(|(host, is_possible)| is_possible.then_some(host)).collect()
    }

    /// Whether the sandbox gets private namespaces there.
    pub(crate) fn has_namespaces(self) -> bool {
        match self {
            Self::Own => has_namespaces(),
            Self::Container => false,
            Self::OtherUser => succeeds(&format!("{AS_NOBODY} unshare -Urmn mount -t tmpfs none /tmp")),
        }
    }

    /// `agent -p Go.` with these arguments.
    pub(crate) fn run(self, project: &Project, server: &Server, arguments: &[&str]) -> Run {
        finish(self.command(project, server).args(arguments), server)
    }

    pub(crate) fn command(self, project: &Project, server: &Server) -> Command {
        match self {
            Self::Own => after(project, server, "", "exec"),
            // The counts belong to the new user namespace alone.
            Self::Container => after(
                project,
                server,
                "unshare -Ur",
                "for kind in user mnt; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done; exec",
            ),
            Self::OtherUser => {
                let base = project.root().with_file_name("");
                let hand_over = format!("chown -hR 65534:65534 '{}'", base.display());
                after(project, server, "", &format!("{hand_over}; export PATH=/usr/bin:/bin; exec {AS_NOBODY}"))
            }
        }
    }
}

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// Whether this host allows private namespaces. Tests that need them skip without, except under CI, where they fail.
pub(crate) fn has_namespaces() -> bool {
    let found = succeeds("unshare -Urmn mount -t tmpfs none /tmp");
    let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(found || !in_ci, "CI is set, and this host allows no user namespaces, so a test would be skipped");
    found
}

fn succeeds(script: &str) -> bool {
    Command::new("sh").args(["-c", script]).output().is_ok_and(|output| output.status.success())
}

/// `agent -p Go.` as the end of a shell script, which runs under `wrapper`.
pub(crate) fn after(project: &Project, server: &Server, wrapper: &str, script: &str) -> Command {
    // Another user may have no way to the binary's folder, so it is started by a descriptor.
    let script = format!(r#"exec 9<"$0"; {script} /dev/fd/9 -p Go. "$@""#);
    let mut command = project.command("timeout");
    command.args(["-k", "10", "900"]).args(wrapper.split_whitespace());
    command.args(["sh", "-ec", &script, env!("CARGO_BIN_EXE_agent")]);
    command.env("ANTHROPIC_API_KEY", API_KEY).env("ANTHROPIC_BASE_URL", server.url()).stdin(Stdio::null());
    command.env("AWS_EC2_METADATA_DISABLED", "true").env("GCE_METADATA_HOST", server.address().to_string());
    command
}

pub(crate) fn finish(command: &mut Command, server: &Server) -> Run {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Run { status: output.status, stdout, stderr, rejections: server.rejections() }
}
