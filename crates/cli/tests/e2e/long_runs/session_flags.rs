use std::{fs, os::unix::fs::PermissionsExt};

use agent_testkit::{Script, Server, call, say, think};
use serde_json::json;

use crate::{long_runs::job::*, support::Project};

const ID: &str = "3f2b8c1e-5a4d-4e6f-8a9b-0c1d2e3f4a5b";

fn agreeable() -> Server {
    Server::start(Script::always(think("Hm.").say("Noted.")))
}

#[test]
fn every_way_to_resume_sends_the_same_prefix_and_hits_the_cache() {
    let (project, server) = (Project::new(), agreeable());
    agent(&project, &server, TASK).args(["--session-id", ID, "--name", "port"]).run().assert_success();
    let file = session_file(&project, ID);
    let ways =
        [["--continue"].as_slice(), &["-r", ID], &["-r", "port"], &["-r", file.to_str().unwrap()], &["--session=port"]];
    for (number, flags) in ways.into_iter().enumerate() {
        // A new snapshot or new rules would differ.
        project.write("CLAUDE.md", format!("Rule {number}"));
        let run = agent(&project, &server, "More.").args(flags).run();
        let (before, now) = (server.request(number), server.request(number + 1));
        assert_eq!(run.assert_success().session_id(), ID, "{flags:?}");
        assert!(now.extends(&before) && now.contains("Hm."), "{flags:?}");
        assert_eq!(now.usage().cache_read, before.usage().prompt(), "{flags:?}");
        assert_eq!(cost(&run), server.bill().dollars());
    }
}

#[test]
fn a_fork_has_the_history_and_leaves_the_original_as_it_is() {
    let (project, server) = (Project::new(), agreeable());
    let first = agent(&project, &server, TASK).run();
    agent(&project, &server, "Second.").arg("--continue").run().assert_success();
    let (id, reply) = (first.session_id(), first.of_type("assistant").pop().unwrap());
    let original = fs::read(session_file(&project, &id)).unwrap();

    let fork = agent(&project, &server, "Fork.").args(["-r", &id, "--fork-session", "--session-id", ID]).run();
    assert!(fork.assert_success().session_id() == ID && server.last_request().extends(&server.request(1)));
    let earlier = ["-r", &id, "--resume-session-at", reply["uuid"].as_str().unwrap()];
    assert_ne!(agent(&project, &server, "Rewind.").args(earlier).run().assert_success().session_id(), id);
    assert!(server.last_request().contains("Noted.") && !server.last_request().contains("Second."));
    assert_eq!(fs::read(session_file(&project, &id)).unwrap(), original);
}

#[test]
fn a_session_that_cannot_be_had_is_an_error_before_anything_is_sent() {
    let (project, server) = (Project::new(), agreeable());
    let refused = |flags: &[&str], cause: &str| {
        agent(&project, &server, TASK).args(flags).run().assert_code(2).assert_stderr_has(cause);
    };
    refused(&["--continue"], "no session yet");
    refused(&["--resume", ID], "no session `");
    refused(&["--resume", project.write("notes.jsonl", "Dear diary\n").to_str().unwrap()], "not a session");
    refused(&["--session-dir", "notes.jsonl/below"], "cannot be saved");
    assert_eq!(server.request_count(), 0);
    agent(&project, &server, TASK).args(["--session-id", ID]).run().assert_success();
    refused(&["--session-id", ID], "already in use");
    refused(&["--continue", "--session-id", ID], "--fork-session");
}

#[test]
fn without_persistence_nothing_is_written_even_on_resume() {
    let (project, server) = (Project::new(), agreeable());
    agent(&project, &server, TASK).arg("--no-session-persistence").run().assert_success();
    assert_eq!(fs::read_dir(project.home()).unwrap().count(), 0);

    let file = session_file(&project, &agent(&project, &server, TASK).run().session_id());
    let before = fs::read(&file).unwrap();
    agent(&project, &server, "More.").args(["--continue", "--no-session-persistence"]).run().assert_success();
    assert!(server.request(2).extends(&server.request(1)) && fs::read(&file).unwrap() == before);
}

#[test]
fn a_named_folder_holds_the_sessions_for_their_owner_alone() {
    let (project, server) = (Project::new(), agreeable());
    let run = || agent(&project, &server, TASK).args(["--session=job", "--session-dir=kept"]).run().session_id();
    let id = run();
    assert_eq!(run(), id);
    let mode = |path: &str| fs::metadata(project.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("kept"), mode(&format!("kept/{id}.jsonl"))), (0o700, 0o600));
    assert!(sessions(&project).is_empty());
    assert!(project.agent(&server).args(["sessions", "--session-dir=kept"]).run().stdout.contains(&id));
}

#[test]
fn sessions_are_listed_with_date_cost_and_first_prompt() {
    let (project, server) = (Project::new(), agreeable());
    let id = agent(&project, &server, TASK).args(["--name", "port"]).run().session_id();
    agent(&project, &server, "More.").arg("--continue").run().assert_success();
    let listing = project.agent(&server).arg("sessions").run();
    for part in [&id, " UTC", &server.bill().to_string(), "[port]", TASK] {
        assert!(listing.assert_success().stdout.contains(part), "{part} is missing\n{listing}");
    }
}

#[test]
fn the_file_alone_resumes_elsewhere_with_its_cost_and_its_files_read() {
    let (here, there) = (Project::new(), Project::new());
    for project in [&here, &there] {
        project.write("same.txt", "old");
        project.write("other.txt", format!("old in {}", project.root().display()));
    }
    // Write replaces only a file that is as the model last read it.
    let edit = |file| call("Write", json!({"file_path": file, "content": "new"}));
    let script = [read("same.txt"), read("other.txt"), say("Read."), edit("same.txt"), edit("other.txt"), say("Done.")];
    let server = Server::start(script);
    let id = agent(&here, &server, TASK).run().session_id();
    there.write("artifact.jsonl", fs::read(session_file(&here, &id)).unwrap());
    drop(here);

    let run = agent(&there, &server, "Edit them.").args(["--resume", "artifact.jsonl"]).run();
    assert_eq!(cost(run.assert_success()), server.bill().dollars());
    let resumed = server.request(3);
    assert!(resumed.extends(&server.request(2)));
    assert!(resumed.last_user_text().contains(&format!("now runs in {}", there.root().display())));
    assert!(there.read("same.txt") == "new" && there.read("other.txt").starts_with("old"));
}

#[test]
fn lines_name_the_branch() {
    let project = Project::new();
    project.git(&["switch", "--quiet", "--create", "fix/parser"]);
    let id = agent(&project, &agreeable(), TASK).run().session_id();
    assert!(project.read(session_file(&project, &id)).contains(r#""gitBranch":"fix/parser""#));
}
