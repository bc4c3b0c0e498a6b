use std::{sync::Mutex, time::Duration};

use agent_core::*;
use agent_cost_tracker::{Budget, Ledger};

use crate::server::*;

/// Runs one attempt, dropping it after a minute, and gives the charges that it reported.
async fn attempt(server: &Server, ledger: &Ledger) -> Vec<Charge> {
    let heard = Mutex::new(Vec::new());
    let observer = |event| {
        if let ModelEvent::Charged(charge) = event {
            heard.lock().unwrap().push(charge);
        }
    };
    let model = server.metered(ledger);
    if let Ok(Ok(reply)) = tokio::time::timeout(Duration::from_secs(60), model.call(request(1_000, 0), &observer)).await
    {
        assert_eq!(reply.cost, ledger.report().total());
    }
    heard.into_inner().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_whole_reply_is_charged_exactly() {
    let ledger = Ledger::default();
    let charges = attempt(&Server::new(Ending::Whole, 500), &ledger).await;
    assert_eq!((charges.len(), charges[0].cost, charges[0].estimated), (1, Some(usd(0.015)), false));
    assert_eq!(ledger.report().api_time, Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn broken_dropped_and_uncounted_attempts_are_charged_no_less_than_they_cost() {
    let cases =
        [(Ending::Broken, 500), (Ending::BrokenUnreported, 500), (Ending::Whole, 30_000), (Ending::Uncounted, 2)];
    for (ending, output) in cases {
        let (server, ledger) = (Server::new(ending, output), Ledger::default());
        let charges = attempt(&server, &ledger).await;
        assert!(charges[0].estimated && charges[0].cost >= Some(*server.billed.lock().unwrap()), "{ending:?}");
        assert_eq!(ledger.report().total(), charges[0].cost);
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_no_model_saw_is_free() {
    for ending in [Ending::NoConnection, Ending::HttpError, Ending::TurnedAway] {
        let ledger = Ledger::default();
        assert!(attempt(&Server::new(ending, 0), &ledger).await.is_empty());
        assert!(ledger.report().models.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_price_works_without_a_budget_and_is_refused_with_one() {
    let (server, ledger) = (Server::new(Ending::Whole, 10), Ledger::default());
    let mut request = request(10, 0);
    request.model = "mystery".into();
    assert_eq!(server.metered(&ledger).call(request.clone(), &Unobserved).await.unwrap().cost, None);
    let error = server.metered(&ledger).budget(Budget::new(usd(9.0))).call(request, &Unobserved).await.unwrap_err();
    assert!(error.message.contains("`mystery`") && !error.is_transient());
    assert_eq!((server.asked.lock().unwrap().len(), ledger.report().total()), (1, None));
}
