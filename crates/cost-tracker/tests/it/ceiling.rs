use std::time::Duration;

use agent_core::*;
use agent_cost_tracker::{Budget, Ledger};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::server::*;

#[tokio::test(start_paused = true)]
async fn the_reply_is_lowered_to_fit_and_then_nothing_is_sent() {
    let (server, budget) = (Server::new(Ending::Whole, 25_000), Budget::new(usd(0.10)));
    let model = server.metered(&Ledger::default()).budget(budget.clone());
    assert!(model.call(request(1_000, 500), &Unobserved).await.unwrap().limited_by_budget);
    let error = model.call(request(5_000, 500), &Unobserved).await.unwrap_err();
    assert_eq!(error.kind, ModelErrorKind::BudgetExhausted);
    // 2,000 prompt tokens at $5.50 a million leave $0.089, which buys this many at $22.
    assert_eq!(*server.asked.lock().unwrap(), [4_045]);
    assert_eq!(budget.spent(), *server.billed.lock().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_what_others_hold_and_is_not_cut_for_it() {
    let server = Server::new(Ending::Whole, 100);
    let model = server.metered(&Ledger::default()).budget(Budget::new(usd(1.0)));
    let began = tokio::time::Instant::now();
    let (a, b) = tokio::join!(model.call(request(100, 0), &Unobserved), model.call(request(100, 0), &Unobserved));
    assert!(!a.unwrap().limited_by_budget && !b.unwrap().limited_by_budget);
    assert_eq!(began.elapsed(), Duration::from_secs(2));
}

#[tokio::test(start_paused = true)]
async fn earlier_spending_counts_in_the_totals_but_not_against_the_budget() {
    let (server, ledger) = (Server::new(Ending::Whole, 30_000), Ledger::default());
    server.metered(&ledger).call(request(100, 0), &Unobserved).await.unwrap();
    let resumed = Ledger::default();
    resumed.restore(&ledger.report());
    server.metered(&resumed).budget(Budget::new(usd(0.1))).call(request(100, 0), &Unobserved).await.unwrap();
    assert_eq!(resumed.report().total(), Some(*server.billed.lock().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_dearer_tier_is_reserved_once_it_has_been_seen() {
    let server = Server { hour_cache: true, ..Server::new(Ending::Whole, 1) };
    let model = server.metered(&Ledger::default()).budget(Budget::new(usd(0.7)));
    model.call(request(100, 0), &Unobserved).await.unwrap();
    let error = model.call(request(100_000, 0), &Unobserved).await.unwrap_err();
    assert_eq!(error.kind, ModelErrorKind::BudgetExhausted);
}

#[tokio::test(start_paused = true)]
async fn an_exact_count_admits_a_prompt_that_the_estimate_would_refuse_unless_it_is_too_low_to_be_true() {
    for (count, is_sent) in [(Some(25_000), true), (None, false), (Some(9_000), false)] {
        let (server, budget) = (Server { count, ..Server::new(Ending::Whole, 99_000) }, Budget::new(usd(0.25)));
        let outcome =
            server.metered(&Ledger::default()).budget(budget.clone()).call(request(0, 25_000), &Unobserved).await;
        // $0.25, less 256 tokens at $22 a million, buys this many at $5.50.
        assert_eq!(outcome.err().map(|error| error.affordable_tokens), (!is_sent).then_some(Some(44_430)));
        assert!(budget.spent() <= usd(0.25) && (budget.spent() > usd(0.2)) == is_sent);
    }
}

fn ending() -> impl Strategy<Value = Ending> {
    use Ending::*;
    prop::sample::select(vec![Whole, Whole, Whole, Broken, BrokenUnreported, NoConnection, HttpError])
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn spending_never_passes_a_budget_or_the_one_around_it(
        total_cents in 0..400_u32,
        task_cents in prop::array::uniform3(0..200_u32),
        attempts in prop::collection::vec(
            (0..3_usize, ending(), 0..40_000_u64, 50..=200_u64, (0..30_000_u64, 1..10_000_u64), (0..200_u64, 1..600_u64)),
            1..20,
        ),
    ) {
        let cents = |cents| usd(f64::from(cents) / 100.0);
        let total = Budget::new(cents(total_cents));
        let tasks = task_cents.map(|limit| (total.nested(cents(limit)), Ledger::default(), Server::new(Ending::Whole, 0)));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut running = tokio::task::JoinSet::new();
            for (task, ending, output, density, (measured, estimated), (delay, patience)) in attempts {
                let (budget, ledger, server) = &tasks[task];
                let model = Server { ending, output, density, ..server.clone() }.metered(ledger).budget(budget.clone());
                running.spawn(async move {
                    tokio::time::sleep(Duration::from_secs(delay)).await;
                    let call = model.call(request(measured, estimated), &Unobserved);
                    let _ = tokio::time::timeout(Duration::from_secs(patience), call).await;
                });
            }
            running.join_all().await;
        });
        for (budget, ledger, server) in &tasks {
            prop_assert!(*server.billed.lock().unwrap() <= budget.spent() && budget.spent() <= budget.limit());
            prop_assert_eq!(ledger.report().total(), Some(budget.spent()));
            prop_assert!(budget.remaining() <= total.remaining());
        }
        prop_assert_eq!(tasks.iter().map(|task| task.0.spent()).sum::<Money>(), total.spent());
        prop_assert!(total.spent() <= total.limit());
    }
}
