use agent_process::{Exit, Progress};
use tokio_util::sync::CancellationToken;

use crate::support::{eventually, first_line, is_alive, launcher, sh};

/// Each prints the id of a process that it leaves running.
const LEAVERS: &[&str] = &[
    "sleep 600 & echo $!",
    "env -i sh -c 'echo $$; exec sleep 600' &",
    #[cfg(target_os = "linux")]
    "(setsid sh -c 'echo $$; while :; do sleep 600; done' &)",
];

#[tokio::test]
async fn shutdown_and_the_last_drop_end_only_that_launchers_processes() {
    for script in LEAVERS {
        let launchers = [launcher(), launcher()];
        let mut pids = Vec::new();
        for launcher in &launchers {
            // `head` holds the command open until the id is out.
            let command = sh(&format!("{{ {script}\n}} | head -1"));
            pids.push(launcher.clone().run(command).await.unwrap().stdout.text());
        }
        assert!(pids.iter().all(|pid| is_alive(pid)), "{script}");
        launchers[0].shutdown().await;
        eventually(|| !is_alive(&pids[0])).await;
        assert!(is_alive(&pids[1]), "{script}");
        drop(launchers);
        eventually(|| !is_alive(&pids[1])).await;
    }
}

#[tokio::test]
async fn cancelling_or_dropping_a_command_ends_its_processes_and_no_others() {
    let launcher = launcher();
    let bystander = launcher.run(sh("sleep 600 & echo $!")).await.unwrap().stdout.text();
    for script in LEAVERS {
        let token = CancellationToken::new();
        let command = sh(&format!("{script}\nsleep 600")).cancel_on(token.clone());

        let pid = first_line(&mut launcher.start(command.clone()).await.unwrap()).await;
        eventually(|| !is_alive(&pid)).await;

        let mut running = launcher.start(command).await.unwrap();
        let pid = first_line(&mut running).await;
        token.cancel();
        while running.next().await.unwrap() != Progress::Finished(Exit::Cancelled) {}
        eventually(|| !is_alive(&pid)).await;
    }
    assert!(is_alive(&bystander));
}
