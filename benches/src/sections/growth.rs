//! What ten times the input does to the time of a call.

use std::convert::Infallible;
use std::future::ready;

use cache_runtime::{Tier, cached};

use super::{Row, Section};
use crate::calls::{ATTRIBUTE, Calls, HANDLE, NAMESPACE};
use crate::drivers::{fill, leak};
use crate::report::{Line, count, duration, figure, verdict};
use crate::rounds::{Served, Side};
use crate::workload::{TTL, fresh_ids, loaded};

pub fn section() -> Section {
    let mut rows = Vec::new();
    for served in Served::ALL {
        rows.push(row(
            "batch",
            "ids in a batch",
            served,
            1_000,
            Calls::batch_by_attribute,
        ));
        rows.push(row(
            "value",
            "bytes in the value",
            served,
            100_000,
            |calls, size| calls.text_by_attribute(size as usize),
        ));
    }
    rows.extend([
        row("key", "bytes in the key", Served::Memory, 1_000, long_key),
        row(
            "nested",
            "cached calls inside",
            Served::Redis,
            30,
            Calls::nested,
        ),
        row(
            "nested",
            "cached calls inside",
            Served::Source,
            30,
            Calls::nested,
        ),
        row(
            "capacity",
            "entries to evict from",
            Served::Source,
            10_000,
            eviction,
        ),
    ]);
    Section::new(
        "Ten times the size",
        &[
            "Work",
            "Size",
            "Median call",
            "At ten times",
            "Growth",
            "Range",
            "At most 10×",
        ],
        rows,
    )
}

fn row(
    slug: &str,
    what: &'static str,
    served: Served,
    size: u64,
    at_size: fn(Calls, u64) -> Side,
) -> Row {
    Row::new(format!("growth/{slug}/{}", served.slug()), move |bench| {
        let calls = Calls::new(bench.install(), served, 1);
        let timings = bench.time(vec![at_size(calls, size), at_size(calls, 10 * size)]);
        let [usual, tenfold] = &timings[..] else {
            return Vec::new();
        };
        let growth = usual.ratio_to(tenfold);
        vec![Line::new([
            format!("{}, {what}", served.name()).as_str(),
            &count(size),
            &duration(usual.latency(50)),
            &duration(tenfold.latency(50)),
            &format!("**{}×**", figure(growth.median)),
            &format!("{} to {}", figure(growth.low), figure(growth.high)),
            verdict(growth.median <= 10.0),
        ])]
    })
}

#[cached(ns = "wide", ttl = "10m")]
async fn search(id: u64, query: &str) -> usize {
    let _ = id;
    loaded(query.len())
}

fn long_key(calls: Calls, size: u64) -> Side {
    let query: &str = "q".repeat(size as usize).leak();
    calls.side(ATTRIBUTE, move |id| search(id, query))
}

fn eviction(calls: Calls, capacity: u64) -> Side {
    let handle = calls
        .cache
        .handle::<u64, u64>(NAMESPACE, &format!("capacity {capacity}"));
    let handle = leak(
        handle
            .ttl(TTL)
            .tier(Tier::Local)
            .capacity(capacity as usize),
    );
    let read = move |id| async move {
        let load = || ready(Ok::<_, Infallible>(Some(loaded(id))));
        handle.get_or_load(&id, load).await
    };
    fill(2 * capacity, move |_| read(fresh_ids(1)));
    calls.side(HANDLE, read)
}
