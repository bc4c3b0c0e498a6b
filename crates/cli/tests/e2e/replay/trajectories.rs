//! `agent report --format atif`. `cargo xtask interop harbor` has Harbor's own validator read it.

use agent_testkit::{Server, call, say, think};
use serde_json::{Value, json};

use crate::support::Project;

fn steps_of<'a>(trajectory: &'a Value, source: &str) -> Vec<&'a Value> {
    trajectory["steps"].as_array().unwrap().iter().filter(|step| step["source"] == source).collect()
}

#[test]
fn a_trajectory_holds_the_calls_the_subagents_and_the_totals() {
    let delegate = |prompt| call("Agent", json!({"description": "Look", "prompt": prompt}));
    let first = think("Hm.").call("Bash", json!({"command": "echo hi"})).call("Read", json!({"file_path": "absent"}));
    let server = Server::start([first, delegate("Outer"), delegate("Inner"), say("In."), say("Out."), say("Done.")]);
    let project = Project::new();
    let result = project.agent(&server).prompt("Go").json().arg("--session=job").run().assert_success().result();
    let report = project.agent(&server).args(["report", "job", "--format=atif"]).run();
    let trajectory: Value = report.assert_success().stdout.parse().unwrap();

    let ids = trajectory["steps"].as_array().unwrap().iter().map(|step| step["step_id"].as_u64().unwrap());
    assert!(ids.eq(1..=trajectory["final_metrics"]["total_steps"].as_u64().unwrap()));
    assert_eq!(steps_of(&trajectory, "user")[0]["message"], "Go");
    let [first, second, last] = steps_of(&trajectory, "agent")[..] else { panic!("{trajectory:#}") };
    let results = &first["observation"]["results"];
    assert!(first["reasoning_content"] == "Hm." && first["tool_calls"][0]["arguments"]["command"] == "echo hi");
    assert_eq!(results[1]["source_call_id"], first["tool_calls"][1]["tool_call_id"]);
    assert!(results[0]["content"].as_str().unwrap().contains("hi") && results[1]["extra"]["is_error"] == true);
    assert_eq!(last["message"], "Done.");

    let outer = &trajectory["subagent_trajectories"][0];
    let reference = &second["observation"]["results"][0]["subagent_trajectory_ref"][0];
    assert!(outer["trajectory_id"].is_string() && reference["trajectory_id"] == outer["trajectory_id"]);
    assert_eq!(steps_of(&outer["subagent_trajectories"][0], "agent")[0]["message"], "In.");
    assert_eq!(trajectory["final_metrics"]["total_cost_usd"], result["total_cost_usd"]);
    assert_eq!(trajectory["final_metrics"]["total_prompt_tokens"], server.usage().prompt());
    assert_eq!(trajectory["extra"]["terminal_reason"], "completed");
}
