use agent_testkit::{Server, call, say};
use serde_json::{Value, json};

use crate::{
    main_job::bash,
    support::{Project, wait_until_dead},
};

/// What the model is told of one command.
fn result_of(project: &Project, input: Value) -> String {
    let server = Server::start([call("Bash", input), say("Done")]);
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    server.request(1).result_texts().remove(0)
}

#[test]
fn a_child_that_holds_the_pipe_delays_nothing_and_does_not_outlive_the_run() {
    for start in ["sleep 600", "setsid sleep 600", "(trap '' TERM; exec sleep 600)"] {
        let project = Project::new();
        let result = result_of(&project, json!({"command": format!("{start} & echo $! > pid; echo ok")}));
        assert!(result.starts_with("ok"), "{result}");
        wait_until_dead(project.wait_for_pid("pid"));
    }
}

#[test]
fn a_timeout_ends_the_call_with_the_output_so_far() {
    let result = result_of(&Project::new(), json!({"command": "echo begun; sleep 600", "timeout": 3000}));
    assert!(result.contains("begun") && result.to_lowercase().contains("time"), "{result}");
}

#[test]
fn any_output_makes_a_valid_request() {
    let project = Project::new();
    assert_eq!(result_of(&project, json!({"command": r"printf 'a\377b\342\202'"})).trim(), "a\u{fffd}b\u{fffd}");
    for silent in ["true", r"printf ' \n'", "false"] {
        assert_ne!(result_of(&project, json!({"command": silent})).trim(), "");
    }
}

#[test]
fn a_flood_is_cut_to_its_head_and_tail() {
    let result = result_of(&Project::new(), json!({"command": "echo HEAD; seq -f '%g €€€' 500000; echo TAIL"}));
    assert!(result.contains("HEAD") && result.contains("TAIL") && result.chars().count() < 31_000, "{}", result.len());
    assert!(!result.contains('\u{fffd}'));
}

#[test]
fn the_working_folder_lasts_from_call_to_call() {
    let project = Project::new();
    let server = Server::start([bash("mkdir sub && cd sub"), bash("touch here"), say("Done")]);
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    assert!(project.exists("sub/here"));
}
