//! The README's commands work as they stand, and the manual's links lead somewhere.

use std::{env, fs, path::Path};

use agent_testkit::{Script, Server, call, say};
use serde_json::json;

use crate::support::Project;

const README: &str = include_str!("../../../../../README.md");

fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn commands() -> impl Iterator<Item = &'static str> {
    README.split("```sh\n").skip(1).flat_map(|block| block.lines().take_while(|line| *line != "```"))
}

#[test]
fn every_command_that_runs_the_agent_succeeds() {
    let project = Project::new();
    project.write("Makefile", "test:\n\ttest -e fixed.txt\n");
    project.commit("Add a test");
    let programs = project.outside("bin");
    project.write_script(programs.join("agent"), &format!("exec '{}' \"$@\"", env!("CARGO_BIN_EXE_agent")));
    project.write_script(programs.join("make"), "test -e fixed.txt");
    let fix = [call("Write", json!({"file_path": "fixed.txt", "content": "yes\n"})), say("Fixed.")];
    let review = Script::always(call("StructuredOutput", json!({"summary": "No faults.", "findings": []})));
    let script = Script::always(say("Done.")).when(|request| request.contains("StructuredOutput"), review);
    let server = Server::start(script.when(|request| request.contains("Fix the tests"), fix));

    for line in commands().filter(|line| !line.starts_with("cargo ")) {
        let mut shell = project.command("bash");
        shell.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()));
        shell.env("ANTHROPIC_API_KEY", "sk-ant-dummy-key").env("ANTHROPIC_BASE_URL", server.url());
        let output = shell.args(["-o", "pipefail", "-c", line]).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        assert!(!output.stdout.is_empty(), "{line} printed nothing");
    }
    server.assert_none_rejected();
    assert!(project.read("fix.patch").contains("+++ b/fixed.txt"));
}

#[test]
fn ci_runs_the_test_command() {
    let shown = commands().find(|line| line.starts_with("cargo test")).unwrap();
    let script = fs::read_to_string(repository().join(".ci/run")).unwrap();
    assert!(script.lines().any(|line| Some(line) == shown.split('#').next().map(str::trim)));
}

#[test]
fn links_lead_to_files_and_every_page_is_listed() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = Vec::from_iter(pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")));
    let mut faults = Vec::new();
    for page in pages.iter().chain([&repository().join("README.md")]) {
        let (name, text) = (page.file_name().unwrap().to_str().unwrap(), fs::read_to_string(page).unwrap());
        if name != "README.md" && !README.contains(&format!("(docs/{name})")) {
            faults.push(format!("the README does not list {name}"));
        }
        for target in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            if !target.contains("://") && !page.with_file_name(target).exists() && !target.is_empty() {
                faults.push(format!("{name} links to {target}"));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}
