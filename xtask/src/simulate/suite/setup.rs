//! What a seed fixes for a whole conversation.

use std::sync::{Arc, LazyLock};

use agent_core::{Catalog, Money, Tokens};
use fastrand::Rng;
use serde_json::json;

pub(crate) const MODEL: &str = "first";
pub(crate) const FALLBACK: &str = "second";

/// Windows small enough to fill quickly, and one large enough for economy to come first.
const WINDOWS: [u64; 4] = [8_000, 16_000, 32_000, 200_000];

static CATALOGS: LazyLock<[Arc<Catalog>; 4]> = LazyLock::new(|| {
    WINDOWS.map(|window| {
        let model = |id, factor: f64| {
            let rates = json!({
                "input": 4.0 * factor, "output": 20.0 * factor, "cache_read": 0.2 * factor, "cache_write_5m": 5.0 * factor,
            });
            json!({"id": id, "context_window": window, "max_output": 64_000, "prices": {"standard": rates}})
        };
        let catalog = json!({"families": {}, "models": [model(MODEL, 1.0), model(FALLBACK, 2.0)]});
        Arc::new(serde_json::from_value(catalog).expect("a catalog"))
    })
});

/// The server's own sum, which shares no code with the meter's.
pub(crate) fn invoice(model: &str, tokens: Tokens) -> Money {
    let tenths = tokens.input * 40 + tokens.output * 200 + tokens.cache_read * 2 + tokens.cache_write_5m * 50;
    Money::from_picos(tenths * if model == MODEL { 100_000 } else { 200_000 })
}

#[derive(Debug)]
pub(crate) struct Setup {
    size: usize,
    /// The window that the server enforces, which may be smaller than the catalog says.
    pub real_window: u64,
    /// The server's count of tokens, as a percentage of the engine's estimate.
    pub density: u64,
    /// The percentage of requests that fail.
    pub fault_rate: u32,
    /// The percentage of replies that make calls.
    pub call_rate: u32,
    /// Whether the model repeats one tool call for ever.
    pub is_stuck: bool,
    pub automatic_compaction: bool,
    /// Whether the test kit's validator, which is thorough and slow, also sees every request.
    pub audited: bool,
    pub has_attempts: bool,
}

impl Setup {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        // Not drawn, so that the other seeds keep their conversations.
        let has_attempts = rng.get_seed() % 4 == 1;
        let is_large = rng.u32(..100) < 4;
        let size = if is_large { 3 } else { rng.usize(..3) };
        Self {
            size,
            has_attempts,
            real_window: if rng.u32(..100) < 10 { WINDOWS[size] * 3 / 4 } else { WINDOWS[size] },
            density: [80, 100, 100, 100, 130, 190][rng.usize(..6)],
            fault_rate: [0, 5, 15, 50][rng.usize(..4)],
            call_rate: if is_large { 99 } else { [60, 85, 93][rng.usize(..3)] },
            is_stuck: rng.u32(..100) < 2,
            automatic_compaction: rng.u32(..100) < 92,
            audited: !is_large && rng.u32(..100) < 3,
        }
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        CATALOGS[self.size].clone()
    }

    pub(crate) fn window(&self) -> u64 {
        WINDOWS[self.size]
    }

    /// Whether the engine knows enough never to send too much.
    pub(crate) fn is_predictable(&self) -> bool {
        self.real_window == self.window() && self.density <= 100
    }
}
