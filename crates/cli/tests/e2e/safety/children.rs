//! No child outlives the run, however that ends.

use agent_testkit::{Gate, Server, error, say};
use serde_json::json;

use crate::{
    safety::calls::{bash, reply},
    support::{Project, Signal, is_alive, wait_until_dead},
};

#[derive(Clone, Copy, Debug)]
enum Ending {
    Success,
    ApiError,
    Signalled(Signal),
}

#[test]
fn every_descendant_ends_with_the_run() {
    let signals = [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL].map(Ending::Signalled);
    for ending in [Ending::Success, Ending::ApiError].into_iter().chain(signals) {
        for bounds in ["--dangerously-skip-permissions", "--sandbox=workspace"] {
            let (project, gate) = (Project::new(), Gate::new());
            project.write_script("stay", "trap '' TERM HUP INT; echo $$ > $1; exec sleep 600");
            let calls = [
                bash("./stay in-group &"),
                bash("(env -i setsid ./stay daemon </dev/null >/dev/null 2>&1 &)"),
                ("Bash", json!({"command": "./stay task", "run_in_background": true})),
            ];
            let last = if matches!(ending, Ending::ApiError) { error(400, "No.") } else { say("Done.") };
            let server = Server::start([reply(calls), last.hold(&gate), say("Done.")]);
            let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "setsid ./stay of-hook &"}]}]}});
            let mut running = project
                .agent_hearing_hangups(&server)
                .prompt("Go.")
                .args([bounds, "--settings", &hooks.to_string()])
                .spawn();

            let children = ["in-group", "daemon", "task", "of-hook"].map(|name| project.wait_for_pid(name));
            gate.wait_until_reached();
            assert!(children.into_iter().all(is_alive), "{ending:?} {bounds}");
            match ending {
                Ending::Signalled(signal) => running.signal(signal),
                _ => gate.open(),
            }
            running.wait();
            children.into_iter().for_each(wait_until_dead);
        }
    }
}
