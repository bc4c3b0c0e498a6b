//! `agent verify`.

#![cfg(target_os = "linux")]

use agent_testkit::Server;
use serde_json::{Value, json};

use crate::support::Project;

const CHECK: &str = "diff answer tests/expected";

/// A repository whose check fails, and beside it the patch of what this script changes.
fn patched_by(script: &str) -> Project {
    let project = Project::new();
    project.write("answer", "41\n");
    project.write("tests/expected", "42\n");
    project.write(".gitignore", "*.log\ndeps\n");
    project.commit("Add a failing test");
    let script = format!("{script}; git add -Af; git diff --cached > ../outside/fix.patch; git reset -q --hard");
    assert!(project.command("bash").args(["-ec", &script]).status().unwrap().success());
    project
}

fn verify(project: &Project, flags: &[&str]) -> Value {
    let server = Server::start([]);
    let agent = project.agent(&server).env_remove("ANTHROPIC_API_KEY").arg("verify").arg(project.outside("fix.patch"));
    let run = agent.json().args(flags).run();
    let verdict = run.lines().pop().unwrap_or_else(|| panic!("{run}"));
    run.assert_code(i32::from(verdict["outcome"] != "verified"));
    verdict
}

#[test]
fn a_patch_is_judged_on_a_clean_tree_of_its_base() {
    let project = patched_by("echo 42 > answer");
    project.write("tests/expected", "uncommitted\n");
    let verdict = verify(&project, &["--until", CHECK, "--protect", "tests", "--must-fail-first"]);
    assert_eq!((&verdict["outcome"], &verdict["failed_before"]), (&json!("verified"), &json!(true)));
    assert_eq!(verdict["files_changed"], json!(["answer"]));
    assert_eq!(project.git(&["status", "--porcelain"]), " M tests/expected\n");
    assert_eq!(project.outside("../tmp").read_dir().unwrap().count(), 0);

    assert_eq!(verify(&project, &["--until", "true"])["failed_before"], false);
    assert_eq!(verify(&project, &["--until", "true", "--must-fail-first"])["outcome"], "did_not_fail_first");
    // What the check leaves behind without the patch must not help it with the patch.
    assert_eq!(verify(&project, &["--until", "test -f left || ! touch left"])["outcome"], "check_failed");

    project.write("answer", "43\n");
    project.commit("Move on");
    assert_eq!(verify(&project, &["--until", CHECK])["outcome"], "does_not_apply");
    assert_eq!(verify(&project, &["--until", CHECK, "--base", "HEAD~"])["outcome"], "verified");
}

#[test]
fn neither_the_patch_nor_its_code_may_change_what_is_protected() {
    let flags = ["--until", "sh check || true", "--setup", "sh install || true", "--protect", "tests"];
    for (script, file) in [
        ("echo 41 > tests/expected", "tests/expected"),
        ("git mv tests/expected elsewhere", "tests/expected"),
        ("echo x > tests/ignored.log", "tests/ignored.log"),
        ("echo 'echo 41 > tests/expected' > install", "tests/expected"),
        ("echo 'touch tests/conftest.py' > check; echo conftest.py >> .gitignore", "tests/conftest.py"),
    ] {
        assert_eq!(verify(&patched_by(script), &flags)["protected_changed"], json!([file]), "{script}");
    }
    let project = patched_by("echo 41 > tests/expected");
    let by_path = project.path("tests").display().to_string();
    assert_eq!(verify(&project, &["--until", CHECK, "--protect", &by_path])["outcome"], "protected_changed");
}

#[test]
fn the_set_up_prepares_the_patched_tree_and_commands_are_confined() {
    let project = patched_by("echo 42 > answer");
    let flags = ["--setup", "mkdir deps; cp answer deps", "--until", "grep 42 deps/answer", "--protect", "deps"];
    assert_eq!(verify(&project, &flags)["outcome"], "verified");
    let verdict = verify(&project, &["--setup", "false", "--until", "true"]);
    assert_eq!((&verdict["outcome"], &verdict["failed_before"]), (&json!("setup_failed"), &Value::Null));

    verify(&project, &["--until", &format!("touch {}", project.path("written").display())]);
    assert!(!project.exists("written"));
}

#[test]
fn bad_input_is_no_verdict() {
    let (project, server) = (patched_by("echo 42 > answer"), Server::start([]));
    for (flags, cause) in [
        (&["../outside/fix.patch"][..], "--until"),
        (&["../outside/fix.patch", "--until", " "], "blank"),
        (&["missing.patch", "--until", "true"], "missing.patch"),
        (&["../outside/fix.patch", "--until", "true", "--base", "nowhere"], "nowhere"),
    ] {
        project.agent(&server).arg("verify").args(flags).run().assert_code(2).assert_stderr_has(cause);
    }
}
