//! `--attempts`.

use agent_testkit::{Answer, Received, Script, Server, call, error, hang, say};
use serde_json::{Value, json};

use crate::support::{Agent, Project, Run, Signal, wait_until};

const LISTING: &str = "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";

fn is_cheap(request: &Received) -> bool {
    request.model().contains("haiku")
}

/// Runs the command if the conversation has not yet, and then stops.
fn once(command: &str, request: &Received) -> Answer {
    if request.all_tool_results().is_empty() { call("Bash", json!({"command": command})) } else { say("Done.") }
}

/// Haiku runs this command, and any other model solves the task.
fn models(cheap: &'static str) -> Script {
    Script::from_fn(move |request| once(if is_cheap(request) { cheap } else { "touch right" }, request))
}

fn ladder<'a>(project: &Project, server: &'a Server) -> Agent<'a> {
    let flags = ["--attempts", "haiku,sonnet", "--until", "echo looking; test -f right"];
    project.agent(server).prompt("Do it.").json().allow_all().args(flags)
}

fn shell(project: &Project, script: &str) -> String {
    let output = project.command("bash").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn reasons(run: &Run) -> Vec<String> {
    let reason = |attempt: &Value| attempt["terminal_reason"].as_str().unwrap().to_owned();
    run.result()["attempts"].as_array().unwrap().iter().map(reason).collect()
}

#[test]
fn the_next_model_gets_a_new_conversation_and_there_is_one_result() {
    let (project, server) = (Project::new(), Server::start(models("echo secret-plan > wrong")));
    let run = ladder(&project, &server).stream_json().args(["--patch", "fix.patch"]).run();
    let result = run.assert_success().result();
    assert_eq!(reasons(&run), ["stop_unmet", "completed"]);
    assert_eq!((run.system("init").len(), &result["num_turns"]), (1, &json!(server.request_count())));
    assert_eq!(result["files_changed"], json!([project.path("right")]));
    let costs = [0, 1].map(|index| result["attempts"][index]["cost_usd"].as_f64().unwrap());
    assert!(costs[0] > 0.0 && (costs[0] + costs[1] - server.bill().dollars()).abs() < 1e-9, "{costs:?}");

    let second = server.requests().into_iter().find(|request| !is_cheap(request)).unwrap();
    assert_eq!(result["attempts"][1]["model"], second.model());
    assert!(second.contains("Do it.") && second.contains("exited with code 1") && !second.contains("secret-plan"));
    assert!(project.read(result["attempts"][0]["patch"].as_str().unwrap()).contains("+secret-plan"));
    assert!(project.read("fix.patch").contains("right") && !project.read("fix.patch").contains("wrong"));

    let page = project.agent(&server).args(["report", "--format", "html"]).run().assert_success().stdout.clone();
    assert!(page.contains("Attempt 2") && page.contains("<pre>looking</pre>") && page.contains("Succeeded"));
    assert!(project.agent(&server).arg("sessions").run().stdout.contains("  completed  "));
}

#[test]
fn a_failed_attempt_is_taken_back_exactly_and_uncommitted_work_stays() {
    let project = Project::new();
    shell(
        &project,
        "echo deps > .gitignore; echo '*.bat eol=crlf' > .gitattributes; printf 'a\\r\\n' > run.bat; mkdir dir empty
         seq 9 | tee clean dirty staged gone dir/file tool; chmod +x tool; ln -s clean link; git add .; git commit -qm Files
         sleep 0.05; git status; echo mine | tee -a dirty staged untracked; git add staged",
    );
    let state =
        format!("{LISTING}; git status --porcelain; git rev-parse HEAD; git branch --show-current; git diff --cached");
    let before = shell(&project, &state);
    let server = Server::start(models(
        "echo x | tee -a clean dirty staged untracked; printf 'b\\r\\n' >> run.bat; rm -r gone dir link; echo x > dir; mkdir -p gone/a made/b
         touch gone/a/b empty/file; chmod -x tool; ln -s dirty link; mkdir deps; touch deps/kept; git commit -qam Wrong
         git checkout -qb other; git add .; echo hidden >> .gitignore; touch hidden; git init -q inner; touch inner/file",
    ));
    let run = ladder(&project, &server).args(["--until", "true"]).run();
    run.assert_success();
    assert_eq!(shell(&project, &format!("rm right deps/kept; rmdir deps; {state}")), before, "{run}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_commit_is_taken_back_in_the_sandbox_too() {
    let (project, server) = (Project::new(), Server::start(models("touch wrong; git add wrong; git commit -qm Wrong")));
    ladder(&project, &server).args(["--sandbox", "workspace"]).run().assert_success();
    assert_eq!(shell(&project, "git status --porcelain; git log --format=%s"), "?? right\nStart\n");
    assert!(project.git(&["reflog"]).contains("Wrong"));
}

#[test]
fn what_the_checks_wrote_is_taken_back_too_also_outside_a_repository() {
    let (project, server) = (Project::without_git(), Server::start(models("echo wrong > file")));
    project.write("file", "mine\n");
    let flags = ["--attempts", "haiku,sonnet", "--until", "test -f right || ! touch litter"];
    project.agent(&server).prompt("Do it.").allow_all().args(flags).run().assert_success();
    assert_eq!(shell(&project, "ls; cat file"), "file\nright\nmine\n");
}

#[test]
fn a_change_that_cannot_be_taken_back_is_left_whole() {
    let (project, server) = (Project::new(), Server::start(models("echo x >> large; touch wrong")));
    project.write("large", vec![b'a'; 9 << 20]);
    let run = ladder(&project, &server).args(["--patch", "fix.patch"]).run();
    run.assert_code(1).assert_stderr_has("cannot be taken back: large");
    assert_eq!(reasons(&run), ["stop_unmet"]);
    assert!(project.exists("wrong") && project.read("fix.patch").contains("wrong"));
    assert!(server.requests().iter().all(is_cheap));
}

#[test]
fn the_last_failure_stays_in_the_tree_and_an_earlier_turns_work_is_never_taken_back() {
    let project = Project::new();
    let first = Server::start(models(""));
    project.agent(&first).prompt("First").allow_all().args(["--session", "job"]).run().assert_success();
    let step = |request: &Received| match request.last_user_text() {
        text if text.contains("An earlier attempt") => call("Bash", json!({"command": "echo two >> right"})),
        text if text.contains("Second") => call("Bash", json!({"command": "echo one >> right"})),
        _ => say("Done."),
    };
    let server = Server::start(Script::from_fn(step));
    let flags = ["--session", "job", "--attempts", "2", "--until", "false"];
    let run = project.agent(&server).prompt("Second").json().allow_all().args(flags).run();
    run.assert_code(1);
    assert_eq!((reasons(&run), project.read("right")), (vec!["stop_unmet".to_owned(); 2], "two\n".to_owned()));
}

#[test]
fn an_early_attempt_leaves_money_and_time_for_the_later_ones() {
    let spender = |request: &Received| {
        let pattern = format!("*.{}", request.index());
        call("Glob", json!({"pattern": pattern})).output_tokens(request.max_tokens().min(8_000))
    };
    for (cheap, limit, reason) in
        [(Script::from_fn(spender), "170s", "budget_exhausted"), (Script::always(hang()), "20s", "timeout")]
    {
        let (project, server) = (Project::new(), Server::start(models("").when(is_cheap, cheap)));
        let run = ladder(&project, &server).args(["--max-budget-usd", "0.5", "--timeout", limit]).run();
        assert_eq!(reasons(run.assert_success()), [reason, "completed"]);
        assert!(run.result()["attempts"][0]["cost_usd"].as_f64().unwrap() < 0.05);
    }
}

#[test]
fn a_stopped_run_resumes_in_the_attempt_where_it_stood() {
    for (signal, is_fresh_checkout) in
        [(Some(Signal::KILL), false), (Some(Signal::KILL), true), (Some(Signal::TERM), false), (None, false)]
    {
        let project = Project::new();
        let stall = Script::always(if signal.is_some() { hang() } else { error(529, "Overloaded") });
        let is_late = |request: &Received| !is_cheap(request) && !request.all_tool_results().is_empty();
        let server = Server::start(models("touch wrong").when(is_late, stall));
        let mut running =
            ladder(&project, &server).args(["--session", "job"]).env("CLAUDE_CODE_MAX_RETRIES", "0").spawn();
        wait_until("the second attempt's work", || server.requests().iter().any(is_late));
        signal.into_iter().for_each(|signal| running.signal(signal));
        assert!(!running.wait().status.success());
        if is_fresh_checkout {
            project.git(&["clean", "-fdq"]);
        }

        let server = Server::start([say("Done.")]);
        let run = ladder(&project, &server).args(["--session", "job"]).run();
        assert_eq!(reasons(run.assert_success()), ["stop_unmet", "completed"]);
        assert!(!is_cheap(&server.request(0)) && !server.request(0).contains("touch wrong"));
        assert_eq!(shell(&project, "ls"), "right\n");
    }
}

#[test]
fn a_run_that_was_killed_while_taking_back_finishes_that() {
    let (project, server) = (Project::new(), Server::start(models("touch wrong-1 wrong-2")));
    let sessions = project.outside("sessions");
    let run = |server| ladder(&project, server).args(["--session", "job", "--session-dir"]).arg(&sessions).run();
    let file = sessions.join(format!("{}.jsonl", run(&server).assert_success().session_id()));
    let whole = project.read(&file);
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let failed = lines.iter().position(|line| line.contains(r#"{"attempt":{"failed""#)).unwrap();
    let taken_back = lines.iter().position(|line| line.contains("taken_back")).unwrap();
    let started = lines.iter().rposition(|line| line.contains(r#"{"attempt":{"started""#)).unwrap();
    // Each is the last line that the journal got, with the files that may have been left then.
    for (last, left) in [
        (failed, "wrong-1 wrong-2"),
        (taken_back - 1, "wrong-2"),
        (taken_back - 1, ""),
        (taken_back, ""),
        (started, ""),
    ] {
        project.write(&file, lines[..=last].concat());
        shell(&project, &format!("rm -f right; for file in {left}; do touch $file; done"));
        assert_eq!(reasons(run(&server).assert_success()), ["stop_unmet", "completed"]);
        assert_eq!(shell(&project, "ls"), "right\n", "after line {last}");
    }

    project.write(&file, lines[..taken_back].concat());
    shell(&project, "rm right; touch wrong-2; echo edited after the kill > notes");
    let stderr = run(&server).assert_success().stderr.clone();
    let kept = stderr.split_once("is kept in ").unwrap().1.split_once(".\n").unwrap().0;
    assert!(project.read(kept).contains("+edited after the kill"));
}

#[test]
fn attempts_can_be_recorded_and_replayed() {
    let (project, server) = (Project::new(), Server::start(models("touch wrong")));
    ladder(&project, &server).arg("--record").arg(project.outside("run.jsonl")).run().assert_success();
    project.git(&["clean", "-fdq"]);
    let run = ladder(&project, &Server::start([])).arg("--replay").arg(project.outside("run.jsonl")).run();
    assert_eq!(reasons(run.assert_success()), ["stop_unmet", "completed"]);
}

#[test]
fn bad_attempts_are_refused_before_anything_is_spent() {
    let (project, server) = (Project::new(), Server::start([]));
    for value in ["0", "21", "1.5", "haiku,,opus", "2,3", ""] {
        ladder(&project, &server).args(["--attempts", value]).run().assert_code(2).assert_stderr_has("from 1 to 20");
    }
    project.agent(&server).prompt("Go").args(["--attempts", "2"]).run().assert_code(2).assert_stderr_has("--until");
    let unpriced = ["--attempts", "haiku,unknown-model", "--max-budget-usd", "1"];
    ladder(&project, &server).args(unpriced).run().assert_code(2).assert_stderr_has("unknown-model");
    assert_eq!(server.request_count(), 0);
}
