use std::{fmt, str::FromStr};

use agent_core::Money;

use crate::task::stable_hash;

const MAX_SHARDS: u32 = 100_000;

/// One of the parts into which a batch is split, written `I/N` and counted from 1.
///
/// A task's shard depends only on its id and N, not on the other tasks, the machine or the version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    pub(crate) count: u32,
}

/// The error for text or numbers that are not a valid [`Shard`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("expected I/N, such as 2/4, where I counts from 1 to N and N is at most {MAX_SHARDS}")]
#[non_exhaustive]
pub struct InvalidShard;

impl Shard {
    /// Shard number `index` of `count`, from 1.
    pub fn new(index: u32, count: u32) -> Result<Self, InvalidShard> {
        if (1..=count).contains(&index) && count <= MAX_SHARDS { Ok(Self { index, count }) } else { Err(InvalidShard) }
    }

    /// Whether the task with this id is this shard's.
    pub fn holds(self, id: &str) -> bool {
        self == Self::holding(id, self.count)
    }

    pub(crate) fn holding(id: &str, count: u32) -> Self {
        Self { index: (stable_hash(id) % u64::from(count)) as u32 + 1, count }
    }

    /// The shard's part of the budget. Equal parts never exceed the total, even if the tasks change between shards' runs.
    pub(crate) fn share_of(self, total: Money) -> Money {
        Money::from_picos(total.picos() / u64::from(self.count))
    }

    pub(crate) fn folder_name(self) -> String {
        format!("shard-{}-of-{}", self.index, self.count)
    }

    pub(crate) fn of_folder_name(name: &str) -> Option<Self> {
        name.strip_prefix("shard-")?.replace("-of-", "/").parse().ok()
    }
}

impl FromStr for Shard {
    type Err = InvalidShard;

    fn from_str(text: &str) -> Result<Self, InvalidShard> {
        let number = |text: &str| text.trim().parse().map_err(|_| InvalidShard);
        let (index, count) = text.split_once('/').ok_or(InvalidShard)?;
        Self::new(number(index)?, number(count)?)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}
