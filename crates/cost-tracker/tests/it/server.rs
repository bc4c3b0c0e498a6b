//! A model that bills as a server would, and keeps its own account of it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_core::{
    model::{Prices, PromptSize},
    *,
};
use agent_cost_tracker::{Ledger, Metered, price};

pub(crate) const OPUS: &str = "claude-opus-5-6";
const MS_A_TOKEN: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Whole,
    Uncounted,
    Broken,
    BrokenUnreported,
    NoConnection,
    HttpError,
    /// A rate limit inside a stream that has begun.
    TurnedAway,
}

#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub(crate) ending: Ending,
    pub(crate) output: u64,
    /// How many tokens there really are for every hundred that were estimated.
    pub(crate) density: u64,
    pub(crate) hour_cache: bool,
    /// What it answers when asked to count a prompt.
    pub(crate) count: Option<u64>,
    pub(crate) billed: Arc<Mutex<Money>>,
    pub(crate) asked: Arc<Mutex<Vec<u64>>>,
}

impl Server {
    pub(crate) fn new(ending: Ending, output: u64) -> Self {
        Self {
            ending,
            output,
            density: 100,
            hour_cache: false,
            count: None,
            billed: Arc::default(),
            asked: Arc::default(),
        }
    }

    pub(crate) fn metered(&self, ledger: &Ledger) -> Metered<Self> {
        Metered::new(self.clone(), Arc::new(Catalog::default()), ledger.clone())
    }

    fn bill(&self, tokens: Tokens) {
        thread_local!(static PRICES: Prices = Catalog::default().facts(OPUS).prices.clone().unwrap());
        *self.billed.lock().unwrap() += PRICES.with(|prices| price(prices, &tokens.into()));
    }
}

#[async_trait]
impl Model for Server {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        self.asked.lock().unwrap().push(request.max_tokens);
        let mut error = ModelError::new(ModelErrorKind::Broken, "reset");
        match self.ending {
            Ending::NoConnection => return Err(ModelError::new(ModelErrorKind::Connect, "refused")),
            Ending::TurnedAway => {
                observer.observe(ModelEvent::Usage(Tokens::default().into())).await;
                return Err(ModelError::new(ModelErrorKind::RateLimited, "slow down"));
            }
            Ending::HttpError => {
                error.status = Some(502);
                return Err(error);
            }
            _ => {}
        }
        let mut tokens = Tokens::default();
        let written = if self.hour_cache { &mut tokens.cache_write_1h } else { &mut tokens.cache_write_5m };
        *written = request.size.measured + request.size.estimated * self.density / 100;
        self.bill(tokens);
        if matches!(self.ending, Ending::Whole | Ending::Broken) {
            observer.observe(ModelEvent::Usage(tokens.into())).await;
        }
        while tokens.output < self.output.min(request.max_tokens) {
            let output = (self.output.min(request.max_tokens) - tokens.output).min(250);
            self.bill(Tokens::new(0, output));
            tokens.output += output;
            tokio::time::sleep(Duration::from_millis(output * MS_A_TOKEN)).await;
        }
        let mut reply = Reply::new(request.model, vec![Block::text("done")]);
        match self.ending {
            Ending::Whole => reply.usage = tokens.into(),
            Ending::Uncounted => {}
            _ => return Err(error),
        }
        Ok(reply)
    }

    async fn count_tokens(&self, _: &Request) -> Option<u64> {
        self.count
    }
}

pub(crate) fn request(measured: u64, estimated: u64) -> Request {
    let mut request = Request::new(OPUS, Arc::default(), Vec::new());
    request.size = PromptSize::new(measured, estimated);
    request
}

pub(crate) fn usd(dollars: f64) -> Money {
    Money::from_dollars(dollars).unwrap()
}
