use std::fs;

use agent_core::Tokens;
use agent_testkit::{Gate, Received, computed, say};

use super::*;

fn two_subagents() -> Script {
    let delegate = |prompt| json!({"description": "Help", "prompt": prompt});
    let is = |prompt: &'static str| move |request: &Received| request.first_user_text().contains(prompt);
    // The second finishes before the first has had a reply.
    let gate = Gate::new();
    let first = [bash("cat left && touch left-done").hold(&gate), say("Left is done.")];
    let finish = computed(move |_| {
        gate.open();
        say("Right is done.")
    });
    Script::new([call("Agent", delegate("See to the left")).call("Agent", delegate("See to the right")), say("Both.")])
        .when(is("See to the left"), first)
        .when(is("See to the right"), [bash("cat right && touch right-done"), finish])
}

fn with_files(names: &[&str]) -> Project {
    let project = Project::new();
    names.iter().for_each(|name| drop(project.write(name, "text")));
    project
}

#[test]
fn subagents_that_ran_side_by_side_get_their_own_replies() {
    let (first, second) = (with_files(&["left", "right"]), with_files(&["left", "right"]));
    let file = record(&first, two_subagents(), &[]);
    // The exact comparison shows that each report reached the right call.
    assert_eq!(replay(&second, &file, &["--replay-exact"]).assert_success().result()["result"], "Both.");
    assert!(second.exists("left-done") && second.exists("right-done"));

    let run = replay(&with_files(&["right"]), &file, &[]);
    assert_diverged(&run, "after reply 1 of the general-purpose subagent of call");
    run.assert_stderr_has("cat left");
}

#[test]
fn a_summary_is_replayed_where_the_window_fills() {
    let full = Tokens::new(70_000, 10);
    let mut answers: Vec<_> = (0..14).map(|round| bash(&format!("seq {round} 3000"))).collect();
    answers.extend([bash("true").usage(full), say("Done.")]);
    let asks_summary = |request: &Received| request.last_user_text().contains("Write a summary");
    let script = Script::new(answers).when(asks_summary, Script::always(say("The marker is plum.")));
    let (first, second, window) = (Project::new(), Project::new(), ["--context-window", "100000"]);
    let file = record(&first, script, &window);
    assert_has(&fs::read_to_string(&file).unwrap(), &["\"kind\":\"summary\""]);

    let run = replay(&second, &file, &[window[0], window[1], "--session-dir", "sessions"]);
    assert!(!run.assert_success().system("compact_boundary").is_empty());
    assert_has(&second.read(format!("sessions/{}.jsonl", run.session_id())), &["The marker is plum."]);
}

#[test]
fn a_small_models_labels_do_not_take_the_conversations_replies() {
    let (project, gate) = (Project::new(), Gate::new());
    let settings = ["--settings", r#"{"toolUseSummaries": true}"#];
    let script = Script::new([bash("true"), say("Done.").hold(&gate)])
        .when(|request| request.model().contains("haiku"), [say("Ran a command")]);
    let (server, file) = (Server::start(script), project.outside("run.jsonl"));
    let running = project.agent(&server).prompt("Go").allow_all().args(settings).arg("--record").arg(&file).spawn();
    crate::support::wait_until("the label", || {
        fs::read_to_string(&file).is_ok_and(|text| text.contains("Ran a command"))
    });
    gate.open();
    running.wait().assert_success();

    assert_eq!(replay(&project, &file, &settings).assert_success().result()["result"], "Done.");
    assert_eq!(replay(&project, &file, &[]).assert_success().result()["result"], "Done.");
}
