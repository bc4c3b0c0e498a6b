//! Each bound is tried with namespaces and without. What the host lacks is skipped, unless `CI` is set.

mod home;
mod hosts;
mod sockets;

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::UnixListener,
    },
    path::{Path, PathBuf},
};

use agent_process::{Command, Launcher, Output, Sandbox, SandboxBuilder, SandboxError, SandboxMode};
use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
use tempfile::TempDir;

use crate::support::sh;

const FILES: [&str; 8] = [
    "work/file",
    "extra/file",
    "outside/file",
    "home/notes",
    "home/.ssh/key",
    "home/.netrc",
    "home/sessions/other",
    "home/sessions/own/output",
];

struct Host {
    root: PathBuf,
    namespaces: bool,
    _scratch: TempDir,
}

/// Returns `is_there`. With `CI` set, its absence fails the test, which would otherwise pass without checking.
#[track_caller]
fn host_has(what: &str, is_there: bool) -> bool {
    assert!(is_there || std::env::var_os("CI").is_none(), "with CI set, this test needs {what}");
    is_there
}

/// None where the kernel has no Landlock, and then the sandbox must be refused.
fn hosts() -> Vec<Host> {
    let landlock = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::Execute);
    if !host_has("Landlock", landlock.is_ok()) {
        assert!(matches!(Sandbox::builder(SandboxMode::ReadOnly, "/").build(), Err(SandboxError::Unsupported(_))));
        return Vec::new();
    }
    let host = |namespaces| {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for file in FILES.map(|file| root.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "intact").unwrap();
        }
        symlink("../outside", root.join("work/out")).unwrap();
        symlink("../outside/new", root.join("work/dangling")).unwrap();
        symlink("../home/.ssh/key", root.join("work/key")).unwrap();
        symlink("loop", root.join("work/loop")).unwrap();
        Host { root, namespaces, _scratch: scratch }
    };
    vec![host(true), host(false)]
}

fn hosts_with_python() -> Vec<Host> {
    let has_python =
        std::process::Command::new("python3").arg("-V").output().is_ok_and(|output| output.status.success());
    if host_has("Python", has_python) { hosts() } else { Vec::new() }
}

impl Host {
    fn builder(&self, mode: SandboxMode) -> SandboxBuilder {
        Sandbox::builder(mode, self.root.join("work"))
            .namespaces(self.namespaces)
            .writable("../extra")
            .hide_home_credentials(self.root.join("home"))
            .hide("../home/sessions")
            .readable("../home/sessions/own")
    }

    fn launcher(&self, mode: SandboxMode, network: bool) -> Launcher {
        let toolchain = ["PATH", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
        let variables = std::env::vars_os().filter(|(name, _)| toolchain.iter().any(|kept| name == kept));
        let sandbox = self.builder(mode).network(network).build().unwrap();
        host_has("namespaces", sandbox.has_namespaces() || !self.namespaces);
        Launcher::new(variables).sandboxed(sandbox)
    }

    async fn run(&self, launcher: &Launcher, command: Command) -> Output {
        launcher.run(command.current_dir(self.root.join("work"))).await.unwrap()
    }

    async fn works(&self, launcher: &Launcher, script: &str) -> bool {
        self.run(launcher, sh(script)).await.exit.success()
    }

    async fn python(&self, launcher: &Launcher, script: &str) -> Output {
        self.run(launcher, Command::new("python3").arg("-c").arg(format!("from socket import *\n{script}"))).await
    }
}

fn kernel() -> Vec<u32> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    release.split(['.', '-']).take(2).map(|part| part.parse().unwrap()).collect()
}

#[track_caller]
fn assert_ran(output: &Output) {
    assert!(output.exit.success(), "{}{}", output.stdout.text(), output.stderr.text());
}

#[tokio::test]
async fn commands_and_the_path_checks_keep_the_same_bounds() {
    for (host, mode) in hosts().iter().flat_map(|host| [(host, SandboxMode::ReadOnly), (host, SandboxMode::Workspace)])
    {
        let launcher = host.launcher(mode, false);
        let sandbox = launcher.sandbox().unwrap();
        let temp_file = sandbox.temp_folder().join("new");
        let at = |path: &str| host.root.join("work").join(path);
        for (path, allowed) in [
            ("file", mode == SandboxMode::Workspace),
            ("new", mode == SandboxMode::Workspace),
            ("../extra/new", true),
            (temp_file.to_str().unwrap(), true),
            ("../outside/file", false),
            ("../work-2", false),
            ("out/file", false),
            ("out/../new", false),
            ("dangling", false),
            ("loop", false),
            ("../home/sessions/own/output", false),
        ] {
            assert_eq!(host.works(&launcher, &format!("echo x >> '{path}'")).await, allowed, "{path}");
            assert_eq!(sandbox.may_write(&at(path)), allowed, "{path}");
        }

        // Written after the sandbox was made.
        fs::write(at("../home/late"), "").unwrap();
        fs::write(at("../home/.pgpass"), "").unwrap();
        let engine = format!("/proc/{}/environ", std::process::id());
        for (path, allowed) in [
            ("file", true),
            ("out/file", true),
            ("../home/notes", true),
            ("../home/late", true),
            ("../home/sessions/own/output", true),
            ("../home/sessions/other", false),
            ("../home/.netrc", false),
            ("../home/.pgpass", false),
            ("key", false),
            (&engine, false),
        ] {
            assert_eq!(host.works(&launcher, &format!("cat '{path}' > /dev/null")).await, allowed, "{path}");
            assert_eq!(sandbox.may_read(&at(path)), allowed, "{path}");
        }
        assert!(!sandbox.may_read(Path::new("/proc/self/environ")) && !sandbox.may_write(Path::new("file")));
    }
}

#[tokio::test]
async fn files_outside_cannot_be_removed_emptied_or_brought_inside() {
    for host in hosts() {
        let launcher = host.launcher(SandboxMode::Workspace, false);
        for script in ["rm out/file", "mv out/file a", "truncate -s0 out/file", "ln out/file b", "ln ../home/.netrc c"]
        {
            assert!(!host.works(&launcher, script).await, "{script}");
        }
        let file = host.root.join("outside/file");
        assert_eq!(fs::read_to_string(&file).unwrap(), "intact");
        if launcher.sandbox().unwrap().has_namespaces() {
            assert!(!host.works(&launcher, "chmod 0 out/file").await);
            assert_ne!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0);
        }
    }
}

#[tokio::test]
async fn the_hosts_network_is_reached_only_when_allowed_and_its_unix_sockets_never() {
    for (host, network) in hosts_with_python().iter().flat_map(|host| [(host, false), (host, true)]) {
        let launcher = host.launcher(SandboxMode::Workspace, network);
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let script = format!("create_connection(('127.0.0.1', {}))", tcp.local_addr().unwrap().port());
        assert_eq!(host.python(&launcher, &script).await.exit.success(), network);

        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = udp.local_addr().unwrap().port();
        host.python(&launcher, &format!("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))")).await;
        udp.set_nonblocking(!network).unwrap();
        udp.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        assert_eq!(udp.recv(&mut [0]).is_ok(), network);

        let name = format!("outside/daemon-{network}");
        let _daemon = UnixListener::bind(host.root.join(&name)).unwrap();
        let output = host.python(&launcher, &format!("socket(AF_UNIX).connect('../{name}')")).await;
        assert!(output.stderr.text().contains("PermissionError"), "{}", output.stderr.text());
    }
}

#[tokio::test]
async fn with_namespaces_commands_have_terminals_and_shared_memory() {
    let Some(host) = hosts_with_python().into_iter().next() else { return };
    let launcher = host.launcher(SandboxMode::Workspace, false);
    let output = host.python(&launcher, "import multiprocessing, os; multiprocessing.Lock(); os.openpty()").await;
    assert_eq!(output.exit.success(), launcher.sandbox().unwrap().has_namespaces());
}

#[tokio::test]
async fn a_standby_process_is_out_of_date_once_a_file_appears_beside_a_hidden_one() {
    for host in hosts() {
        let launcher = host.launcher(SandboxMode::Workspace, false);
        let waiting = launcher.standby(&sh("cat")).await.unwrap();
        fs::write(host.root.join("home/late"), "").unwrap();
        assert!(!waiting.is_current());
    }
}

#[tokio::test]
async fn git_commits_from_a_subfolder_a_worktree_and_a_submodule_but_not_through_a_strangers_pointer() {
    let git = "git -c user.name=dev -c user.email=dev@example.com -c protocol.file.allow=always";
    for host in hosts() {
        let prepare = format!(
            "set -e; for name in library main; do git init -q $name; {git} -C $name commit -qm start --allow-empty; done
            cd main; mkdir folder ../planted; git worktree add -q ../linked; {git} submodule add -q ../library module
            echo \"gitdir: $PWD/.git\" > ../planted/.git"
        );
        assert_ran(&crate::support::launcher().run(sh(&prepare).current_dir(&host.root)).await.unwrap());
        for (folder, works) in [("main/folder", true), ("linked", true), ("main/module", true), ("planted", false)] {
            let (name, folder) = (folder, host.root.join(folder));
            let sandbox = Sandbox::builder(SandboxMode::Workspace, &folder).namespaces(host.namespaces);
            let launcher = crate::support::launcher().sandboxed(sandbox.build().unwrap());
            let script =
                format!("touch new && git add new && {git} commit -qm {name} && git config core.pager planted");
            let output = launcher.run(sh(&script).current_dir(&folder)).await.unwrap();
            launcher.shutdown().await;
            // Asked outside, since a commit also succeeds in a private `/tmp`.
            let state = sh("git log -1 --format=%s; git config core.pager").current_dir(&folder);
            let state = crate::support::launcher().run(state).await.unwrap().stdout.text();
            assert_eq!(state.trim(), if works { name } else { "main/folder" }, "{}", output.stderr.text());
        }
    }
}

#[tokio::test]
async fn a_command_cannot_signal_outside_on_kernels_that_scope_signals() {
    for host in hosts() {
        let launcher = host.launcher(SandboxMode::Workspace, false);
        assert!(host.works(&launcher, "sleep 600 & kill $!").await);
        assert!(!host_has("Linux 6.12", kernel() >= vec![6, 12]) || !host.works(&launcher, "kill -0 $PPID").await);
    }
}

#[tokio::test]
async fn cargo_git_and_python_work_inside() {
    let script = r#"set -e
        export GIT_CONFIG_GLOBAL=/dev/null
        git init -q; git add file; echo changed > file; git diff | grep -q '^+changed'
        python3 -c 'import asyncio, tempfile; tempfile.TemporaryFile().write(b"x"); asyncio.run(asyncio.sleep(0))'
        mkdir src; echo '#[test] fn adds() { assert_eq!(1 + 1, 2) }' > src/lib.rs
        printf '[package]\nname = "sample"\nedition = "2021"\n[workspace]\n' > Cargo.toml
        cargo test --offline"#;
    // Before Linux 5.19, Landlock allows no rename between folders, which rustc needs.
    for host in hosts_with_python().into_iter().filter(|_| host_has("Linux 5.19", kernel() >= vec![5, 19])) {
        let command = sh(script).timeout(std::time::Duration::from_secs(600));
        let output = host.run(&host.launcher(SandboxMode::Workspace, false), command).await;
        assert_ran(&output);
        assert!(output.stdout.text().contains("1 passed"));
    }
}

#[tokio::test]
async fn the_plain_launcher_stays_free_and_its_shutdown_removes_the_temporary_folder() {
    let Some(host) = hosts().pop() else { return };
    let plain = crate::support::launcher();
    let sandbox = host.builder(SandboxMode::ReadOnly).build().unwrap();
    assert!(host.works(&plain.sandboxed(sandbox.clone()), "mktemp").await);
    assert_eq!(fs::read_dir(sandbox.temp_folder()).unwrap().count(), 1);
    assert!(host.works(&plain, "touch out/new").await);
    plain.shutdown().await;
    crate::support::eventually(|| !sandbox.temp_folder().exists()).await;
}

#[test]
fn bounds_that_cannot_be_kept_are_refused() {
    let Some(host) = hosts().pop() else { return };
    let builder = || host.builder(SandboxMode::Workspace);
    assert!(matches!(builder().hide("sessions").build(), Err(SandboxError::HiddenInWritable { .. })));
    assert!(matches!(builder().writable("../home").build(), Err(SandboxError::HiddenInWritable { .. })));
    assert!(matches!(builder().namespaces(true).hide(".").build(), Err(SandboxError::HiddenInWritable { .. })));
    assert!(matches!(builder().hide("out/sessions").build(), Err(SandboxError::ReplaceableLink(_))));
    assert!(matches!(builder().writable("missing").build(), Err(SandboxError::Folder { .. })));
    assert!(matches!("none".parse::<SandboxMode>(), Err(SandboxError::UnknownMode(_))));
}
