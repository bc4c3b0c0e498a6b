//! `agent batch merge`.

use std::fs;

use agent_testkit::Server;
use serde_json::json;

use crate::batch::job::*;

const IDS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn ids_in(job: &Job, folder: &str) -> Vec<String> {
    job.results_in(folder).iter().map(|result| text(&result["id"])).collect()
}

#[test]
fn a_merge_names_what_is_missing_until_every_shard_has_run() {
    let (job, server) = (Job::of(IDS), Server::start(worker()));
    job.batch(&server).args(["--shard", "1/2"]).run().assert_success();
    let first = ids_in(&job, "shard-1-of-2");
    let second: Vec<_> = IDS.into_iter().filter(|id| !first.iter().any(|other| other == id)).collect();
    let named = format!("missing (Shard 2/2 has no result for it): {}\n", second.join(" "));
    job.merge(&server).run().assert_code(75).assert_stderr_has(&named);
    assert_eq!(job.read(job.out("junit.xml")).matches("<error type=\"missing\"").count(), second.len());

    job.batch(&server).args(["--shard", "2/2"]).run().assert_success();
    job.merge(&server).run().assert_success().assert_stderr_has("6 of 6 succeeded");
    assert_eq!(ids_in(&job, ""), IDS);
    assert_eq!(IDS.map(|id| job.added_by(id).join("")), IDS);
    assert_eq!(server.request_count(), 12);
}

#[test]
fn shards_are_found_among_artifacts_and_the_best_result_counts() {
    let (job, server) = (Job::of(["a"]), Server::start(worker()));
    for (artifact, turns, code) in [("1", "1", 1), ("2", "5", 0), ("3", "1", 1)] {
        let out = job.outside("artifacts").join(artifact);
        job.batch(&server).args(["--shard", "1/1", "--max-turns", turns, "--out"]).arg(out).run().assert_code(code);
    }
    job.merge(&server).arg(job.outside("artifacts")).run().assert_success();
    assert_eq!(job.outcomes(), ["a succeeded completed"]);
    job.merge(&server).arg(job.outside("artifacts/1")).run().assert_code(1);
    job.merge(&server).arg(job.outside("nowhere")).run().assert_code(2).assert_stderr_has("nowhere");
}

#[test]
fn a_result_of_a_changed_task_or_without_its_patch_is_missing() {
    let (job, server) = (Job::of(["a", "b"]), Server::start(worker()));
    job.batch(&server).args(["--shard", "1/1"]).run().assert_success();
    job.merge(&server).run().assert_success();
    job.set_tasks([task("a", json!({"until": "true"})), task("b", json!({}))]);
    fs::remove_file(job.out("shard-1-of-1/patches/b.patch")).unwrap();

    let run = job.merge(&server).run();
    run.assert_code(75)
        .assert_stderr_has("changed since its result): a")
        .assert_stderr_has("not beside its result): b");
    assert_eq!(fs::read_dir(job.out("patches")).unwrap().count(), 0);
}

#[test]
fn a_merge_does_not_overwrite_a_runs_own_results() {
    let (job, server) = (Job::of(["a"]), Server::start(worker()));
    job.batch(&server).run().assert_success();
    job.merge(&server).run().assert_code(2).assert_stderr_has("name another --out");
    assert_eq!(job.added_by("a"), ["a"]);
}
