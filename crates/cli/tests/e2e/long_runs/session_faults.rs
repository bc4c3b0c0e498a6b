use std::path::PathBuf;

use agent_testkit::{Gate, Server, say};

use crate::{long_runs::job::*, support::Project};

/// A session of three steps, and its text.
fn finished(project: &Project) -> (PathBuf, String) {
    let id = agent(project, &Server::start(steps(3, 9)), TASK).run().assert_success().session_id();
    let file = session_file(project, &id);
    (file.clone(), project.read(file))
}

#[test]
fn a_damaged_line_is_reported_and_costs_only_its_record() {
    let project = Project::new();
    let (file, text) = finished(&project);
    let damaged = text.lines().position(|line| line.contains("step 001 line 00001")).unwrap();
    let lines = text.lines().enumerate().map(|(at, line)| if at == damaged { "\0\0\0" } else { line });
    project.write(file, lines.collect::<Vec<_>>().join("\n"));

    let server = Server::start([say("Done."), say("Done.")]);
    let run = agent(&project, &server, "More.").arg("--continue").run();
    assert!(run.assert_code(0).stdout.contains(&format!("skipped line {}", damaged + 1)), "{run}");
    let kept = [0, 1, 2].map(|step| server.last_request().contains(&format!("step 00{step} line 00001")));
    assert_eq!(kept, [true, false, true]);
}

#[test]
fn a_file_that_an_editor_has_saved_resumes_the_same() {
    let project = Project::new();
    let (_, text) = finished(&project);
    let server = Server::start([say("Done."), say("Done.")]);
    for variant in [text.clone(), format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n\r\n"))] {
        // Each run would be told of another scratch folder.
        let agent = agent(&project, &server, "More.").arg("--no-system-context");
        let run = agent.arg("-r").arg(project.write("copy.jsonl", variant)).run();
        assert!(run.assert_success().system("notice").is_empty(), "{run}");
    }
    assert_eq!(server.request(0).json()["messages"], server.request(1).json()["messages"]);
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_untouched() {
    let (project, server) = (Project::new(), Server::start([]));
    let (file, text) = finished(&project);
    let newer = text.replace(r#""agentFormat":1"#, r#""agentFormat":2"#);
    project.write(&file, &newer);
    for flags in [["--continue"].as_slice(), &["--continue", "--fork-session"]] {
        agent(&project, &server, "More.").args(flags).run().assert_code(2).assert_stderr_has("format version 2");
    }
    assert_eq!(project.read(file), newer);
}

#[test]
fn a_second_writer_is_refused_and_may_fork() {
    let (project, gate) = (Project::new(), Gate::new());
    let server = Server::start([say("First.").hold(&gate), say("Forked.")]);
    let first = agent(&project, &server, TASK).arg("--session=job").spawn();
    gate.wait_until_reached();
    for flag in ["--session=job", "--continue"] {
        agent(&project, &server, "Me too.").arg(flag).run().assert_code(2).assert_stderr_has("in use by another run");
    }
    agent(&project, &server, "Me too.").args(["--continue", "--fork-session"]).run().assert_success();
    gate.open();
    first.wait().assert_success();
}

#[test]
fn the_stored_session_of_format_1_resumes() {
    let (project, server) = (Project::new(), Server::start(say("Done.")));
    let file = project.write("old.jsonl", include_str!("../../../../session/tests/fixtures/format-1.jsonl"));
    let run = agent(&project, &server, "More.").arg("--resume").arg(file).run();
    assert!(run.assert_success().system("notice").is_empty() && cost(&run) > 0.5, "{run}");
    assert!(server.request(0).messages().len() > 1, "{:?}", server.request(0));
}

#[test]
fn a_failed_set_up_leaves_no_fork_and_spares_the_old_recording() {
    const FORK: &str = "00000000-0000-4000-8000-000000000001";
    let (project, server) = (Project::new(), Server::start([say("One."), say("Two.")]));
    project.agent(&server).prompt("First").args(["--record", "tape"]).run().assert_success();
    let recorded = project.read("tape");
    let fork = || {
        project.agent(&server).prompt("Second").args(["-c", "--fork-session", "--session-id", FORK, "--record", "tape"])
    };
    fork().env("BASH_MAX_OUTPUT_LENGTH", "much").run().assert_code(2).assert_stderr_has("BASH_MAX_OUTPUT_LENGTH");
    assert_eq!(project.read("tape"), recorded);
    fork().run().assert_success();
}
