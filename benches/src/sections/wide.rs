//! Every kind of read, at every size, on every kind of link.

use std::convert::Infallible;
use std::future::ready;
use std::time::{Duration, Instant};

use cache_runtime::{Cache, cached};
use cache_tests::{Deployment, Links, Relay, Topology};

use super::memory::number_on_cached;
use super::{Row, Section};
use crate::bench::{Bench, install};
use crate::calls::{ATTRIBUTE, Calls, HANDLE, NAMESPACE, load_text};
use crate::drivers::{block_on, fill, leak};
use crate::peers::{self, Quick, Value};
use crate::report::{Line, TIMING_COLUMNS, count, several};
use crate::rounds::{Served, Side};
use crate::workload::{CAPACITY, fresh_ids, loaded};

const SIZES: [(&str, usize); 3] = [("100 B", 100), ("10 kB", 10_000), ("1 MB", 1_000_000)];

pub fn section() -> Section {
    let mut rows = vec![row(
        "wide/number",
        "Memory hit, `u64`".to_owned(),
        number_sides,
    )];
    for served in Served::ALL {
        let (slug, name) = (served.slug(), served.name());
        for (label, size) in SIZES {
            let id = format!("wide/value/{slug}/{size}");
            rows.push(row(id, format!("{name}, {label}"), move |bench| {
                let calls = Calls::new(bench.install(), served, 1);
                let mut sides = vec![calls.text_by_attribute(size), calls.text_by_handle(size)];
                sides.extend(text_on_cached(calls, &bench.url(), size));
                sides
            }));
        }
        for size in [1, 100, 10_000] {
            let work = format!("{name}, batch of {}", count(size));
            rows.push(row(
                format!("wide/batch/{slug}/{size}"),
                work,
                move |bench| {
                    let calls = Calls::new(bench.install(), served, 1);
                    vec![calls.batch_by_attribute(size), calls.batch_by_handle(size)]
                },
            ));
        }
        let work = format!("{name}, built from 10 cached calls");
        rows.push(row(format!("wide/nested/{slug}"), work, move |bench| {
            vec![Calls::new(bench.install(), served, 1).nested(10)]
        }));
    }
    for threads in [1, 2] {
        let work = format!(
            "Miss and eviction, memory alone, {}",
            several(threads, "thread")
        );
        rows.push(row(format!("wide/churn/{threads}"), work, move |bench| {
            churn(bench, threads)
        }));
    }
    for served in [Served::Memory, Served::Source] {
        let work = format!("{}, 100 B, no Redis", served.name());
        rows.push(row(
            format!("wide/no-redis/{}", served.slug()),
            work,
            move |_| vec![Calls::new(install(Cache::builder()), served, 1).text_by_attribute(100)],
        ));
    }
    rows.extend([
        Row::new("wide/cluster", cluster),
        Row::new("wide/delay", delay),
    ]);
    Section::new("Every kind of read", TIMING_COLUMNS, rows)
}

fn row(id: impl Into<String>, work: String, sides: impl Fn(&Bench) -> Vec<Side> + 'static) -> Row {
    Row::new(id, move |bench| {
        Line::timings(&work, &bench.time(sides(bench)))
    })
}

#[cached(ns = "wide", ttl = "10m")]
async fn number(id: u64) -> u64 {
    loaded(id)
}

#[cached(ns = "wide", ttl = "10m")]
async fn generic<T: Value>(id: T) -> Option<T> {
    Some(loaded(id))
}

fn number_sides(bench: &Bench) -> Vec<Side> {
    let calls = Calls::new(bench.install(), Served::Memory, 1);
    let handle = calls.handle("number");
    vec![
        calls.side(ATTRIBUTE, number),
        calls.side("attribute, generic function", generic),
        calls.side(HANDLE, move |id| async move {
            let load = || ready(Ok::<_, Infallible>(Some(loaded(id))));
            handle.get_or_load(&id, load).await
        }),
    ]
}

/// `None` for memory hits, which `cached` on Redis does not have.
fn text_on_cached(calls: Calls, url: &str, size: usize) -> Option<Side> {
    if calls.served == Served::Memory {
        return None;
    }
    let store = leak(block_on(peers::cached_on_redis(url).build()).unwrap());
    let call = move |call| async move {
        let load = || ready(load_text(size));
        peers::cached_get_with(store, calls.id(call), load)
            .await
            .unwrap()
    };
    fill(calls.keys(), call);
    let peer = Side::on_tasks(peers::CACHED_ON_REDIS, calls.callers, call);
    Some(peer.loads_per_call(u64::from(calls.served == Served::Source)))
}

#[cached(ns = "wide", ttl = "10m", tier = "local")]
async fn local_number(id: u64) -> u64 {
    loaded(id)
}

fn churn(bench: &Bench, threads: u64) -> Vec<Side> {
    let cache = bench.install();
    let quick = leak(Quick::<u64, u64, Instant>::new(CAPACITY));
    let moka = leak(peers::moka::<u64, u64>(CAPACITY));
    let on_quick = move |id| async move { quick.get_with(&id, || ready(loaded(id))).await };
    vec![
        churning(ATTRIBUTE, threads, local_number).served(&cache, NAMESPACE, Served::Source, 1),
        churning(peers::CACHED, threads, number_on_cached),
        churning(peers::QUICK, threads, on_quick),
        churning(peers::MOKA, threads, move |id| {
            moka.get_with(id, async move { loaded(id) })
        }),
    ]
}

fn churning<F: Future + Send>(
    name: &str,
    threads: u64,
    read: impl Fn(u64) -> F + Copy + Send + Sync + 'static,
) -> Side {
    fill(2 * CAPACITY as u64, move |_| read(fresh_ids(1)));
    Side::on_threads(name, threads, move |_| read(fresh_ids(1))).loads_per_call(1)
}

fn cluster(bench: &Bench) -> Vec<Line> {
    let deployment = Deployment::start(Topology::Cluster);
    over_link(bench, &install(deployment.builder()), "Cluster", None)
}

fn delay(bench: &Bench) -> Vec<Line> {
    let relay = Relay::to(bench.server());
    relay.delay(Links::All, Duration::from_millis(1));
    let cache = install(Cache::builder().redis(relay.url()));
    over_link(bench, &cache, "1 ms of delay each way", Some(&relay.url()))
}

fn over_link(bench: &Bench, cache: &Cache, link: &str, peer_url: Option<&str>) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut time = |work: String, sides| lines.extend(Line::timings(&work, &bench.time(sides)));
    for served in [Served::Redis, Served::Source] {
        let name = served.name();
        for callers in [1, 256] {
            let calls = Calls::new(cache.clone(), served, callers);
            let mut sides = vec![calls.text_by_attribute(100)];
            sides.extend(peer_url.and_then(|url| text_on_cached(calls, url, 100)));
            time(
                format!("{name}, 100 B, {}, {link}", several(callers, "caller")),
                sides,
            );
        }
        let batch = Calls::new(cache.clone(), served, 1).batch_by_attribute(100);
        time(format!("{name}, batch of 100, {link}"), vec![batch]);
    }
    lines
}
