//! Grep and Glob beside ripgrep, on a large tree in the page cache.

use std::{
    fs,
    path::Path,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Instant,
};

use agent_testkit::call;
use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    bills,
    measure::{Job, median_ms},
    program::Program,
    scratch::Scratch,
    table::Findings,
};

const FILES: usize = 60_000;
/// One file in so many holds what is searched for, and has the name that is searched for.
const RARITY: usize = 1_000;
const ROUNDS: usize = 9;

pub(crate) fn beside_ripgrep(agent: &Program, ripgrep: &Path) -> Result<Findings> {
    let (scratch, mut random) = (Scratch::new(&[(".gitignore", "*.log\n/build\n")])?, Rng::with_seed(1));
    for file in 0..FILES {
        let folder = scratch.project.join(format!("src/{}/{}", file / 1_000, file / 20));
        let (suffix, mark) = if file % RARITY == 0 { ("toml", "\nneedle_7\n") } else { ("rs", "\n") };
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{file}.{suffix}")), bills::output(4_000, &mut random) + mark)?;
    }
    let searches = [
        ("Grep", r"needle_\d+", ["--files-with-matches", r"needle_\d+", "."].as_slice()),
        ("Glob", "**/*.toml", &["--files", "--hidden", "--no-ignore", "--glob=**/*.toml", "."]),
    ];
    let mut findings = Vec::new();
    for (tool, pattern, arguments) in searches {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let started = Instant::now();
            let listed = scratch.command(ripgrep).args(arguments).stdin(Stdio::null()).output()?.stdout;
            times.push(started.elapsed());
            ensure!(String::from_utf8(listed)?.lines().count() == FILES / RARITY, "rg missed files");
        }
        let (ours, theirs) = (tool_ms(agent, &scratch, tool, &json!({"pattern": pattern}))?, median_ms(times));
        let result = format!("{ours:.0} ms; `rg` takes {theirs:.0} ms: {:.2} times", ours / theirs);
        findings.push((format!("{tool} on {} files", crate::table::grouped(FILES as u64)), result));
    }
    Ok(findings)
}

/// Each call is a run of its own, since the engine ends a run that repeats itself.
fn tool_ms(agent: &Program, scratch: &Scratch, tool: &str, input: &Value) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let listed = Arc::new(Mutex::new(String::new()));
        let seen = listed.clone();
        let job = Job::watched(vec![call(tool, input.clone())], move |_, request| {
            *seen.lock().expect("no holder panics") = request.result_texts().concat();
        });
        let measured = job.run(&mut agent.command(scratch, &job.server)?)?;
        // From request to request, since a read-only call may start before its reply has ended.
        times.push(measured.requests[1].arrived() - measured.requests[0].arrived());
        let listed = listed.lock().expect("no holder panics");
        ensure!(listed.lines().count() == FILES / RARITY, "{tool} missed files: {listed}");
    }
    Ok(median_ms(times))
}
