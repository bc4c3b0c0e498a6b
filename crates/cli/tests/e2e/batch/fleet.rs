//! 200 tasks over 4 processes, under a rate limit and a budget, with one process killed.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use agent_batch::Shard;
use agent_testkit::{Gate, Script, Server, error};

use crate::{
    batch::job::*,
    support::{Running, Signal, wait_until},
};

const SHARDS: [u32; 4] = [1, 2, 3, 4];
const DOOMED: u32 = 2;
const FINISHED_BEFORE_THE_KILL: usize = 15;
/// As many as run at a time.
const IN_FLIGHT_AT_THE_KILL: usize = 4;

fn holds(shard: u32, id: &str) -> bool {
    Shard::new(shard, 4).unwrap().holds(id)
}

/// Limits every fifth request, and charges about $0.11 a task. The doomed shard's later replies stall near their end.
fn api(stall: Gate, last_replies: Arc<AtomicUsize>) -> Script {
    let mut limited = HashMap::<String, u32>::new();
    Script::from_fn(move |request| {
        let (id, is_fifth) = (id_of(request), request.index() % 5 == 0);
        let times = limited.entry(id.clone()).or_default();
        if is_fifth && *times < 5 {
            *times += 1;
            return error(429, "Slow down").header("retry-after-ms", 20);
        }
        let answer = work(request).output_tokens(2_500);
        let is_last_of_doomed = holds(DOOMED, &id) && has_worked(request);
        let stalls = is_last_of_doomed && last_replies.fetch_add(1, SeqCst) >= FINISHED_BEFORE_THE_KILL;
        if stalls { answer.wait(&stall) } else { answer }
    })
}

fn start<'a>(job: &Job, server: &'a Server, shard: u32, dollars: &str) -> Running<'a> {
    let flags = ["--shard", &format!("{shard}/4"), "--max-budget-usd", dollars, "--tools", "Bash"];
    job.batch(server).args(flags).env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "3000").spawn()
}

fn bill_of(server: &Server, shard: u32) -> f64 {
    let own = server.requests().into_iter().filter(|request| holds(shard, &id_of(request)));
    own.map(|request| request.bill().dollars()).sum()
}

fn result_ids(job: &Job, folder: &str) -> Vec<String> {
    job.results_in(folder).iter().map(|result| text(&result["id"])).collect()
}

#[test]
fn every_task_has_exactly_one_result_and_the_budget_holds() {
    let ids: Vec<_> = (0..200).map(|number| format!("task-{number:03}")).collect();
    let (stall, last_replies) = (Gate::new(), Arc::new(AtomicUsize::new(0)));
    let (job, server) = (Job::of(&ids), Server::start(api(stall.clone(), last_replies.clone())));

    // $12 pays for about half of the tasks, so every shard runs into its $3, the doomed one after its restart.
    let mut shards = Vec::from(SHARDS.map(|shard| start(&job, &server, shard, "12")));
    wait_until("stalled replies", || last_replies.load(SeqCst) == FINISHED_BEFORE_THE_KILL + IN_FLIGHT_AT_THE_KILL);
    let mut doomed = shards.remove(DOOMED as usize - 1);
    doomed.signal(Signal::KILL);
    assert_eq!(doomed.wait().code(), None);
    let finished = result_ids(&job, "shard-2-of-4");
    assert_eq!(finished.len(), FINISHED_BEFORE_THE_KILL);
    let requests_before = server.request_count();
    stall.open();
    shards.push(start(&job, &server, DOOMED, "12"));
    shards.into_iter().for_each(|shard| _ = shard.wait().assert_code(3));

    let bills = SHARDS.map(|shard| bill_of(&server, shard));
    assert!(bills.iter().all(|bill| (2.7..=3.0).contains(bill)), "{bills:?}");
    job.merge(&server).run().assert_code(3);
    assert_eq!(result_ids(&job, ""), ids);

    SHARDS.map(|shard| start(&job, &server, shard, "32")).into_iter().for_each(|it| _ = it.wait().assert_success());
    job.merge(&server).run().assert_success().assert_stderr_has("200 of 200 succeeded");
    assert_eq!(result_ids(&job, ""), ids);
    let mut stored: Vec<_> = SHARDS.iter().flat_map(|shard| result_ids(&job, &format!("shard-{shard}-of-4"))).collect();
    stored.sort();
    assert_eq!(stored, ids);
    for id in &ids {
        assert_eq!(job.added_by(id), std::slice::from_ref(id), "its work was not done exactly once");
    }
    let requests = server.requests();
    assert!(requests[requests_before..].iter().all(|request| !finished.contains(&id_of(request))));
    assert!(requests.iter().filter(|request| request.bill().picos() == 0).count() >= 80, "too few were limited");
    assert!(SHARDS.iter().all(|shard| bill_of(&server, *shard) <= 8.0));
}
