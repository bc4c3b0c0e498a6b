use agent_testkit::{error, say};

use super::*;

#[track_caller]
fn report(project: &Project, arguments: &[&str]) -> String {
    let server = Server::start([]);
    let run = project.agent(&server).env_remove("ANTHROPIC_API_KEY").arg("report").args(arguments).run();
    run.assert_success().stdout.clone()
}

/// A run with a retry, a denial, an edit, a new file and a change by the shell.
fn eventful_run(project: &Project, flags: &[&str]) -> Run {
    let file = project.write("a.txt", "hello\n");
    project.commit("Greet");
    let server = Server::start([
        error(529, "Overloaded").header("retry-after", 0),
        call("Read", json!({"file_path": file})).call("Bash", json!({"command": "rm a.txt"})),
        call("Edit", json!({"file_path": file, "old_string": "hello", "new_string": "<b>goodbye</b>"}))
            .call("Write", json!({"file_path": project.path("new.txt"), "content": "fresh\n"})),
        bash("cp new.txt copy.txt"),
        say("Done <script>alert(1)</script>"),
    ]);
    let agent = project.agent(&server).prompt("Say goodbye").json().args(flags);
    let run = agent.args(["--allowedTools", "Edit", "Write", "Bash(cp *)"]).run();
    run.assert_success();
    run
}

#[test]
fn a_report_tells_the_whole_run() {
    let project = Project::new();
    let run = eventful_run(&project, &["--until", "test -f copy.txt"]);
    let cost = format!("**${:.4}**", run.result()["total_cost_usd"].as_f64().unwrap());

    let markdown = report(&project, &[&run.session_id()]);
    assert_has(&markdown, &["## ✅ Succeeded", &cost, "1 retry", "1 denied", "Say goodbye", "| 4 | "]);
    assert_has(&markdown, &["-hello\n+<b>goodbye</b>\n", "`copy.txt` +1 −0", "`Bash rm a.txt` **denied**"]);
    let places =
        ["**Prompt**", "**Retry** after `HTTP 529", "**Turn 1**", "**Turn 4**", "**Check** `test -f copy.txt` passed"]
            .map(|step| markdown.find(step).expect(step));
    assert!(places.is_sorted() && !markdown.contains("pieced together"), "{markdown}");

    let page = report(&project, &[&run.session_id(), "--format", "html"]);
    assert_has(&page, &["<svg", "+&lt;b&gt;goodbye&lt;/b&gt;", "Done &lt;script&gt;"]);
    assert!(!page.contains("<script"));
}

#[test]
fn without_a_stored_diff_the_file_tools_calls_give_one() {
    let project = Project::new();
    let markdown = report(&project, &[&eventful_run(&project, &[]).session_id()]);
    assert_has(
        &markdown,
        &["pieced together", "-hello\n+<b>goodbye</b>\n", "+++ b/new.txt\n@@ -0,0 +1,1 @@\n+fresh\n"],
    );
    assert!(!markdown.contains("b/copy.txt"));
}

#[test]
fn a_session_is_found_by_id_name_or_path_and_damage_is_named() {
    let (project, server) = (Project::new(), Server::start([bash("true")]));
    let flags = ["--session-dir", "kept", "--name", "nightly", "--max-turns", "1"];
    let id = project.agent(&server).prompt("Go").allow_all().json().args(flags).run().assert_code(3).session_id();
    let file = format!("kept/{id}.jsonl");

    let by_path = report(&project, &[&file]);
    assert_has(&by_path, &["Out of turns: `max_turns`", &id]);
    assert_eq!(report(&project, &[&id, "--session-dir", "kept"]), by_path);
    assert_eq!(report(&project, &["nightly", "--session-dir", "kept"]), by_path);

    let whole = project.read(&file);
    project.write(&file, &whole[..whole.find("max_turns").unwrap()]);
    assert_has(&report(&project, &[&file]), &["No outcome on record", "**Warning:**", "`Bash true`"]);

    project.write("notes.txt", "Not a session");
    for missing in ["weekly", "notes.txt"] {
        project.agent(&server).args(["report", missing]).run().assert_code(2).assert_stderr_has(missing);
    }
}
