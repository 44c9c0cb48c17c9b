//! Sequences of keys for a cache of a given capacity, from which hit ratios are taken.

use crate::workload::zipf;

#[derive(Clone, Copy, Debug)]
pub enum Trace {
    /// Over ten times as many keys as fit.
    Zipf { skew: f64 },
    /// The same, with a third of the calls in scans of twice the capacity that never come back.
    Scans { skew: f64 },
    /// Round and round `length` times the capacity.
    Loop { length: f64 },
}

impl Trace {
    /// With `shifting`, every key is replaced by a new one four times on the way.
    pub fn keys(self, capacity: u64, shifting: bool, seed: u64) -> Vec<u64> {
        const SCANNED: u64 = 1 << 40;
        let calls = 150 * capacity;
        let popular = |skew| zipf(10 * capacity, skew, seed);
        let mut keys: Vec<u64> = match self {
            Self::Zipf { skew } => popular(skew).take(calls as usize).collect(),
            Self::Scans { skew } => {
                let in_scan = |call| call / (2 * capacity) % 3 == 2;
                let key = |(call, rank)| if in_scan(call) { SCANNED + call } else { rank };
                (0..calls).zip(popular(skew)).map(key).collect()
            }
            Self::Loop { length } => {
                let length = (capacity as f64 * length) as u64;
                (0..calls).map(|call| call % length).collect()
            }
        };
        if shifting {
            for (key, call) in keys.iter_mut().zip(0..) {
                *key += (call * 5 / calls) << 32;
            }
        }
        keys
    }
}
