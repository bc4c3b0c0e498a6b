//! The prompt cache through long waits, on a paused clock.

use std::{sync::Arc, time::Duration};

use agent_core::{CheckOutcome, Scope, StopCheck, Tokens, async_trait};
use agent_query_loop::QueryEngine;
use agent_testkit::{Answer, ScriptedModel, say};

struct SlowCheck(Duration);

#[async_trait]
impl StopCheck for SlowCheck {
    async fn check(&self, _: &Scope) -> CheckOutcome {
        tokio::time::sleep(self.0).await;
        CheckOutcome::Pass
    }
}

/// What each refresh used, in a turn with this prompt and reply whose check takes so many minutes.
async fn refreshes(prompt_words: usize, reply: Answer, minutes: u64) -> Vec<Tokens> {
    let model = ScriptedModel::new(reply).with_cache_refreshes();
    let check = Arc::new(SlowCheck(Duration::from_secs(minutes * 60)));
    let mut engine = QueryEngine::builder(Arc::new(model.clone()), "/").stop_check(check).build();
    let mut turn = engine.submit("word ".repeat(prompt_words));
    while turn.next_event().await.is_some() {}
    tokio::time::sleep(Duration::from_secs(3600)).await;
    model.requests()[1..].iter().map(|request| request.usage()).collect()
}

#[tokio::test(start_paused = true)]
async fn the_entry_is_kept_through_a_wait_until_that_has_cost_as_much_as_a_write() {
    // On Opus, a write costs 24 reads more than a read does.
    for (minutes, expected) in [(4, 0), (7, 1), (10, 2), (600, 24)] {
        let used = refreshes(2_000, say("Done."), minutes).await;
        assert!(used.len() == expected && used.iter().all(|tokens| tokens.cache_read == tokens.prompt()), "{used:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_reply_takes_counts() {
    let slow = |minutes: u64| say("So").pause(Duration::from_secs(minutes * 60)).say("done.");
    for (reply, check) in [(slow(3), 3), (slow(6), 0)] {
        assert!(matches!(refreshes(2_000, reply, check).await[..], [tokens] if tokens.cache_read > 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_the_server_does_not_cache_is_tried_only_once() {
    assert_eq!(refreshes(10, say("Done."), 60).await.len(), 1);
}
