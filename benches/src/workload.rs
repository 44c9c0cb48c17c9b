//! Values, keys, and the count of loads that every check rests on.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

/// Longer than any row. Attributes spell it `10m`.
pub const TTL: Duration = Duration::from_mins(10);
/// The library's default, which the peers get too.
pub const CAPACITY: usize = 10_000;
/// The customary skew of cache benchmarks.
pub const SKEW: f64 = 0.99;
/// Ids have seven digits, so that no cache gains from keys shorter than real ones.
pub const FIRST_ID: u64 = 1_000_000;

static LOADS: AtomicU64 = AtomicU64::new(0);

/// Every body passes its value through here.
pub fn loaded<V>(value: V) -> V {
    LOADS.fetch_add(1, Relaxed);
    value
}

pub fn loads() -> u64 {
    LOADS.load(Relaxed)
}

/// The first of `count` consecutive ids that nothing has asked for yet.
pub fn fresh_ids(count: u64) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(100 * FIRST_ID);
    NEXT.fetch_add(count, Relaxed)
}

/// A row of a user table: 200 bytes of JSON, and three allocations to clone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: u64,
    pub version: u64,
    name: String,
    email: String,
    address: String,
    balance: f64,
    active: bool,
}

impl Record {
    pub fn new(id: u64) -> Self {
        Self {
            id,
            version: 0,
            name: format!("Customer number {id}"),
            email: format!("customer{id}@example.com"),
            address: "12 Example Avenue, Building 7, Floor 12, Springfield 12345".to_owned(),
            balance: 1234.56,
            active: true,
        }
    }

    pub fn load(id: u64) -> Self {
        loaded(Self::new(id))
    }
}

/// Ranks below `keys`, of which 0 is the most popular. The same for the same seed.
pub fn zipf(keys: u64, skew: f64, seed: u64) -> impl Iterator<Item = u64> {
    let distribution = rand_distr::Zipf::new(keys as f64, skew).expect("a valid distribution");
    let ranks = SmallRng::seed_from_u64(seed).sample_iter(distribution);
    ranks.map(|rank: f64| rank as u64 - 1)
}

/// Ranks drawn ahead of time, so that drawing them is not timed.
#[derive(Clone, Copy)]
pub struct Sequence(&'static [u16; Self::LENGTH]);

impl Sequence {
    const LENGTH: usize = 1 << 16;
    /// Half of [`CAPACITY`], so that even a sharded cache holds them all.
    pub const KEYS: u64 = 5_000;

    pub fn hot() -> Self {
        Self::of(std::iter::repeat(7))
    }

    pub fn zipf() -> Self {
        Self::of(zipf(Self::KEYS, SKEW, 1))
    }

    fn of(ranks: impl Iterator<Item = u64>) -> Self {
        let ranks: Vec<u16> = ranks.take(Self::LENGTH).map(|rank| rank as u16).collect();
        let ranks: &[u16] = ranks.leak();
        Self(ranks.try_into().expect("an endless source of ranks"))
    }

    #[inline]
    pub fn rank(self, call: u64) -> u64 {
        u64::from(self.0[call as usize % Self::LENGTH])
    }
}
