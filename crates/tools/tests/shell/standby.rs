//! A shell that was started ahead of its command cannot be told from a new one.

use std::{fs, path::Path, process::Command};

use agent_process::Launcher;
use agent_tools::Bash;
use serde_json::json;

use crate::support::{Bench, eventually, is_alive};

async fn run(bench: &mut Bench, bash: &Bash, command: &str) -> String {
    bench.call(bash, json!({ "command": command })).await.to_text()
}

/// Waits for a bash that works in this folder, and gives its process id.
async fn waiting_in(folder: &Path) -> String {
    let is_it = |process: &Path| {
        fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == folder)
            && fs::read_to_string(process.join("comm")).is_ok_and(|name| name == "bash\n")
    };
    let find = || fs::read_dir("/proc").unwrap().flatten().find(|entry| is_it(&entry.path()));
    eventually(|| find().is_some()).await;
    find().unwrap().file_name().into_string().unwrap()
}

#[tokio::test]
async fn the_next_command_gets_the_shell_that_waits_in_its_folder() {
    let mut bench = Bench::new();
    let bash = bench.bash();
    run(&mut bench, &bash, "mkdir inner; cd inner; export KEPT=1").await;
    // A shell may be seen here before the tool has it, and is then passed over once.
    let mut was_used = false;
    for pause in [0, 100, 1_000, 10_000] {
        let waiting = waiting_in(&bench.root.join("inner")).await;
        tokio::time::sleep(std::time::Duration::from_millis(pause)).await;
        let seen = run(&mut bench, &bash, "echo $$ ${PWD##*/} ${KEPT-unset} ${GIT_OPTIONAL_LOCKS-unset}").await;
        assert!(seen.ends_with(" inner unset unset"), "{seen}");
        was_used = seen.starts_with(&format!("{waiting} "));
        if was_used {
            break;
        }
    }
    assert!(was_used);

    let waiting = waiting_in(&bench.root.join("inner")).await;
    drop(bash);
    eventually(|| !is_alive(&waiting)).await;
}

#[tokio::test]
async fn a_shell_whose_folder_was_replaced_is_ended_and_not_used() {
    let mut bench = Bench::new();
    let bash = bench.bash();
    run(&mut bench, &bash, "true").await;
    let waiting = waiting_in(&bench.root).await;
    fs::rename(&bench.root, bench.root.with_file_name("old")).unwrap();
    fs::create_dir(&bench.root).unwrap();
    fs::write(bench.root.join("new.txt"), "").unwrap();
    assert_eq!(run(&mut bench, &bash, "ls").await, "new.txt");
    // The old shell may have been seen here before the tool had it.
    run(&mut bench, &bash, "true").await;
    eventually(|| !is_alive(&waiting)).await;
}

#[tokio::test]
async fn a_shell_that_was_killed_as_it_waited_costs_no_command() {
    let mut bench = Bench::new();
    let bash = bench.bash();
    run(&mut bench, &bash, "true").await;
    let waiting = waiting_in(&bench.root).await;
    assert!(Command::new("sh").args(["-c", "kill -9 $0", &waiting]).status().unwrap().success());
    eventually(|| !is_alive(&waiting)).await;
    assert_eq!(run(&mut bench, &bash, "echo ran").await, "ran");
}

#[tokio::test]
async fn a_start_up_file_is_read_when_the_command_runs() {
    let mut bench = Bench::new();
    let file = bench.root.join("start.sh");
    bench.launcher = Launcher::new([("PATH", Path::new("/usr/bin:/bin")), ("BASH_ENV", &file)]);
    let bash = bench.bash();
    for value in ["first", "second"] {
        fs::write(&file, format!("VALUE={value}")).unwrap();
        assert_eq!(run(&mut bench, &bash, "echo $VALUE").await, value);
        // A standby shell that is asked for later is up, so one for `bash` would be too.
        let mut later = Bench::new();
        let other = later.bash();
        run(&mut later, &other, "true").await;
        waiting_in(&later.root).await;
    }
}
