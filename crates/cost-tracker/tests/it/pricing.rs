use agent_core::{cost::ServerWork, *};
use agent_cost_tracker::{Ledger, charges};

use crate::server::{OPUS, usd};

fn cost(model: &str, usage: &Usage) -> Option<Money> {
    charges(&Catalog::default(), model, usage).iter().map(|charge| charge.cost).sum()
}

#[test]
fn each_class_is_counted_once_at_its_tier() {
    let tokens = Tokens::new(1, 10).with_cache_read(100).with_cache_writes(1_000, 10_000).with_web_searches(2);
    let mut usage = Usage::from(tokens);
    assert_eq!(cost(OPUS, &usage), Some(usd(0.085_224) + usd(0.02)));
    usage.fast = true;
    assert_eq!(cost(OPUS, &usage), Some(usd(0.170_448) + usd(0.02)));
    usage.us_only = true;
    assert_eq!(cost(OPUS, &usage), Some(usd(0.187_492_8) + usd(0.02)));
}

#[test]
fn the_long_context_tier_prices_the_whole_request() {
    let usage = |input| Usage::from(Tokens::new(input, 1_000).with_cache_read(50_000));
    assert_eq!(cost("claude-haiku-5-5", &usage(50_000)), Some(usd(0.006)));
    assert_eq!(cost("claude-haiku-5-5", &usage(50_001)), Some(usd(0.030_000_5)));
}

#[test]
fn side_work_goes_under_its_own_model_and_an_unknown_price_stays_unknown() {
    let catalog = Catalog::default();
    let tokens = Tokens::new(0, 1_000);
    let mut usage = Usage::from(tokens);
    let models = [None, Some("claude-sonnet-5-6"), Some("mystery")];
    usage.side_work = models.map(|model| ServerWork::new(model.map(str::to_owned), tokens)).into();
    let ledger = Ledger::default();
    charges(&catalog, OPUS, &usage).iter().for_each(|charge| ledger.record(charge, &catalog.facts(&charge.model)));

    let report = ledger.report();
    let costs: Vec<_> = report.models.values().map(|totals| totals.cost).collect();
    assert_eq!(costs, [Some(usd(0.04)), Some(usd(0.01)), None]);
    assert_eq!(report.total(), None);

    ledger.restore(&report);
    let restored = &ledger.report().models[OPUS];
    assert_eq!((restored.cost, restored.tokens.output), (Some(usd(0.08)), 4_000));
}

#[test]
fn a_supplied_price_is_used() {
    let mut catalog = Catalog::default();
    let facts = serde_json::json!({"id": "local", "prices": {"standard": {"input": 1, "output": 3}}});
    catalog.insert(serde_json::from_value(facts).unwrap());
    let usage = Usage::from(Tokens::new(0, 1_000_000).with_cache_read(1_000_000));
    assert_eq!(charges(&catalog, "local", &usage)[0].cost, Some(usd(4.0)));
}

#[test]
fn the_cost_that_a_server_reports_wins() {
    let mut usage = Usage::from(Tokens::new(1_000, 1_000));
    usage.reported_cost = Some(usd(0.5));
    assert_eq!([cost(OPUS, &usage), cost("mystery", &usage)], [Some(usd(0.5)); 2]);
}
