//! The public Rust API and the features of each library.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Snapshots;
use crate::{exec, workspace::Workspace};

/// Crates that may be replaced or upgraded without a break, because no signature names them.
const PRIVATE: &[&str] = &["aws", "google_cloud", "hyper", "opentelemetry", "rmcp", "rustls", "tree_sitter"];

pub(crate) fn check(workspace: &Workspace, snapshots: &Snapshots) -> Result<()> {
    let lister = build_lister(workspace)?;
    let mut cargo = workspace.cargo();
    cargo.env("RUSTDOC", workspace.root.join("xtask/api-lister/rustdoc"));
    cargo.env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json");
    exec::run(cargo.args(["doc", "--quiet", "--workspace", "--lib", "--all-features", "--no-deps"]))?;

    let mut lists = Vec::new();
    for (name, package) in workspace.libraries() {
        let crate_name = name.replace('-', "_");
        let json = workspace.target.join(format!("doc/{crate_name}.json"));
        let items = exec::read(workspace.command(&lister).arg(json))?;
        let features = package["features"].as_object().into_iter().flatten();
        let features: String = features.map(|(feature, _)| format!("feature {feature}\n")).collect();
        lists.push((name.to_owned(), features + &shorten(&items, &crate_name)));
    }
    let exposing: Vec<_> =
        lists.iter().flat_map(|(_, list)| list.lines()).filter(|line| exposes_private(line)).collect();
    ensure!(exposing.is_empty(), "these name a type of a private dependency:\n{}", exposing.join("\n"));
    snapshots.compare("api", &lists)
}

fn build_lister(workspace: &Workspace) -> Result<PathBuf> {
    let target = workspace.target.join("tools/api-lister");
    let arguments = ["build", "--quiet", "--locked", "--manifest-path=xtask/api-lister/Cargo.toml", "--target-dir"];
    exec::run(workspace.cargo().args(arguments).arg(&target))?;
    Ok(target.join("debug/api-lister"))
}

/// Drops the modules from another crate's paths. rustdoc gives them as they are defined, private ones too, so that
/// moving an item would look like a break.
fn shorten(items: &str, own_crate: &str) -> String {
    let shorten_path = |piece: &str| match *piece.split("::").collect::<Vec<_>>() {
        ["std", "io", .., item] => format!("io::{item}"),
        ["alloc" | "core" | "std", .., item] => item.to_owned(),
        [name, _, .., item] if name != own_crate && !name.is_empty() => format!("{name}::{item}"),
        _ => piece.to_owned(),
    };
    items.split_inclusive(|character| !is_in_path(character)).map(shorten_path).collect()
}

fn exposes_private(line: &str) -> bool {
    let paths = line.split(|character| !is_in_path(character));
    let mut crates = paths.filter_map(|path| Some(path.split_once("::")?.0));
    crates.any(|name| PRIVATE.iter().any(|private| name.starts_with(private)))
}

fn is_in_path(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == ':'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_modules_of_other_crates_are_dropped() {
        let item = "pub fn mine::a::B::c(alloc::vec::Vec<other::x::Y>) -> std::io::error::Result<()>";
        assert_eq!(shorten(item, "mine"), "pub fn mine::a::B::c(Vec<other::Y>) -> io::Result<()>");
    }

    #[test]
    fn a_private_dependency_is_found_anywhere_in_a_signature() {
        assert!(exposes_private("pub fn agent_mcp::f() -> Option<rmcp::Tool>"));
        assert!(exposes_private("impl From<aws_config::Error> for agent_api_client::Error"));
        assert!(!exposes_private("pub fn agent_api_client::Bedrock::aws_region(http::Uri)"));
    }
}
