//! The action installs a release from a loopback server, and builds only where there is none.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{CheckEnv, action::play, fixture::Fixture};
use crate::{
    exec,
    interop::service::{Service, free_port},
};

const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// Publishes the repository with one release, whose program only says where it is from.
const PUBLISH: &str = r#"
    git tag --annotate --message=Release "$1" && git commit --quiet --allow-empty --message=Later
    git clone --quiet --bare . "$2/example/agent" && git -C "$2/example/agent" update-server-info
    mkdir -p "$2/example/agent/releases/download/$1" && cd "$2/example/agent/releases/download/$1"
    name=agent-${1#v}-$(uname -m)-unknown-linux-musl
    mkdir -p "$name/bin" && echo released >"$name/bin/agent" && chmod +x "$name/bin/agent"
    tar -czf "$name.tar.gz" "$name" && sha256sum -- *.tar.gz >SHA256SUMS"#;

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let fixture = Fixture::new(check, &[], [])?;
    let (site, port) = (fixture.folder("site")?, free_port()?);
    exec::run(fixture.scratch.command("bash").args(["-euc", PUBLISH, "publish", TAG]).arg(&site))?;
    let mut python = fixture.scratch.command(super::linters::schema_checker(check)?.join("python"));
    let server = Service::start(
        python.args(["-m", "http.server", "--bind=127.0.0.1", &port.to_string()]).current_dir(&site),
        port,
    )?;

    let install = |reference: &str| -> Result<_> {
        let github =
            json!({"server_url": server.url(), "action_repository": "example/agent", "action_ref": reference.trim()});
        let (runner, code, _) = play(check, &fixture, json!({"github": github}), &[("install-only", "true")])?;
        let program = runner.temp.join("agent/bin/agent");
        ensure!(!runner.log.contains("sudo"), "a runner of the user's own was changed");
        Ok(match (code, program.is_symlink()) {
            (0, true) => "built",
            (0, false) if fs::read(&program)? == b"released\n" => "downloaded",
            _ if !program.exists() && runner.log.contains("does not match its sum") => "refused",
            _ => "failed",
        })
    };
    let commit = |name| fixture.scratch.git(&["rev-parse", name]);
    let mut outcomes = vec![install(TAG)?, install(&commit("HEAD~")?)?, install(&commit("HEAD")?)?];
    let release = site.join("example/agent/releases/download").join(TAG);
    let sums = fs::read_to_string(release.join("SHA256SUMS"))?;
    for wrong in ["0".repeat(64) + &sums[64..], String::new()] {
        fs::write(release.join("SHA256SUMS"), wrong)?;
        outcomes.push(install(TAG)?);
    }
    fs::remove_dir_all(release)?;
    outcomes.push(install(TAG)?);
    ensure!(outcomes == ["downloaded", "downloaded", "built", "refused", "refused", "built"], "{outcomes:?}");
    println!(
        "action.yml: a release is taken by its tag or commit, a wrong or missing sum is refused, and other refs are built"
    );
    Ok(())
}
