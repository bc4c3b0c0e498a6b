//! Seeded conversations through the real loop, compaction, retry, fallback and budget, on a simulated clock.
//!
//! The API, the tools, the disk and the user are simulated, and fail at random. An invariant is an assertion.

#![allow(clippy::print_stdout)]

mod api;
mod attempts;
mod components;
mod conversation;
mod disk;
mod requests;
mod setup;
mod world;

use std::{
    env, iter,
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Instant,
};

use crate::world::Counters;

const SHORT_RUN: u64 = 200;

/// A run in which one of these never happened has not tested what it claims to.
const MUST_HAPPEN: [&str; 17] = [
    "attempts: taken back",
    "compaction: Economy",
    "compaction: Manual",
    "compaction: Pressure",
    "compaction: TooLong",
    "end: budget_exhausted",
    "end: completed",
    "end: journal_failed",
    "end: timeout",
    "fallbacks",
    "last call: No turn",
    "last call: budget is almost",
    "last call: time is almost",
    "last call: was stopped",
    "user: Drop",
    "user: Interrupt",
    "user: Kill",
];

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().expect("a number"))
}

#[test]
fn no_conversation_breaks_an_invariant() {
    let (first, runs) = (setting("SIMULATE_SEED").unwrap_or(0), setting("SIMULATE_RUNS").unwrap_or(SHORT_RUN));
    let (next, end, started) = (AtomicU64::new(first), first + runs, Instant::now());
    let work = || {
        let mut counters = Counters::default();
        for seed in iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end) {
            let Ok(played) = catch_unwind(|| conversation::play(seed, runs == 1)) else {
                next.store(end, Ordering::Relaxed);
                panic!("seed {seed} failed; `cargo xtask simulate --seed {seed}` replays it with a trace");
            };
            counters.merge(played);
        }
        counters
    };
    let mut counters = Counters::default();
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().for_each(|worker| counters.merge(worker.join().expect("every seed passes")));
    });
    println!("{counters}{runs} conversations broke no invariant, in {:.1?}.", started.elapsed());
    for name in MUST_HAPPEN.into_iter().filter(|_| runs >= SHORT_RUN) {
        assert!(counters.has(name), "no conversation had `{name}`");
    }
}

#[test]
fn attachments_that_follow_a_compaction_do_not_overflow_the_window() {
    conversation::play(82_220, false);
}
