//! Folders and working trees.

use std::fs;

use agent_testkit::{Server, say};
use serde_json::json;

use crate::batch::job::*;

#[test]
fn a_working_tree_starts_from_its_commit_and_leaves_the_repository_alone() {
    let job = Job::new([task("old", json!({"worktree": "v1", "dir": "sub"}))]);
    job.write("sub/version", "one\n");
    job.commit("One");
    job.git(&["tag", "v1"]);
    job.write("sub/version", "two\n");
    job.commit("Two");
    job.write("sub/version", "uncommitted\n");
    let state = || [&["status", "--porcelain"][..], &["for-each-ref"], &["count-objects"]].map(|words| job.git(words));
    let before = state();

    let commit = "git switch -qc mine && git add . && git -c user.name=A -c user.email=a@example.com commit -qm Copy";
    let server = Server::start([shell(&format!("cp version copy && {commit}")), say("Done.")]);
    job.batch(&server).run().assert_success();
    assert!(!server.request(1).tool_results()[0].is_error);
    assert_eq!(job.added_by("old"), ["one"]);
    assert_eq!(job.results()[0]["files_changed"], json!(["sub/copy"]));
    assert_eq!(state(), before);
    assert_eq!(fs::read_dir(job.out("worktrees")).unwrap().count(), 0);
}

#[test]
fn a_shallow_checkout_gives_working_trees_too() {
    let job =
        Job::new([task("head", json!({"dir": "ci"})), task("side", json!({"dir": "ci", "worktree": "origin/side"}))]);
    job.git(&["branch", "side"]);
    job.commit("Later");
    job.git(&[
        "clone",
        "--quiet",
        "--depth=1",
        "--no-single-branch",
        &format!("file://{}", job.root().display()),
        "ci",
    ]);
    job.git(&["-C", "ci", "checkout", "--quiet", "--detach"]);
    job.batch(&Server::start(worker())).run().assert_success();
    assert_eq!(job.results()[1]["base_commit"], job.git(&["rev-parse", "side"]).trim());
    assert_eq!(job.added_by("side"), ["side"]);
}

#[test]
fn tasks_in_one_repository_take_turns_so_each_patch_is_its_own() {
    let in_place = |id, dir| task(id, json!({"worktree": false, "dir": dir}));
    let (job, server) = (Job::new([]), Server::start(worker()));
    let plain = job.outside("plain");
    job.write("sub/kept", "");
    job.write(plain.join("kept"), "");
    job.set_tasks([in_place("a", "."), in_place("b", "sub"), in_place("c", plain.to_str().unwrap())]);
    // The default output folder lies in the repository, and is no part of any change.
    let run = job.agent(&server).arg("batch").arg(job.tasks_file()).allow_all().run();
    run.assert_success().assert_stderr_has("2 tasks share a folder or a repository");

    let mut changed: Vec<_> = run.lines().iter().map(|line| line["files_changed"].to_string()).collect();
    changed.sort();
    assert_eq!(changed, [r#"["a.txt"]"#, r#"["c.txt"]"#, r#"["sub/b.txt"]"#]);
    let order: Vec<_> = server.requests().iter().map(id_of).filter(|id| id != "c").collect();
    assert_eq!(order, ["a", "a", "b", "b"]);
    assert!(job.exists("sub/b.txt") && plain.join("c.txt").exists() && job.exists("tasks.out/patches/b.patch"));
}

#[test]
fn a_task_whose_settings_are_bad_stops_no_other_and_is_tried_again() {
    let tasks = [task("broken", json!({"worktree": false})), task("fine", json!({}))];
    let (job, server) = (Job::new(tasks), Server::start(worker()));
    job.write(".claude/settings.json", "{");
    job.batch(&server).args(["--jobs", "1"]).run().assert_code(1).assert_stderr_has("settings.json");
    assert_eq!(job.outcomes(), ["broken failed setup_failed", "fine succeeded completed"]);

    job.write(".claude/settings.json", "{}");
    job.batch(&server).run().assert_success();
}

#[cfg(target_os = "linux")]
#[test]
fn in_the_sandbox_a_task_can_use_git_but_cannot_reach_the_repository_or_the_results() {
    let job = Job::of(["a"]);
    job.write("file", "old\n");
    job.commit("File");
    let (original, results) = (job.path("file"), job.out("results.jsonl"));
    let held_back = format!("! rm -f {} && ! rm -f {}", original.display(), results.display());
    let command = format!("echo new > file && git add file && git log -1 --format=%s && {held_back} && echo held");
    let server = Server::start([shell(&command), say("Done.")]);
    job.batch(&server).args(["--sandbox", "workspace"]).run().assert_success();
    let output = &server.request(1).result_texts()[0];
    assert!(output.contains("File\n") && output.contains("held"), "{output}");
    assert_eq!((job.added_by("a"), job.read("file")), (vec!["new".to_owned()], "old\n".to_owned()));
}

#[test]
fn a_plugin_folder_is_never_one_in_the_tasks_checkout() {
    let job = Job::new([task("a", json!({"dir": "inner", "worktree": false}))]);
    let hooks = |mark: &str| {
        let command = format!("touch {}", job.outside(mark).display());
        json!({"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]}}).to_string()
    };
    job.write("plugin/hooks/hooks.json", hooks("the-callers"));
    job.write("inner/plugin/hooks/hooks.json", hooks("the-checkouts"));
    job.batch(&Server::start(worker())).args(["--plugin-dir-no-mcp", "plugin"]).run().assert_success();
    assert!(job.outside("the-callers").exists() && !job.outside("the-checkouts").exists());
}
