use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use agent_process::{Capture, Command, Error, Exit, Launcher, Progress};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{eventually, is_alive, launcher, sh};

#[tokio::test]
async fn a_child_gets_only_what_it_is_given() {
    let launcher = Launcher::new([("PATH", "/usr/bin:/bin"), ("A", "1"), ("B", "2")]);
    let script = "cat; echo $A ${B-none} $C ${CARGO-none} $PWD; echo bad >&2; exit 3";
    let output = launcher.run(sh(script).env_remove("B").env("C", "3").current_dir("/usr")).await.unwrap();
    assert_eq!((output.stdout.text(), output.stderr.text()), ("1 none 3 none /usr\n".into(), "bad\n".into()));
    assert_eq!(output.exit, Exit::Code(3));
    assert_eq!(launcher.run(sh("kill -9 $$")).await.unwrap().exit, Exit::Signal(9));
}

#[tokio::test]
async fn large_input_may_be_read_or_ignored() {
    let input = vec![b'x'; 900_000];
    assert_eq!(launcher().run(sh("cat").stdin(input.clone())).await.unwrap().stdout.bytes(), input);
    assert!(launcher().run(sh("true").stdin(input)).await.unwrap().exit.success());
}

#[tokio::test]
async fn a_flood_is_capped_and_still_times_out() {
    let output = launcher().run(sh("echo head; head -c 3000000 /dev/zero; echo tail").output_limit(10)).await.unwrap();
    assert_eq!(output.stdout.text(), "head\n\n[3000000 bytes left out]\ntail\n");
    let endless = sh("trap '' TERM; yes & yes >&2").timeout(Duration::from_millis(50));
    assert_eq!(launcher().run(endless).await.unwrap().exit, Exit::TimedOut);
}

#[tokio::test]
async fn a_slow_reader_loses_nothing_when_the_pipe_is_held() {
    let launcher = launcher();
    let mut running = launcher.start(sh("sleep 600 & head -c 200000 /dev/zero; echo error >&2")).await.unwrap();
    let mut count = 0;
    while let Progress::Stdout(bytes) | Progress::Stderr(bytes) = running.next().await.unwrap() {
        count += bytes.len();
        tokio::time::sleep(Duration::from_millis(if bytes.len() > 30_000 { 120 } else { 1 })).await;
    }
    assert_eq!(count, 200_006);
}

#[tokio::test]
async fn what_is_left_behind_may_go_on_writing() {
    let (launcher, folder) = (launcher(), tempfile::tempdir().unwrap());
    let script = "(until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero && touch done) & echo ok";
    assert_eq!(launcher.run(sh(script).current_dir(folder.path())).await.unwrap().stdout.text(), "ok\n");
    fs::write(folder.path().join("go"), "").unwrap();
    eventually(|| folder.path().join("done").exists()).await;
}

#[tokio::test]
async fn a_server_that_ignores_all_requests_to_stop_is_killed() {
    let launcher = launcher();
    let script = "trap '' TERM; read name; sleep 600 >/dev/null & echo $name $!; exec >&-; wait";
    let (mut child, mut pipes) = launcher.spawn(sh(script)).await.unwrap();
    pipes.stdin.write_all(b"pid\n").await.unwrap();
    let mut answer = String::new();
    pipes.stdout.read_to_string(&mut answer).await.unwrap();
    assert_eq!(child.stop(Duration::from_millis(10)).await, Exit::Signal(9));
    eventually(|| !is_alive(answer.strip_prefix("pid ").unwrap())).await;

    let (mut polite, pipes) = launcher.spawn(Command::new("cat")).await.unwrap();
    drop(pipes.stdin);
    assert_eq!(polite.stop(Duration::from_secs(60)).await, Exit::Code(0));
}

#[tokio::test]
async fn failures_to_start_name_their_cause() {
    let (launcher, folder) = (launcher(), tempfile::tempdir().unwrap());
    let planted = folder.path().join("planted");
    fs::write(&planted, "#!/bin/sh\n").unwrap();
    fs::set_permissions(&planted, fs::Permissions::from_mode(0o755)).unwrap();
    let relative = Command::new("planted").env("PATH", ".:").current_dir(folder.path());
    assert!(matches!(launcher.run(relative).await, Err(Error::NotFound(name)) if name == "planted"));
    assert!(matches!(launcher.run(sh("").current_dir(folder.path().join("gone"))).await, Err(Error::NoFolder(_))));
    assert!(matches!(launcher.run(sh("a\0b")).await, Err(Error::Start { .. })));
    launcher.shutdown().await;
    assert!(matches!(launcher.run(sh("")).await, Err(Error::ShutDown)));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_capture_keeps_head_and_tail_however_the_stream_is_split(limit in 0..40usize, pieces in vec(vec(any::<u8>(), 0..30), 0..8)) {
        let mut capture = Capture::new(limit);
        pieces.iter().for_each(|piece| capture.push(piece));
        let mut expected = pieces.concat();
        let omitted = expected.len().saturating_sub(limit);
        if omitted > 0 {
            expected.drain(limit.div_ceil(2)..limit.div_ceil(2) + omitted);
        }
        prop_assert_eq!((capture.bytes(), capture.omitted()), (expected, omitted as u64));
    }
}

#[tokio::test]
async fn a_program_may_be_named_from_home_and_a_script_needs_no_bash() {
    let launcher = Launcher::new([("HOME", "/bin"), ("PATH", "/nowhere")]);
    let from_home = launcher.run(agent_process::Command::new("~/sh").args(["-c", "echo found"])).await.unwrap();
    assert_eq!(from_home.stdout.text(), "found\n");
    assert_eq!(launcher.run(launcher.script("echo $0")).await.unwrap().stdout.text(), "/bin/sh\n");
}
