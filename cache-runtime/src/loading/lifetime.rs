//! How long an entry lives.

use std::time::Duration;

use crate::NamespaceConfig;
use crate::clock::LONGEST;
use crate::site::Options;

/// What the value itself says about its lifetime.
#[derive(Clone, Copy)]
pub(crate) struct Verdict {
    pub(crate) absent: bool,
    pub(crate) ttl: Option<Duration>,
    pub(crate) keep: bool,
}

/// A function's options with its namespace's overrides.
#[derive(Clone, Copy)]
pub(super) struct Lifetimes {
    ttl: Duration,
    /// An override also wins over a `ttl` that is taken from the value.
    ttl_is_fixed: bool,
    jitter: Option<Duration>,
    negative_ttl: Duration,
    /// For how long after its lifetime an entry may still be wanted.
    pub(super) stale_window: Duration,
}

impl Lifetimes {
    pub(super) fn new(options: &Options, overrides: &NamespaceConfig) -> Self {
        Self {
            ttl: overrides.ttl.unwrap_or(options.ttl).min(LONGEST),
            ttl_is_fixed: overrides.ttl.is_some(),
            jitter: overrides.jitter.or(options.jitter),
            negative_ttl: overrides.negative_ttl.unwrap_or(options.negative_ttl),
            stale_window: options
                .stale_while_loading
                .max(options.stale_if_error)
                .min(LONGEST),
        }
    }

    /// For how long Redis keeps a usual entry.
    pub(super) fn span(&self) -> Duration {
        self.ttl + self.stale_window
    }

    /// Zero if the value is not to be stored. `chance` is in `0.0..1.0`.
    pub(super) fn of(&self, verdict: Verdict, chance: f64) -> Duration {
        if !verdict.keep {
            return Duration::ZERO;
        }
        let ttl = verdict
            .ttl
            .filter(|_| !self.ttl_is_fixed)
            .unwrap_or(self.ttl)
            .min(LONGEST);
        let jitter = match self.jitter {
            None => ttl / 10,
            Some(jitter) if jitter >= ttl => ttl / 2,
            Some(jitter) => jitter,
        };
        // A jitter that suits an hour would swallow the few seconds of an absence.
        let (longest, jitter) = match self.negative_ttl {
            negative if verdict.absent && negative < ttl => (negative, jitter.min(negative / 10)),
            _ => (ttl, jitter),
        };
        longest
            .saturating_sub(jitter.mul_f64(chance))
            .max(longest.min(Duration::from_millis(1)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn duration() -> impl Strategy<Value = Duration> {
        prop_oneof![
            (1..2_000_000_u64).prop_map(Duration::from_nanos),
            (1..100_000_u64).prop_map(Duration::from_millis),
            Just(Duration::MAX),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn lifetimes_stay_in_range(
            ttl in duration(),
            jitter in proptest::option::of(duration()),
            negative_ttl in duration(),
            absent: bool,
            chance in 0.0..1.0,
        ) {
            let options = Options { ttl, jitter, negative_ttl, ..Options::DEFAULT };
            let verdict = Verdict { absent, ttl: None, keep: true };
            let lifetime = Lifetimes::new(&options, &NamespaceConfig::default()).of(verdict, chance);

            let ttl = ttl.min(LONGEST);
            let (longest, most_taken) = match jitter {
                _ if absent && negative_ttl < ttl => (negative_ttl, negative_ttl / 10),
                Some(jitter) if jitter < ttl => (ttl, jitter),
                Some(_) => (ttl, ttl / 2),
                None => (ttl, ttl / 10),
            };
            prop_assert!(!lifetime.is_zero());
            prop_assert!((longest.saturating_sub(most_taken)..=longest).contains(&lifetime));
        }
    }
}
