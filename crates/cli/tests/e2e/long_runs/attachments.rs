use agent_testkit::{Server, say};

use crate::{long_runs::job::*, support::Project};

#[test]
fn a_file_that_changed_since_it_was_read_is_named_once_after_the_results() {
    let project = Project::new();
    for name in ["edited.txt", "deleted.txt", "touched.txt"] {
        project.write(name, "before\n");
    }
    let changes = bash("echo after >> edited.txt; rm deleted.txt; touch touched.txt");
    let reads = ["edited.txt", "deleted.txt", "touched.txt"].map(read);
    let server = Server::start(reads.into_iter().chain([changes, bash("true"), say("Done.")]));
    agent(&project, &server, TASK).run().assert_success();

    let news = server.request(4).last_user_text();
    assert!(news.contains("edited.txt (modified)") && news.contains("deleted.txt (deleted)"), "{news}");
    assert!(!news.contains("touched.txt") && server.request(5).last_user_text().is_empty());
    assert!(server.request(4).extends(&server.request(3)));
}

#[test]
fn the_rules_of_a_new_folder_come_once_and_outlast_compaction_and_resume() {
    let (project, rule) = (Project::new(), "Tabs only in this folder.");
    project.write("web/CLAUDE.md", rule);
    project.write("web/a.js", "a");
    project.write("web/b.js", "b");
    let script = [read("web/a.js")].into_iter().chain(steps(11, 9)).chain([read("web/b.js"), say("Again.")]);
    let server = Server::start(with_summaries(script));
    for prompt in [TASK, "/compact", "More."] {
        agent(&project, &server, prompt).arg("--session=job").run().assert_success();
    }
    assert!(!server.request(0).contains(rule) && server.request(1).last_user_text().contains(rule));
    assert_eq!(server.last_request().json().to_string().matches(rule).count(), 1);
}
