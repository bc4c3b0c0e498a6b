use std::{fs, time::Duration};

use agent_process::{Command, Launcher, Progress, Running};

pub(crate) fn launcher() -> Launcher {
    Launcher::new([("PATH", "/usr/bin:/bin")])
}

pub(crate) fn sh(script: &str) -> Command {
    Command::new("sh").args(["-c", script])
}

pub(crate) async fn first_line(running: &mut Running) -> String {
    match running.next().await.unwrap() {
        Progress::Stdout(bytes) => String::from_utf8_lossy(bytes).trim().to_owned(),
        other => panic!("no output: {other:?}"),
    }
}

pub(crate) async fn eventually(mut condition: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the condition never held");
}

pub(crate) fn is_alive(pid: &str) -> bool {
    if cfg!(target_os = "linux") {
        return fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "));
    }
    std::process::Command::new("kill").args(["-0", pid.trim()]).output().unwrap().status.success()
}
