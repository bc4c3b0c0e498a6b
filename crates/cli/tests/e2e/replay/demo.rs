use std::{fs, os::unix::fs::symlink};

use super::*;

const PROOF: [&str; 4] =
    ["replies in this demo are scripted", "FAILED: 2000 is a leap year", "4 checks passed", "and passes now"];

#[test]
fn the_demo_needs_no_key_and_leaves_nothing_behind() {
    let (project, server) = (Project::new(), Server::start([]));
    project.write_home(".claude/settings.json", r#"{"permissions": {"deny": ["Edit"]}}"#);
    let temporary = project.outside("");
    let run = project.agent(&server).env_remove("ANTHROPIC_API_KEY").env("TMPDIR", &temporary).arg("demo").run();
    assert_has(&run.assert_success().stdout, &PROOF);
    assert_has(&run.stdout, &["+    [ $(( $1 % 4 == 0 && ($1 % 100 != 0 || $1 % 400 == 0) )) = 1 ]"]);
    assert!(server.requests().is_empty() && run.stderr.is_empty());
    assert_eq!((project.git(&["status", "--short"]), fs::read_dir(temporary).unwrap().count()), (String::new(), 0));
}

#[test]
fn the_demo_needs_only_the_shells() {
    let (project, server) = (Project::without_git(), Server::start([]));
    let demo = || project.agent(&server).env("PATH", project.outside("")).arg("demo").run();
    demo().assert_code(2).assert_stderr_has("the demo cannot be set up: sh: ");
    for shell in ["sh", "bash"] {
        symlink(format!("/bin/{shell}"), project.outside(shell)).unwrap();
    }
    assert_has(&demo().assert_success().stdout, &PROOF);
}
