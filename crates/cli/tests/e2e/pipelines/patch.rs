use std::{fs, path::Path};

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::support::{Project, Run, Signal};

fn run_shell(project: &Project, command: &str, flags: &[&str]) -> Run {
    let server = Server::start([call("Bash", json!({"command": command})), say("Done.")]);
    project.agent(&server).prompt("Go").json().allow_all().args(flags).run()
}

fn changed(project: &Project, run: &Run) -> Vec<String> {
    let name = |path: &serde_json::Value| {
        Path::new(path.as_str().unwrap()).strip_prefix(project.root()).unwrap().display().to_string()
    };
    run.result()["files_changed"].as_array().unwrap().iter().map(name).collect()
}

/// The id of the tree as it stands, less ignored files.
fn tree(project: &Project) -> String {
    project.git(&["add", "--all"]);
    project.git(&["write-tree"])
}

#[test]
fn the_patch_holds_the_whole_change_and_nothing_from_before() {
    let project = Project::new();
    for name in ["edited", "removed", "dirty", "becomes-folder", "becomes-file/inner", "run.sh"] {
        project.write(name, "one\r\ntwo");
    }
    project.write(".gitignore", "build/\n");
    project.commit("Files");
    project.write("dirty", "the user's own edit\n");
    project.write("untracked", "the user's own file\n");
    let index = fs::read(project.path(".git/index")).unwrap();
    let objects = project.git(&["count-objects"]);

    let patch = project.outside("out/change.patch");
    let work = r"echo more >> edited; echo more >> dirty; rm -r removed becomes-*; chmod +x run.sh; ln -s edited link
        mkdir build becomes-folder; touch build/junk becomes-folder/inner becomes-file
        printf '\0\377' > 'é new.bin'; printf 'caf\351\n' > latin1";
    let run = run_shell(&project, work, &["--patch", patch.to_str().unwrap()]);

    assert_eq!(
        changed(&project, run.assert_success()).join(","),
        "becomes-file,becomes-file/inner,becomes-folder,becomes-folder/inner,dirty,edited,latin1,link,removed,run.sh,é new.bin"
    );
    assert_eq!((fs::read(project.path(".git/index")).unwrap(), project.git(&["count-objects"])), (index, objects));
    let after = tree(&project);
    project.git(&["reset", "--quiet", "--hard"]);
    project.write("dirty", "the user's own edit\n");
    project.write("untracked", "the user's own file\n");
    project.git(&["apply", patch.to_str().unwrap()]);
    assert_eq!(tree(&project), after);
}

#[test]
fn a_commit_by_the_model_is_part_of_the_change() {
    let project = Project::new();
    let run = run_shell(&project, "echo a > a; git add a; git commit -qm a", &["--patch", "change.patch"]);
    assert_eq!(changed(&project, run.assert_success()), ["a"]);
}

#[test]
fn a_resumed_run_counts_from_the_first_start_and_leaves_out_its_own_files() {
    let project = Project::new();
    project.write("dirty", "uncommitted\n");
    let flags = ["--patch", "change.patch", "--session", "job", "--session-dir", "sessions", "--debug-file", "log"];
    run_shell(&project, "echo 1 > first", &flags).assert_success();
    let run = run_shell(&project, "echo 2 > second", &flags);
    assert_eq!(changed(&project, run.assert_success()), ["first", "second"]);
    assert_eq!(project.read("change.patch").matches("diff --git").count(), 2);
}

#[test]
fn a_folder_without_git_gets_a_patch_too() {
    let project = Project::without_git();
    project.write("a", "old\n");
    run_shell(&project, "echo new > a", &["--patch", "change.patch", "--no-session-persistence"]).assert_success();
    assert!(project.read("change.patch").ends_with("-old\n+new\n"));
    assert!(!project.exists(".git"));
}

#[test]
fn no_change_is_an_empty_patch_in_place_of_the_old_one() {
    let project = Project::new();
    project.write("change.patch", "stale");
    run_shell(&project, "true", &["--patch", "change.patch"]).assert_success();
    assert_eq!(project.read("change.patch"), "");
}

#[test]
fn an_interrupted_run_leaves_its_patch() {
    let project = Project::new();
    let server = Server::start([call("Bash", json!({"command": "echo $$ > pid; sleep 600"}))]);
    let mut running = project.agent(&server).prompt("Go").allow_all().args(["--patch", "change.patch"]).spawn();
    let pid = project.wait_for_pid("pid");
    running.signal(Signal::TERM);
    running.wait().assert_code(143);
    assert!(project.read("change.patch").ends_with(&format!("+{pid}\n")));
}

#[test]
fn making_the_patch_runs_no_program_that_the_checkout_names() {
    let project = Project::new();
    let tripwire = project.write_script(project.outside("tripwire"), "touch \"$0.ran\"; cat");
    let keys = "filter.x.clean diff.x.textconv diff.x.command diff.external core.fsmonitor core.pager";
    let work = format!(
        "echo '* filter=x diff=x' > .gitattributes; echo a > a; for key in {keys}; do git config $key {}; done",
        tripwire.display()
    );
    run_shell(&project, &work, &["--patch", "change.patch"]).assert_success();
    assert!(project.read("change.patch").contains("+a\n"));
    assert!(!project.outside("tripwire.ran").exists());
}

#[test]
fn a_link_left_in_place_of_the_patch_is_not_followed() {
    let project = Project::new();
    let target = project.write(project.outside("precious"), "kept");
    run_shell(&project, &format!("ln -s {} change.patch", target.display()), &["--patch", "change.patch"]);
    assert_eq!(project.read(target), "kept");
}

#[test]
fn a_patch_that_cannot_be_made_fails_the_run() {
    let project = Project::new();
    run_shell(&project, "true", &["--patch", "."]).assert_code(2).assert_stderr_has("--patch");
    let run = run_shell(&project, "rmdir out", &["--patch", "out/change.patch"]);
    assert_eq!(run.assert_code(1).result()["terminal_reason"], "patch_failed");

    let server = Server::start([]);
    let without_git = project.agent(&server).prompt("Go").args(["--patch", "p"]).env("PATH", "/nowhere").run();
    without_git.assert_code(1).assert_stderr_has("git");
    assert!(server.requests().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_confined_command_cannot_have_the_patch_run_its_program_unconfined() {
    let project = Project::new();
    let escaped = project.outside("escaped");
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    let work = format!("mkdir bin; printf '#!/bin/sh\\ntouch {}' > bin/git; chmod +x bin/git", escaped.display());
    let server = Server::start([call("Bash", json!({"command": work})), say("Done.")]);
    let flags = ["--sandbox", "workspace", "--patch", "change.patch"];
    let run = project.agent(&server).prompt("Go").json().args(flags).env("PATH", path).run();
    assert_eq!(changed(&project, run.assert_success()), ["bin/git"]);
    assert!(!escaped.exists());
}

#[test]
fn a_log_behind_a_link_and_what_the_user_ignores_are_left_out() {
    let (project, server) =
        (Project::new(), Server::start([call("Bash", json!({"command": "touch a a.bak"})), say("Done.")]));
    std::os::unix::fs::symlink(project.write("debug.log", ""), project.outside("log")).unwrap();
    project.write(project.outside("config/git/ignore"), "*.bak\n");
    let agent =
        project.agent(&server).prompt("Go").json().allow_all().env("XDG_CONFIG_HOME", project.outside("config"));
    let run = agent.args(["--until", "true", "--debug-file"]).arg(project.outside("log")).run();
    assert_eq!(changed(&project, run.assert_success()), ["a"]);
}
