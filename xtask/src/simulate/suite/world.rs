//! The state of everything outside the engine, and the one random generator.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
    time::Duration,
};

use agent_core::{CancellationToken, Money};
use fastrand::Rng;
use tokio::time::{Instant, sleep};

use crate::{disk::Disk, requests::RequestLog, setup::Setup};

static TEXT: LazyLock<String> = LazyLock::new(|| {
    (0..8_000).map(|line| format!("{line:05} a naïve line of text, as a tool or a person gives it\n")).collect()
});

/// How often each thing happened.
#[derive(Default)]
pub(crate) struct Counters(BTreeMap<String, u64>);

impl Counters {
    pub(crate) fn add(&mut self, name: &str, count: u64) {
        match self.0.get_mut(name) {
            Some(sum) => *sum += count,
            None => drop(self.0.insert(name.to_owned(), count)),
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.iter().for_each(|(name, count)| self.add(name, *count));
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, count)| writeln!(formatter, "{count:>10}  {name}"))
    }
}

pub(crate) struct WorldState {
    pub rng: Rng,
    pub setup: Setup,
    pub disk: Disk,
    pub tree: crate::attempts::Tree,
    pub sent: RequestLog,
    pub counters: Counters,
    /// What the server has billed since the process started.
    pub billed: Money,
    /// Whether the stop check has let this turn end.
    pub stop_passed: bool,
    /// Whether work of this turn was stopped to leave time for a report.
    pub work_was_stopped: bool,
    /// Once set, nothing fails any more, and the model answers at once.
    pub faults_off: bool,
    /// Fires after this many more steps, and the user then disrupts the turn.
    pub alarm: Option<(u32, CancellationToken)>,
    traced_since: Option<Instant>,
}

impl WorldState {
    /// True in so many of a hundred cases.
    pub(crate) fn percent(&mut self, cases: u32) -> bool {
        !self.faults_off && self.rng.u32(..100) < cases
    }

    /// Text of about so many tokens.
    pub(crate) fn text(&mut self, tokens: u64) -> String {
        let rest = &TEXT[TEXT.floor_char_boundary(self.rng.usize(..10_000))..];
        rest[..rest.floor_char_boundary(tokens as usize * 7 / 2 + 8)].to_owned()
    }

    /// Text of up to this share of the window, and most often far less.
    pub(crate) fn text_within(&mut self, share: f64) -> String {
        let tokens = self.setup.window() as f64 * share * self.rng.f64().powi(4);
        self.text(tokens as u64)
    }

    pub(crate) fn count(&mut self, name: &str) {
        self.trace(format_args!("{name}"));
        self.counters.add(name, 1);
    }

    pub(crate) fn trace(&self, line: fmt::Arguments<'_>) {
        if let Some(start) = self.traced_since {
            println!("{:>10.3}  {line}", start.elapsed().as_secs_f64());
        }
    }
}

/// Stands for every part that the engine is given.
#[derive(Clone)]
pub(crate) struct World(Arc<Mutex<WorldState>>);

impl World {
    pub(crate) fn new(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let state = WorldState {
            setup: Setup::draw(&mut rng),
            rng,
            disk: Disk::default(),
            tree: Default::default(),
            sent: RequestLog::default(),
            counters: Counters::default(),
            billed: Money::ZERO,
            stop_passed: false,
            work_was_stopped: false,
            faults_off: false,
            alarm: None,
            traced_since: traced.then(Instant::now),
        };
        state.trace(format_args!("seed {seed}: {:?}", state.setup));
        Self(Arc::new(state.into()))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, WorldState> {
        // A world has one thread, so waiting for the lock would be a deadlock.
        self.0.try_lock().expect("the state is neither in use nor left by a panic")
    }

    /// A point at which the engine waits for the world, and so one at which the user may disrupt the turn.
    pub(crate) async fn step(&self) {
        let due = self.state().alarm.take_if(|(steps, _)| {
            *steps -= 1;
            *steps == 0
        });
        if let Some((_, alarm)) = due {
            alarm.cancel();
            sleep(Duration::from_millis(1)).await;
        }
    }
}
