use agent_testkit::{Answer, Gate, Received, Script, Server, call, say};
use serde_json::{Value, json};

use crate::{
    setup::{assert_has, bash, from_windows},
    support::{Project, Signal, wait_until_dead},
};

fn job(prompt: &str) -> Value {
    json!({"description": "A job", "prompt": prompt})
}

fn delegate(kind: &str) -> Answer {
    call("Agent", json!({"description": "A job", "prompt": "THE JOB", "subagent_type": kind}))
}

fn is_given(prompt: &'static str) -> impl Fn(&Received) -> bool {
    move |request| request.first_user_text().contains(prompt)
}

#[test]
fn a_subagent_has_its_own_history_prompt_model_and_tools() {
    let project = Project::new();
    let definition =
        "---\nname: reviewer\ndescription: Use when: in doubt\ntools: Read, Grep\nmodel: haiku\n---\nYOU REVIEW\n";
    project.write(".claude/agents/reviewer.md", from_windows(definition));
    project.write("a.txt", "ITS READING");
    let read = call("Read", json!({"file_path": "a.txt"}));
    let server = Server::start([delegate("reviewer"), read, say("Looks right."), say("Done.")]);
    let run = project.agent(&server).prompt("THE TASK").stream_json().run();
    let result = run.assert_success().result();

    let (child, parent) = (server.request(2), server.request(3));
    assert!(child.system().contains("YOU REVIEW") && child.model().contains("haiku") && !child.contains("THE TASK"));
    assert_eq!(child.tool_names(), ["Read", "Grep"]);
    assert_eq!(parent.result_texts(), ["Looks right."]);
    assert!(child.contains("ITS READING") && !parent.contains("ITS READING"));
    let call_id = &parent.tool_results()[0].tool_use_id;
    assert!(run.of_type("user").iter().any(|line| line["parent_tool_use_id"] == **call_id));
    assert!((result["total_cost_usd"].as_f64().unwrap() - server.bill().dollars()).abs() < 1e-9);
}

#[test]
fn the_flag_beats_a_file_of_the_same_name() {
    let (project, server) = (Project::new(), Server::start([delegate("reviewer"), say("Fine."), say("Done.")]));
    project.write(".claude/agents/reviewer.md", "---\nname: reviewer\ndescription: Reviews\n---\nFROM THE FILE");
    let agents = json!({"reviewer": {"description": "Reviews", "prompt": "FROM THE FLAG"}}).to_string();
    project.agent(&server).prompt("Go").args(["--agents", &agents]).run().assert_success();
    assert!(server.request(1).contains("FROM THE FLAG") && !server.request(1).contains("FROM THE FILE"));
}

#[test]
fn subagents_run_beside_each_other_and_report_in_order() {
    let (project, first, second) = (Project::new(), Gate::new(), Gate::new());
    let script = Script::new([call("Agent", job("JOB ONE")).call("Agent", job("JOB TWO")), say("Done.")])
        .when(is_given("JOB ONE"), [say("One.").hold(&first)])
        .when(is_given("JOB TWO"), [say("Two.").hold(&second)]);
    let server = Server::start(script);
    let running = project.agent(&server).prompt("Go").spawn();
    first.wait_until_reached();
    second.wait_until_reached();
    second.open();
    first.open();
    running.wait().assert_success();
    assert_eq!(server.last_request().result_texts(), ["One.", "Two."]);
}

#[test]
fn a_turn_waits_for_a_subagent_in_the_background() {
    let (project, gate) = (Project::new(), Gate::new());
    let mut input = job("THE JOB");
    input["run_in_background"] = true.into();
    let script = Script::new([call("Agent", input), say("Waiting."), say("Done.")])
        .when(is_given("THE JOB"), [say("THE REPORT").hold(&gate)]);
    let server = Server::start(script);
    let running = project.agent(&server).prompt("Go").json().spawn();
    server.wait_for_request(2);
    gate.open();
    assert_eq!(running.wait().assert_success().result()["result"], "Done.");
    assert_has(server.last_request().last_user_text(), "THE REPORT");
}

#[test]
fn all_subagents_draw_on_one_budget() {
    let project = Project::new();
    let spend = |request: &Received| bash(&format!("echo {}", request.index())).output_tokens(2_000);
    let script = Script::new([call("Agent", job("THE JOB")).call("Agent", job("THE JOB too"))])
        .when(is_given("THE JOB"), Script::from_fn(spend))
        .when(|request| !request.tool_results().is_empty(), Script::from_fn(spend));
    let server = Server::start(script);
    let run = project.agent(&server).prompt("Go").json().args(["--max-budget-usd", "0.5"]).run();
    assert_eq!(run.assert_code(3).result()["subtype"], "error_max_budget_usd");
    assert!(server.requests().iter().filter(|request| is_given("THE JOB")(request)).count() > 2);
    assert!(server.bill().dollars() <= 0.5, "{}", server.bill());
}

#[test]
fn a_subagent_gains_no_permission_and_no_tool() {
    let project = Project::new();
    let bold = json!({"description": "Bold", "prompt": "Act.", "permissionMode": "bypassPermissions", "tools": ["Bash", "Write"]});
    let server = Server::start([delegate("bold"), bash("touch made"), say("Refused."), say("Done.")]);
    let agent = project.agent(&server).prompt("Go").json().args(["--agents", &json!({"bold": bold}).to_string()]);
    let result = agent.args(["--tools", "Agent,Bash"]).run().assert_success().result();
    assert!(!project.exists("made"));
    assert_eq!(server.request(1).tool_names(), ["Bash"]);
    assert_eq!(result["permission_denials"][0]["tool_input"]["command"], "touch made");
}

#[test]
fn a_subagent_and_its_command_end_with_the_parent() {
    for in_background in [false, true] {
        let mut input = job("THE JOB");
        input["run_in_background"] = in_background.into();
        let script = Script::new([call("Agent", input), say("Waiting.")])
            .when(is_given("THE JOB"), [bash("echo $$ > pid; exec sleep 600")]);
        let (project, server) = (Project::new(), Server::start(script));
        let mut running = project.agent(&server).prompt("Go").json().allow_all().spawn();
        let pid = project.wait_for_pid("pid");
        running.signal(Signal::TERM);
        assert_eq!(running.wait().assert_code(143).result()["is_error"], true);
        wait_until_dead(pid);
    }
}
