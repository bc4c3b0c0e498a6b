//! `agent sandbox` runs one command with no model and no key.

use std::{fs::File, process::Output};

use crate::support::Project;

fn sandbox(project: &Project, arguments: &[&str]) -> Output {
    let input = File::open(project.write(project.outside("input"), "typed")).unwrap();
    project.command(env!("CARGO_BIN_EXE_agent")).arg("sandbox").args(arguments).stdin(input).output().unwrap()
}

#[test]
fn it_passes_input_output_and_the_exit_code_on_and_says_what_is_enforced() {
    let project = Project::new();
    let output = sandbox(&project, &["--no-namespaces", "--", "sh", "-c", "tee inside; touch ../new; exit 7"]);
    assert_eq!((output.status.code(), &*output.stdout), (Some(7), &b"typed"[..]));
    assert!(project.exists("inside") && !project.exists("../new"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no namespaces, supervised sockets"));
    assert_eq!(sandbox(&project, &["--", "no-such-program"]).status.code(), Some(127));
    assert_eq!(sandbox(&project, &["--", "sh", "-c", "kill $$"]).status.code(), Some(143));
}

/// Under Yama, the supervisor can read the addresses only of its own descendants.
#[test]
fn a_supervised_orphan_is_adopted_and_reaped() {
    let script = "orphan=$(sleep 600 > /dev/null & echo $!)
        grep -qx \"PPid:.$PPID\" /proc/$orphan/status && kill $orphan || exit 9
        for _ in $(seq 600); do test -d /proc/$orphan || exit 0; sleep 0.1; done; exit 8";
    let output = sandbox(&Project::new(), &["--no-namespaces", "--", "sh", "-c", script]);
    assert!(output.status.success(), "{output:?}");
}
