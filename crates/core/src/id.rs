use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The id of a session, a record or an event. It is written as a UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(Uuid);

impl Id {
    /// A new id from the system's random source.
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// The id with these bits, for seeded tests and simulations.
    pub const fn from_bits(bits: u128) -> Self {
        Self(Uuid::from_u128(bits))
    }

    pub(crate) fn halves(self) -> (u64, u64) {
        self.0.as_u64_pair()
    }

    /// The id that follows this one, for deterministic code that may not draw random numbers.
    #[must_use]
    pub fn successor(self) -> Self {
        let (high, low) = self.0.as_u64_pair();
        const COUNTER: u64 = (1 << 48) - 1;
        Self(Uuid::from_u64_pair(high, (low & !COUNTER) | (low.wrapping_add(1) & COUNTER)))
    }

    /// Derives the id of a reply's block, since output and sessions give each block a line. Block 0 has the reply's id.
    #[must_use]
    pub fn of_block(self, index: usize) -> Self {
        Self::from_bits(self.0.as_u128() ^ ((index as u128) << 96))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Text that is not a UUID.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{0}` is not a UUID")]
pub struct InvalidId(String);

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        Uuid::parse_str(text).map(Self).map_err(|_| InvalidId(text.to_owned()))
    }
}
