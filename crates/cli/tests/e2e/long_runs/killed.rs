use std::{cell::Cell, collections::HashSet, fs::OpenOptions, io::Write};

use agent_testkit::{Script, Server, say, think};
use serde_json::json;

use crate::{
    long_runs::job::*,
    support::{Project, Signal},
};

const STEPS: usize = 20;

/// A model that makes a step again until it sees that it finished. Each call logs its step and its request.
fn persistent_model() -> Script {
    let mut step = 0;
    with_summaries(Script::from_fn(move |request| {
        step += usize::from(request.contains(&format!("finished {step}.")));
        if step == STEPS {
            return say("Done.");
        }
        let log = |call| format!("echo {step} {}-{call} >> ran", request.index());
        let last = format!("{}; {}; printf 'finished %s.' {step}", log(2), printing(step, 1_800));
        think("Next.").say("Working.").call("Bash", json!({"command": log(1)})).call("Bash", json!({"command": last}))
    }))
}

#[test]
fn a_job_that_is_killed_again_and_again_finishes_and_no_call_runs_twice() {
    let (project, mut chance) = (Project::without_git(), fastrand::Rng::with_seed(7));
    let server = Server::builder().window(30_000).start(persistent_model());
    let mut kills = 0;
    let last = loop {
        let mut running = agent(&project, &server, TASK).args(["--session=job", "--context-window=30000"]).spawn();
        let lines_left = Cell::new(chance.u32(..14));
        let line = running
            .read_until(|line| line["type"] == "result" || lines_left.replace(lines_left.get().saturating_sub(1)) == 0);
        if line["type"] == "result" {
            break running.wait();
        }
        running.signal(Signal::KILL);
        kills += usize::from(running.wait().code().is_none());
    };

    assert_eq!(last.assert_success().result()["result"], "Done.");
    assert!(kills >= 15, "only {kills} kills");
    assert!(server.requests().iter().any(asks_for_summary), "the job should outgrow its window");
    let log = project.read("ran");
    assert_eq!(log.lines().collect::<HashSet<_>>().len(), log.lines().count(), "a call ran twice:\n{log}");
    assert_eq!(log.lines().map(|line| line.split(' ').next()).collect::<HashSet<_>>().len(), STEPS);
    assert_eq!(sessions(&project).len(), 1);
}

#[test]
fn a_call_that_was_cut_off_has_an_unknown_outcome_and_a_torn_line_is_reported() {
    let project = Project::without_git();
    let batch = bash("echo first")
        .call("Bash", json!({"command": "echo once >> ran; echo $$ > pid; while [ -e pid ]; do sleep 0.1; done"}))
        .call("Bash", json!({"command": "touch never"}));
    let server = Server::start([batch, say("Recovered."), say("Still here.")]);
    let mut running = agent(&project, &server, TASK).spawn();
    let id = running.read_type("system")["session_id"].as_str().unwrap().to_owned();
    project.wait_for_pid("pid");
    running.signal(Signal::KILL);
    std::fs::remove_file(project.path("pid")).unwrap();
    running.wait();
    let mut file = OpenOptions::new().append(true).open(session_file(&project, &id)).unwrap();
    file.write_all(br#"{"type":"user","agentFormat":1,"mess"#).unwrap();

    let resumed = agent(&project, &server, "Go on.").args(["--resume", &id]).run();
    assert!(resumed.assert_success().stdout.contains("is damaged"), "{resumed}");
    let results = server.request(1).result_texts();
    assert!(results[0].contains("first") && results[1..].iter().all(|text| text.contains("outcome is unknown")));
    assert_eq!((results.len(), project.read("ran").as_str(), project.exists("never")), (3, "once\n", false));

    agent(&project, &server, "And now?").arg("--continue").run().assert_success();
    assert!(server.request(2).extends(&server.request(1)) && server.request(2).contains("Recovered."));
}
