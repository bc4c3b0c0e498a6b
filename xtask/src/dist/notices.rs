//! The licences of the packages that are linked into the binary.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    fs,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{exec, workspace::Workspace};

const PREFACE: &str = "\
The program `agent` holds code from the packages below. Each line gives a package, its licence and its authors, and the
texts that the packages ship follow, each once. A package that ships none is under the standard text of its licence.
RUST-NOTICES.html covers Rust's standard library.
";

pub(super) fn of_binary(workspace: &Workspace, target: &str) -> Result<String> {
    let linked = workspace.packages_under("agent-cli", &["--edges=normal,no-proc-macro", "--target", target])?;
    let arguments = ["metadata", "--locked", "--format-version=1", "--filter-platform", target];
    let metadata: Value = exec::read(workspace.cargo().args(arguments))?.parse()?;
    let is_foreign_and_linked = |package: &&Value| {
        let text = |key: &str| package[key].as_str().unwrap_or_default().to_owned();
        package["source"].is_string() && linked.contains(&(text("name"), text("version")))
    };
    render(metadata["packages"].as_array().into_iter().flatten().filter(is_foreign_and_linked))
}

fn render<'a>(packages: impl Iterator<Item = &'a Value>) -> Result<String> {
    let mut notices = format!("{PREFACE}\n");
    let mut users_of_text = BTreeMap::<String, BTreeSet<String>>::new();
    for package in packages {
        let text = |key: &str| package[key].as_str().unwrap_or_default();
        let name = format!("{} {}", text("name"), text("version"));
        let texts = licence_texts(Path::new(text("manifest_path")).parent().context("a package has no folder")?)?;
        ensure!(!texts.is_empty() || !text("license").is_empty(), "{name} states no licence");

        let authors = package["authors"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let facts: Vec<_> = [text("license"), text("repository")].into_iter().chain(authors).collect();
        writeln!(
            notices,
            "{name}: {}",
            facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", ")
        )?;
        for text in texts {
            users_of_text.entry(text).or_default().insert(name.clone());
        }
    }
    for (text, users) in users_of_text {
        writeln!(notices, "\n{:=<80}\n{}\n{0:-<80}\n\n{text}", "", Vec::from_iter(users).join("\n"))?;
    }
    Ok(notices)
}

/// At any depth, since code that a package has taken from elsewhere keeps its own licence beside it.
fn licence_texts(folder: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            texts.extend(licence_texts(&path)?);
        } else if is_licence(&path) {
            texts.push(String::from_utf8_lossy(&fs::read(path)?).replace("\r\n", "\n").trim_end().to_owned());
        }
    }
    Ok(texts)
}

fn is_licence(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let starts = ["license", "licence", "copying", "copyright", "notice", "unlicense"];
    !name.ends_with(".rs") && starts.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tempfile::TempDir;

    use super::*;

    fn package(root: &TempDir, name: &str, license: Option<&str>, files: &[(&str, &str)]) -> Value {
        let folder = root.path().join(name);
        fs::create_dir_all(folder.join("vendored")).unwrap();
        files.iter().for_each(|(file, text)| fs::write(folder.join(file), text).unwrap());
        json!({"name": name, "version": "1.0.0", "license": license, "manifest_path": folder.join("Cargo.toml")})
    }

    #[test]
    fn each_text_is_given_once_under_all_that_ship_it() {
        let root = TempDir::new().unwrap();
        let packages = [
            package(&root, "one", Some("MIT"), &[("LICENSE-MIT", "Shared terms\r\n"), ("license.rs", "fn code()")]),
            package(&root, "two", Some("MIT"), &[("COPYING", "Shared terms"), ("vendored/NOTICE", "Inner terms")]),
            package(&root, "bare", Some("Zlib"), &[]),
        ];
        let notices = render(packages.iter()).unwrap();

        assert_eq!(notices.matches("Shared terms").count(), 1);
        assert!(notices.contains("one 1.0.0\ntwo 1.0.0\n") && notices.contains("Inner terms"));
        assert!(notices.contains("bare 1.0.0: Zlib\n") && !notices.contains("fn code"));
    }

    #[test]
    fn a_package_without_a_licence_stops_the_release() {
        let root = TempDir::new().unwrap();
        let error = render([package(&root, "mute", None, &[])].iter()).unwrap_err();
        assert_eq!(error.to_string(), "mute 1.0.0 states no licence");
    }
}
