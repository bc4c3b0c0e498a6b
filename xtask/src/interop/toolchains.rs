//! Small real projects run their own tests under `agent sandbox`, on each kind of host.
//!
//! Each project is prepared once outside the sandbox, with a home folder of its own that the sandbox must leave as it is.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use super::service::{Service, free_port};
use crate::{exec, install, workspace::Workspace};

struct Project {
    name: &'static str,
    /// A script that fills the empty project, with the network. `$PYTHON_SOURCE` and `$NPM_SOURCE` are unpacked packages.
    prepare: &'static str,
    test: &'static str,
    /// What the test prints if it really ran.
    proof: &'static str,
}

const PROJECTS: [Project; 8] = [
    Project {
        name: "pytest",
        prepare: "cp -R \"$PYTHON_SOURCE\"/. .; python3 -m venv --without-pip .venv; uv pip install -q pytest==8.4.2",
        test: "PYTHONPATH=src .venv/bin/python -m pytest -q -o addopts= tests",
        proof: " passed",
    },
    Project {
        name: "uv",
        prepare: "cp -R \"$PYTHON_SOURCE\"/. .; uv venv -q; uv pip install -q pytest==8.4.2",
        test: "uv venv -q --clear; uv pip install -q --offline pytest==8.4.2; PYTHONPATH=src uv run --no-project pytest -q -o addopts= tests",
        proof: " passed",
    },
    Project {
        name: "npm",
        prepare: "cp -R \"$NPM_SOURCE\"/. .; npm pkg delete devDependencies
            npm install --loglevel=error --no-audit --no-fund --ignore-scripts --no-save nyc@10.3.2 tape@5.9.0",
        test: "npm run tests-only",
        proof: "# ok",
    },
    Project {
        name: "cargo",
        prepare: "cargo info -q --registry crates-io same-file@1.0.6 > /dev/null; cp -R ~/.cargo/registry/src/*/same-file-1.0.6/. .
            printf '\\n[workspace]\\n' >> Cargo.toml; rm -f Cargo.lock; cargo fetch -q",
        test: "touch src/lib.rs; cargo test -q --offline --lib",
        proof: "test result: ok",
    },
    Project {
        name: "go",
        prepare: "mkdir ../packages; cd ../packages
            apt-get download -qq golang-1.19-go golang-1.19-src golang-github-google-uuid-dev
            for package in *.deb; do dpkg-deb --extract $package .; done; rm *.deb; cd ../project
            cp -R ../packages/usr/share/gocode/src/github.com/google/uuid/. .",
        test: "export GOROOT=$PWD/../packages/usr/lib/go-1.19; $GOROOT/bin/go test -vet=off -count=1 .",
        proof: "ok ",
    },
    Project { name: "java", prepare: "javac -d . \"$FILES\"/Check.java", test: "java Check", proof: "served" },
    Project {
        name: "pre-commit",
        prepare: "git init -q ../hooks; cd ../hooks
            echo '[{id: no-debugger, name: no-debugger, language: pygrep, entry: set_trace}]' > .pre-commit-hooks.yaml
            git add .; git -c user.name=dev -c user.email=dev@example.com commit -qm Start; git tag v1; cd ../project
            cp -R \"$PYTHON_SOURCE\"/. .
            echo 'repos: [{repo: ../hooks, rev: v1, hooks: [{id: no-debugger}]}]' > .pre-commit-config.yaml; git add .",
        test: "pre-commit run --all-files",
        proof: "Passed",
    },
    Project {
        name: "upgrade",
        prepare: "for version in 2.0.0 2.1.0; do python3 -m pip download -q -d ../registry/iniconfig iniconfig==$version; done",
        test: "uv venv -q --clear; uv pip install -q --index-url $REGISTRY iniconfig==2.0.0
            if uv pip install -q --index-url $ELSEWHERE --upgrade iniconfig; then exit 1; fi
            uv pip install -q --index-url $REGISTRY --upgrade iniconfig; uv pip freeze",
        proof: "iniconfig==2.1.0",
    },
];

#[derive(Clone, Copy, Debug)]
struct Host {
    is_root: bool,
    has_namespaces: bool,
    /// Whether Landlock is held to the level of Linux 6.17.
    is_older: bool,
}

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let tools = install::pip(workspace, "toolchains", &["uv==0.8.22", "pre-commit==4.3.0"])?;
    let path = env::join_paths([tools].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))?;
    let real_home = PathBuf::from(env::var_os("HOME").unwrap_or_default());
    let in_home = |name, folder| (name, env::var_os(name).unwrap_or_else(|| real_home.join(folder).into()));
    let variables = [("PATH", path), in_home("RUSTUP_HOME", ".rustup"), in_home("PYENV_ROOT", ".pyenv")];
    let sources = [
        ("PYTHON_SOURCE", install::pip_source(workspace, "semver", "semver==3.0.4")?),
        ("NPM_SOURCE", install::npm_source(workspace, "minimist", "minimist@1.2.8")?),
        ("FILES", workspace.root.join("xtask/interop/toolchains")),
    ];

    let mut failed = Vec::new();
    for project in &PROJECTS {
        let folder = install::once(
            workspace,
            &format!("toolchain-{}", project.name),
            &format!("{}{sources:?}", project.prepare),
            |folder| {
                ["project", "home"].iter().try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
                let mut command = Command::new("sh");
                command.current_dir(folder.join("project")).env("HOME", folder.join("home")).env_remove("CARGO_HOME");
                command.envs(variables.clone()).envs(sources.clone()).env("UV_NATIVE_TLS", "1");
                exec::run(command.args(["-ec", &format!("git init -q; {}", project.prepare)]))
            },
        )?;
        let serve = || {
            let port = free_port()?;
            let arguments = ["-m", "http.server", "--bind", "127.0.0.1", &port.to_string()];
            Service::start(Command::new("python3").args(arguments).current_dir(folder.join("registry")), port)
        };
        let servers = folder.join("registry").exists().then(|| anyhow::Ok([serve()?, serve()?])).transpose()?;
        let (home, mut passed) = (listing(&folder.join("home"))?, 0);
        for host in Host::all() {
            let mut command = host.sandbox(agent);
            command.current_dir(folder.join("project")).env("HOME", folder.join("home")).envs(variables.clone());
            if let Some([registry, elsewhere]) = &servers {
                command.env("REGISTRY", registry.url()).env("ELSEWHERE", elsewhere.url()).env("UV_HTTP_RETRIES", "0");
                command.args(["--sandbox-allow", registry.url().trim_start_matches("http://")]);
            }
            let output = exec::capture(command.args(["--", "sh", "-ec", project.test]))?;
            ensure!(output.stderr.contains(&host.description()), "{host:?} is not the host that was meant: {output}");
            if output.status.success() && output.stdout.contains(project.proof) {
                passed += 1;
            } else {
                eprintln!("{} failed on {host:?}: {output}", project.name);
                failed.push((project.name, host));
            }
        }
        ensure!(listing(&folder.join("home"))? == home, "{}: the real home folder changed", project.name);
        let reached = servers.iter().any(|[_, elsewhere]| elsewhere.log().contains("GET"));
        ensure!(!reached, "the server that was not allowed got a request");
        println!("{}: passed on {passed} of {} hosts", project.name, Host::all().count());
    }
    ensure!(failed.is_empty(), "these failed: {failed:?}");
    Ok(())
}

impl Host {
    fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|bits| Self { is_root: bits & 1 == 0, has_namespaces: bits & 2 == 0, is_older: bits & 4 == 0 })
    }

    /// `agent sandbox` with no variables. A user namespace supplies the user, so the caller's toolchains stay readable.
    fn sandbox(self, agent: &Path) -> Command {
        let limit = if self.has_namespaces { "" } else { "echo 0 > /proc/sys/user/max_mnt_namespaces;" };
        let user = if self.is_root { "" } else { "unshare --map-user=1000 --map-group=1000" };
        let mut command = Command::new("unshare");
        command.env_clear().args(["--map-root-user", "sh", "-ec", &format!("{limit} exec {user} \"$0\" \"$@\"")]);
        command.arg(agent).arg("sandbox").args(self.is_older.then_some("--landlock-abi=7"));
        command
    }

    fn description(self) -> String {
        let abi = if self.is_older { "Landlock ABI 7" } else { "" };
        format!("{abi}, seccomp, {} namespaces", if self.has_namespaces { "private" } else { "no" })
    }
}

/// Every path in a folder, with its size and time.
fn listing(folder: &Path) -> Result<String> {
    exec::read(Command::new("find").arg(folder).args(["-printf", "%p %s %T@\\n"]))
}
