//! How much of a trace each eviction policy serves from memory.

use std::convert::Infallible;
use std::future::ready;
use std::time::Instant;

use cache_runtime::{Cache, Tier};

use super::{Row, Section};
use crate::bench::connect;
use crate::drivers::block_on;
use crate::peers::{self, Quick};
use crate::report::{Line, count, verdict};
use crate::traces::Trace;
use crate::workload::{SKEW, TTL, loaded, loads};

const ALLOWED_GAP: f64 = 2.0;

pub fn section() -> Section {
    let traces = [
        (
            "zipf",
            Trace::Zipf { skew: SKEW },
            Trace::Zipf { skew: 0.7 },
        ),
        (
            "scans",
            Trace::Scans { skew: SKEW },
            Trace::Scans { skew: 0.7 },
        ),
        (
            "loop",
            Trace::Loop { length: 1.5 },
            Trace::Loop { length: 4.0 },
        ),
    ];
    let row = |(name, usual, harder)| {
        Row::new(format!("hit-ratio/{name}"), move |_| {
            let cases = [
                (usual, 10_000, false),
                (harder, 1_000, false),
                (usual, 2_000, true),
            ];
            cases
                .into_iter()
                .map(|(trace, capacity, shifting)| line(trace, capacity, shifting))
                .collect()
        })
    };
    Section::new(
        "Hit ratio at equal capacity",
        &[
            "Keys",
            "Capacity",
            "Ours",
            peers::MOKA,
            peers::QUICK,
            "To the better",
            "Within 2 points",
        ],
        traces.map(row),
    )
}

fn line(trace: Trace, capacity: usize, shifting: bool) -> Line {
    let keys = trace.keys(capacity as u64, shifting, 3);

    let cache = connect(Cache::builder());
    let handle = cache.handle::<u64, u64>("trace", "trace");
    let handle = handle.ttl(TTL).tier(Tier::Local).capacity(capacity);
    let ours = hit_percentage(&keys, async |key| {
        let load = || async { Ok::<_, Infallible>(Some(loaded(key))) };
        handle.get_or_load(&key, load).await.unwrap().unwrap()
    });
    assert!(cache.stats().namespace("trace").entries <= capacity as u64);

    // `moka` evicts in the background, and would otherwise hold more than the others.
    let cache = peers::moka(capacity);
    let moka = hit_percentage(&keys, async |key| {
        let entry = cache.entry(key).or_insert_with(async { loaded(key) }).await;
        if entry.is_fresh() {
            cache.run_pending_tasks().await;
        }
        entry.into_value()
    });
    assert!(cache.entry_count() <= capacity as u64);

    let cache = Quick::<_, _, Instant>::new(capacity);
    let quick = hit_percentage(&keys, async |key| {
        cache.get_with(&key, || ready(loaded(key))).await
    });

    let name = match trace {
        Trace::Zipf { skew } => format!("Zipf {skew}"),
        Trace::Scans { skew } => format!("Zipf {skew} with scans"),
        Trace::Loop { length } => format!("A loop of {length}× the capacity"),
    };
    let lead = ours - moka.max(quick);
    Line::new([
        (name + if shifting { ", shifting" } else { "" }).as_str(),
        &count(capacity as u64),
        &format!("{ours:.1}%"),
        &format!("{moka:.1}%"),
        &format!("{quick:.1}%"),
        &format!("**{lead:+.1}**"),
        verdict(lead >= -ALLOWED_GAP),
    ])
}

fn hit_percentage(keys: &[u64], read: impl AsyncFn(u64) -> u64) -> f64 {
    let before = loads();
    block_on(async {
        for &key in keys {
            assert_eq!(read(key).await, key);
        }
    });
    100.0 * (1.0 - (loads() - before) as f64 / keys.len() as f64)
}
