use std::{fs, sync::Arc, time::Duration};

use agent_core::{Access, CommandAnalysis, OutputKind, Tool, tool::Concurrency};
use agent_process::Launcher;
use serde_json::json;

use crate::support::{Bench, call, eventually, is_alive, pid_in};

#[tokio::test]
async fn results_read_as_a_terminal_would_show_them() {
    let cases = [
        ("echo 1; echo 2 >&2; echo 3", "1\n2\n3", false),
        ("true", "(no output)", false),
        ("echo ' '", "(no output)", false),
        ("cat", "(no output)", false),
        ("echo no; exit 3", "Exit code 3\nno", true),
        ("set -eu; false; echo unreached", "Exit code 1", true),
        ("trap 'echo bye' EXIT; (exit 4)", "Exit code 4\nbye", true),
        ("kill -9 $$", "The command was ended by signal 9.", true),
        (r"printf 'a\377b'", "a\u{fffd}b", false),
        ("echo $# $0 $CLAUDECODE $GIT_PAGER", "0 bash 1 cat", false),
        ("cat <<'E'\n  'é' \"$x\" \\\nE", "  'é' \"$x\" \\", false),
        ("set -x; echo a # comment", "++ echo a\na", false),
        (r"printf 'a\n 5%%\r50%%\r100%%\r\nb'", "a\n100% [after 2 earlier states, each ended by \\r]\nb", false),
        (r"printf 'one\rtwo\rthree\rfour\r\nfive'", "one\rtwo\rthree\rfour\r\nfive", false),
        ("exec echo replaced", "replaced", false),
    ];
    let mut bench = Bench::new();
    for (command, text, is_error) in cases {
        let output = bench.sh(command).await;
        assert_eq!((output.to_text().as_str(), output.is_error), (text, is_error), "{command}");
        assert_eq!((output.kind, output.changes), (OutputKind::Command, vec![]), "{command}");
    }
    let output = bench.sh("echo hi").await;
    assert_eq!(output.details, json!({ "stdout": "hi\n", "stderr": "", "interrupted": false }));
    assert!(bench.sh("true\nno-such-program").await.to_text().contains("line 2: no-such-program"));
    assert!(bench.sh("echo 'open").await.to_text().starts_with("Exit code 2\n"));
}

#[tokio::test]
async fn the_folder_carries_over_and_variables_do_not() {
    let mut bench = Bench::new();
    let mut expected = bench.root.clone();
    for (name, ending) in [("a b", ""), ("new\nline\n", "exit 1"), ("c", "trap '' EXIT"), ("d", "set -e; false")] {
        bench.sh(&format!("export KEPT=1; mkdir '{name}'; cd '{name}'; exec >/dev/null 2>&1; {ending}")).await;
        expected.push(name);
        assert_eq!(bench.context.cwd(), expected);
    }
    assert_eq!(bench.sh("echo ${KEPT-unset} ${PWD##*/}").await.to_text(), "unset d");
}

#[tokio::test]
async fn output_cannot_move_the_folder() {
    let mut bench = Bench::new();
    let output = bench.sh(r"printf '\0/usr\n'; printf '\0/usr\n' >&2; PWD=/usr; (cd /usr)").await;
    assert_eq!(output.changes, []);
}

#[tokio::test]
async fn a_deleted_folder_moves_the_shell_up_and_runs_nothing_in_the_wrong_place() {
    let mut bench = Bench::new();
    bench.sh("mkdir -p a/b/c; cd a/b/c").await;
    assert!(bench.sh("rmdir ../c").await.to_text().contains("was deleted"));
    assert_eq!(bench.context.cwd(), bench.root.join("a/b"));

    fs::remove_dir_all(bench.root.join("a")).unwrap();
    let output = bench.sh("touch marker").await;
    assert!(output.is_error && output.to_text().contains("no longer exists"));
    assert_eq!(bench.context.cwd(), bench.root);
    assert!(!bench.root.join("marker").exists());
}

#[tokio::test]
async fn a_process_left_behind_lives_on_without_holding_the_call() {
    let mut bench = Bench::new();
    let output = bench.sh("sleep 600 & echo $! > pid; echo ok").await;
    assert!(output.to_text().starts_with("ok\n[What this command left running is ended"));
    let pid = pid_in(&bench.root.join("pid")).await;
    assert!(is_alive(&pid));
    bench.launcher.shutdown().await;
    eventually(|| !is_alive(&pid)).await;
}

#[tokio::test]
async fn the_maximum_timeout_binds() {
    let mut bench = Bench::new();
    let bash = bench.bash().max_timeout(Duration::from_millis(50));
    let output = bench.call(&bash, json!({ "command": "sleep 600", "timeout": 1e30 })).await;
    assert!(output.is_error && output.to_text().starts_with("The command timed out after 50 ms"));
    assert_eq!(output.details["interrupted"], true);
}

#[tokio::test]
async fn cancelling_ends_the_command_and_keeps_its_output() {
    let bench = Bench::new();
    let (bash, call) = (bench.bash(), call(json!({ "command": "echo early; sleep 600 & echo $! > pid; wait" })));
    let (output, pid) = tokio::join!(bash.run(&call, &bench.context), async {
        let pid = pid_in(&bench.root.join("pid")).await;
        bench.context.scope.cancel.cancel();
        pid
    });
    assert!(output.is_error && output.to_text().starts_with("The command was cancelled.\nearly"));
    eventually(|| !is_alive(&pid)).await;
}

#[tokio::test]
async fn long_output_is_cut_counted_and_saved() {
    let mut bench = Bench::new();
    let whole = bench.sh("head -c 200000 /dev/zero | tr '\\0' x").await;
    assert_eq!((whole.to_text().len(), whole.saved_at), (200_000, None));

    let output = bench.sh("seq 100000").await;
    let expected: String = (1..=100_000).map(|n| format!("{n}\n")).collect();
    let text = output.to_text();
    assert!(text.starts_with("1\n2\n") && text.contains("\n100000\n") && text.len() < 30_000);
    assert!(text.contains(&format!("[{} bytes left out]", expected.len() - 24_000)));
    assert_eq!(fs::read_to_string(output.saved_at.unwrap()).unwrap(), expected);
}

#[tokio::test]
async fn a_flood_is_capped_on_disk_and_keeps_its_end() {
    let mut bench = Bench::new();
    let output = bench.sh("head -c 70000000 /dev/zero; echo the-end").await;
    assert!(output.to_text().contains("the-end\n[Only the start"));
    assert_eq!(fs::metadata(output.saved_at.unwrap()).unwrap().len(), 64 << 20);
}

#[tokio::test]
async fn a_broken_store_costs_only_the_saved_copy() {
    let mut bench = Bench::new();
    fs::remove_dir(&bench.store.0).unwrap();
    let output = bench.sh("seq 100000").await;
    assert!(!output.is_error && output.saved_at.is_none());
    assert!(output.to_text().contains("100000\n[The whole output could not be saved"));
}

#[tokio::test]
async fn secrets_are_masked_across_reads_and_on_disk() {
    let mut bench = Bench::new();
    bench.context.scope.secrets.add("TOKEN", "dummy-secret-value");
    let bash = bench.bash();
    let command = "printf dummy-sec; sleep 0.05; echo ret-value; seq 100000; printf dummy";
    let output = bench.call(&bash, json!({ "command": command })).await;
    let saved = fs::read_to_string(output.saved_at.as_ref().unwrap()).unwrap();
    for text in [&output.to_text(), &saved, output.details["stdout"].as_str().unwrap()] {
        assert!(text.starts_with("[masked:TOKEN]\n1\n") && text.contains("100000\ndummy"));
    }
}

#[tokio::test]
async fn a_command_may_be_longer_than_an_argument() {
    let command = format!("wc -c <<'E' | tr -d ' '\n{}\nE", "é".repeat(150_000));
    assert_eq!(Bench::new().sh(&command).await.to_text(), "300001");
}

#[tokio::test]
async fn bad_input_is_refused_by_name() {
    let mut bench = Bench::new();
    for (input, cause) in [
        (json!({}), "command"),
        (json!({ "command": " " }), "empty"),
        (json!({ "command": "touch a\0b" }), "NUL"),
        (json!({ "command": "x".repeat(5 << 20) }), "bytes long"),
        (json!({ "command": "true", "timeout": -1 }), "negative"),
    ] {
        assert!(bench.bash().inspect(&input, &bench.context).unwrap_err().to_string().contains(cause), "{cause}");
    }
    bench.launcher = Launcher::new([("PATH", &bench.root)]);
    assert_eq!(bench.sh("true").await.to_text(), "The shell could not be run: `bash` was not found on PATH.");
}

#[tokio::test]
async fn a_read_only_call_runs_beside_others_and_changes_no_state() {
    struct TrustsCd;
    impl CommandAnalysis for TrustsCd {
        fn is_read_only(&self, command: &str) -> bool {
            command.starts_with("cd")
        }
    }
    let mut bench = Bench::new();
    let bash = bench.bash().analysis(Arc::new(TrustsCd));
    let inspect = |input| bash.inspect(&input, &bench.context).unwrap();
    assert_eq!(inspect(json!({ "command": "cd /" })).access, Access::Command("cd /".to_owned()));
    assert_eq!(inspect(json!({ "command": "cd /" })).concurrency, Concurrency::ReadOnly);
    assert_eq!(inspect(json!({ "command": "make" })).concurrency, Concurrency::Exclusive);
    assert_eq!(inspect(json!({ "command": "cd /", "run_in_background": true })).concurrency, Concurrency::Exclusive);
    assert_eq!(bench.call(&bash, json!({ "command": "cd /" })).await.changes, []);
}

#[tokio::test]
async fn sh_runs_commands_as_bash_does() {
    let mut bench = Bench::new();
    let sh = bench.bash().posix_shell(true);
    for (command, text) in [
        ("echo 1; echo 2 >&2; cat; exit 3", "Exit code 3\n1\n2"),
        ("cat <<'E'\n  a \\\n.\n\n> b\nE", "  a \\\n.\n\n> b"),
        ("mkdir 'a b'; cd 'a b'; echo $CLAUDECODE", "1"),
    ] {
        assert_eq!(bench.call(&sh, json!({ "command": command })).await.to_text(), text);
    }
    assert_eq!(bench.context.cwd(), bench.root.join("a b"));
}

#[tokio::test]
async fn variables_are_withheld_from_the_commands_that_the_test_picks() {
    let mut bench = Bench::new();
    bench.launcher = Launcher::new([("PATH", "/usr/bin:/bin"), ("TOKEN", "there")]);
    let bash = bench.bash().withhold(vec!["TOKEN".to_owned()], |command, _| command.ends_with("# without"));
    for (command, text) in [("echo ${TOKEN-gone}", "there"), ("echo ${TOKEN-gone} # without", "gone")].repeat(2) {
        assert_eq!(bench.call(&bash, json!({ "command": command })).await.to_text(), text);
    }
}
