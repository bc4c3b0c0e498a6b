use std::{fs, os::unix::fs::PermissionsExt};

use agent_testkit::{Gate, computed, error, say};

use super::*;
use crate::support::*;

fn with_greeting() -> Project {
    let project = Project::new();
    project.write("a.txt", "hello\n");
    project
}

fn fix_the_greeting(project: &Project) -> [Answer; 5] {
    let (file, test) = (project.path("a.txt"), format!("grep -q goodbye {}/a.txt", project.root().display()));
    [
        error(529, "Overloaded").header("retry-after", 0),
        bash(&test).call("Read", json!({"file_path": file})),
        call("Edit", json!({"file_path": file, "old_string": "hello", "new_string": "goodbye"})),
        bash(&test),
        say(format!("Fixed {}.", file.display())),
    ]
}

#[test]
fn a_replay_does_the_same_work_in_another_folder_for_nothing() {
    let (first, second) = (with_greeting(), with_greeting());
    let file = record(&first, fix_the_greeting(&first), &[]);
    first.write("a.txt", "untouched\n");

    let hook = json!({"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [{"type": "command", "command": "touch hooked"}]}]}});
    let result = replay(&second, &file, &["--replay-exact", "--settings", &hook.to_string()]).assert_success().result();
    assert_eq!(result["result"], format!("Fixed {}.", second.path("a.txt").display()));
    assert_eq!((result["total_cost_usd"].as_f64(), result["num_turns"].as_u64()), (Some(0.0), Some(4)));
    assert_eq!((&*first.read("a.txt"), &*second.read("a.txt")), ("untouched\n", "goodbye\n"));
    assert!(second.exists("hooked"));
}

#[test]
fn a_replay_names_the_place_where_it_diverged() {
    let first = with_greeting();
    let file = record(&first, fix_the_greeting(&first), &[]);

    let stricter = with_greeting();
    let run = replay(&stricter, &file, &["--disallowedTools", "Edit(a.txt)"]);
    assert_diverged(&run, "after reply 2 of the main conversation (line 3 of the recording): Edit {");
    run.assert_stderr_has("succeeded in the recording, and failed now");
    assert_eq!(stricter.read("a.txt"), "hello\n");

    first.write("a.txt", "hello and goodbye\n");
    assert_diverged(&replay(&first, &file, &[]), "failed in the recording, and succeeded now");
    assert_diverged(&replay(&with_greeting(), &file, &["--max-turns", "2"]), "has 2 more replies, from line 4");
    assert_diverged(&replay(&with_greeting(), &file, &["--until", "false"]), "asks for another reply");
}

#[test]
fn output_may_vary_unless_the_replay_is_exact() {
    let project = with_greeting();
    let file = record(&project, [bash("cat a.txt"), say("Done.")], &[]);
    project.write("a.txt", "hullo\n");
    replay(&project, &file, &[]).assert_success();
    assert_diverged(
        &replay(&project, &file, &["--replay-exact"]),
        "gave other output in the recording. It gave: hullo",
    );
}

#[test]
fn a_check_that_no_longer_objects_leaves_replies_unused_and_the_session_says_so() {
    let project = Project::new();
    let until = ["--until", "test -f made"];
    let file = record(&project, [say("Done."), bash("touch made"), say("Now it is.")], &until);
    replay(&Project::new(), &file, &until).assert_success();

    let run = replay(&project, &file, &until);
    assert_diverged(&run, "after reply 1 of the main conversation (line 2 of the recording): it ended");
    let report = project.agent(&Server::start([])).args(["report", &run.session_id()]).run();
    assert!(report.assert_success().stdout.starts_with("## ❌ Failed: `replay_diverged`"), "{report}");
}

#[test]
fn a_failed_run_replays_to_the_same_exit_code() {
    for (answer, code) in [(error(400, "Bad request"), 1), (error(500, "Down"), 75), (bash("true"), 3)] {
        let (project, server) = (Project::new(), Server::start([answer]));
        let agent = project.agent(&server).env("CLAUDE_CODE_MAX_RETRIES", "0").prompt("Go").allow_all().json();
        let recorded = agent.args(["--max-turns", "1", "--record", "new/run.jsonl"]).run().assert_code(code).result();
        let replayed = replay(&project, "new/run.jsonl".as_ref(), &["--max-turns", "1"]).assert_code(code).result();
        assert_eq!(replayed["terminal_reason"], recorded["terminal_reason"]);
    }
}

#[test]
fn a_killed_run_leaves_a_private_recording_with_no_secret() {
    let (project, gate) = (Project::new(), Gate::new());
    let server = Server::start([
        say(format!("The key is {API_KEY}")).call("Bash", json!({"command": "touch made"})),
        say("").hold(&gate),
    ]);
    let file = project.outside("run.jsonl");
    let mut running = project.agent(&server).prompt("Go").allow_all().arg("--record").arg(&file).spawn();
    gate.wait_until_reached();
    running.signal(Signal::KILL);
    running.wait();

    assert_has(&fs::read_to_string(&file).unwrap(), &["The key is [masked:ANTHROPIC_API_KEY]"]);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let second = Project::new();
    assert_diverged(&replay(&second, &file, &[]), "asks for another reply, and the recording has none");
    assert!(second.exists("made"));
}

#[test]
fn the_ids_and_files_of_background_commands_follow_the_replay() {
    let read_and_stop = computed(|request| {
        let started = &request.result_texts()[0];
        let id = started.split([' ', '.']).nth(3).unwrap();
        call("Read", json!({"file_path": started.rsplit(' ').next()})).call("TaskStop", json!({"task_id": id}))
    });
    let check = computed(|request| {
        assert!(request.tool_results().iter().all(|result| !result.is_error), "{:?}", request.result_texts());
        say("Stopped.")
    });
    let first = Project::new();
    let start = call("Bash", json!({"command": "sleep 600", "run_in_background": true}));
    let file = record(&first, [start, read_and_stop, check], &[]);
    replay(&Project::new(), &file, &[]).assert_success();
}

#[test]
fn a_bad_file_is_refused_before_anything_runs() {
    let (project, server) = (with_greeting(), Server::start([]));
    for (flags, words) in [
        (&["--replay", "missing.jsonl"][..], "--replay missing.jsonl: No such file"),
        (&["--replay", "a.txt"], "--replay a.txt: the file is not a recording"),
        (&["--record", "a.txt"], "--record a.txt: the file is not a recording"),
        (&["--record", "a.txt/b"], "--record a.txt/b: "),
        (&["--record", "b", "--replay", "c"], "cannot be used with"),
        (&["--replay-exact"], "--replay <FILE>"),
    ] {
        project.agent(&server).prompt("Go").args(flags).run().assert_code(2).assert_stderr_has(words);
    }
    assert_eq!(project.read("a.txt"), "hello\n");
    assert!(server.requests().is_empty());
}

#[test]
fn a_recording_of_more_prompts_than_were_given_is_not_a_success() {
    let project = Project::new();
    let file = record(&project, [say("One.")], &[]);
    let text = fs::read_to_string(&file).unwrap();
    fs::write(&file, format!("{text}{}", text.lines().last().unwrap().replace("\"turn\":1", "\"turn\":2"))).unwrap();
    let run = replay(&project, &file, &[]);
    run.assert_code(1).assert_stderr_has("the recording has 1 more reply, from line 3");
    assert_eq!(run.result()["terminal_reason"], "replay_diverged");
}
