//! Each library builds by itself without features, and those that need no network bring no network code.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::{exec, workspace::Workspace};

const OFFLINE: &[&str] = &["agent-compaction", "agent-core", "agent-cost-tracker", "agent-query-loop"];

/// Packages with one of these names, or with it as a part of theirs between hyphens, speak HTTP or TLS.
const NETWORK: &[&str] = &["curl", "h2", "http", "httparse", "hyper", "openssl", "reqwest", "rustls", "tls", "ureq"];

pub(super) fn check(workspace: &Workspace) -> Result<()> {
    let mut table = "| Library | Packages | With all features |\n|---|---|---|\n".to_owned();
    for name in workspace.libraries() {
        let under = |features| workspace.packages_under(name, &["--edges=normal,build", features]);
        let (fewest, most) = (under("--no-default-features")?, under("--all-features")?);
        let network = network_packages(&most);
        ensure!(!OFFLINE.contains(&name) || network.is_empty(), "{name} may bring no HTTP or TLS, but has {network:?}");
        // One at a time, or each would get the features that the others ask of their shared dependencies.
        // `check` stops before code generation, and cargo reuses each dependency whose features are the same.
        let options = ["check", "--quiet", "--locked", "--no-default-features", "--package", name];
        exec::run(workspace.cargo().args(options))?;
        table += &format!("| `{name}` | {} | {} |\n", fewest.len() - 1, most.len() - 1);
    }
    print!("{table}");
    Ok(())
}

fn network_packages(packages: &BTreeSet<(String, String)>) -> Vec<&str> {
    let names = packages.iter().map(|(name, _)| name.as_str());
    names.filter(|name| name.split('-').any(|part| NETWORK.contains(&part))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn network_code_is_known_by_a_whole_part_of_its_name() {
        let names = ["hyper-util", "hyperloglog", "native-tls", "serde", "tokio", "tokio-rustls"];
        let packages = names.map(|name| (name.to_owned(), "1.0.0".to_owned())).into();
        assert_eq!(network_packages(&packages), ["hyper-util", "native-tls", "tokio-rustls"]);
    }
}
