//! A crate depends only on the layers below its own, so no part depends on another.

use anyhow::{Result, ensure};
use serde_json::Value;

const TESTKIT: &str = "agent-testkit";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Core,
    Base,
    Part,
    Assembly,
    Front,
    Binary,
}

/// A crate that is not named here is a part.
fn layer(name: &str) -> Layer {
    match name {
        "agent-core" => Layer::Core,
        "agent-process" | "agent-transport" => Layer::Base,
        "agent-runtime" => Layer::Assembly,
        "agent-batch" | "agent-headless" => Layer::Front,
        "agent-cli" => Layer::Binary,
        _ if name.starts_with("xtask") => Layer::Binary,
        _ => Layer::Part,
    }
}

fn violation(name: &str, dependency: &Value) -> Option<String> {
    let used = dependency["name"].as_str().filter(|_| dependency["path"].is_string())?;
    if used == TESTKIT {
        let is_for_tests = dependency["kind"] == "dev" || name.starts_with("xtask");
        return (!is_for_tests).then(|| format!("{name} may use {TESTKIT} only as a dev-dependency"));
    }
    // A crate names itself to turn its own features on in its tests.
    (used != name && layer(used) >= layer(name))
        .then(|| format!("{name} ({:?}) may not depend on {used} ({:?})", layer(name), layer(used)))
}

pub(super) fn check(metadata: &Value) -> Result<()> {
    let mut violations = Vec::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let name = package["name"].as_str().unwrap_or_default();
        let dependencies = package["dependencies"].as_array().into_iter().flatten();
        violations.extend(dependencies.filter_map(|dependency| violation(name, dependency)));
    }
    ensure!(violations.is_empty(), "{}", violations.join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn allows(name: &str, used: &str, kind: Option<&str>) -> bool {
        let dependencies = json!([{"name": "serde"}, {"name": used, "kind": kind, "path": "crates/x"}]);
        check(&json!({"packages": [{"name": name, "dependencies": dependencies}]})).is_ok()
    }

    #[test]
    fn a_crate_may_use_the_layers_below_it() {
        assert!(allows("agent-transport", "agent-core", None));
        assert!(allows("agent-tools", "agent-process", None));
        assert!(allows("agent-runtime", "agent-tools", None));
        assert!(allows("agent-cli", "agent-headless", None));
    }

    #[test]
    fn a_crate_may_not_use_its_own_layer_or_one_above() {
        assert!(!allows("agent-tools", "agent-permissions", None));
        assert!(!allows("agent-tools", "agent-permissions", Some("dev")));
        assert!(!allows("agent-new", "agent-runtime", None));
        assert!(!allows("agent-core", "agent-transport", None));
    }

    #[test]
    fn the_testkit_is_for_tests_only() {
        assert!(allows("agent-tools", TESTKIT, Some("dev")));
        assert!(!allows("agent-cli", TESTKIT, None));
    }
}
