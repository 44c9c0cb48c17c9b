//! What each cache does in a race, a stampede and an outage.

use std::time::{Duration, Instant};

use futures_util::future::{join, join_all};

use super::{Row, Section};
use crate::bench::Bench;
use crate::drivers::{block_on, leak};
use crate::fleet::{Instance, Library, Source};
use crate::report::{Line, count, duration};
use crate::rounds::percentile;
use crate::workload::{FIRST_ID, loads};

const ALL: [Library; 5] = [
    Library::Ours,
    Library::Cached,
    Library::MultiTier,
    Library::Moka,
    Library::Quick,
];
const RACES: u64 = 1_000;

fn rows(name: &str, libraries: &[Library], run: fn(&Bench, Library) -> Line) -> Vec<Row> {
    let row = |&library: &Library| {
        Row::new(format!("{name}/{}", library.slug()), move |bench| {
            vec![run(bench, library)]
        })
    };
    libraries.iter().map(row).collect()
}

pub fn race_section() -> Section {
    Section::new(
        "A slow read that races a write: stale answers afterwards, in 1,000 races",
        &["Cache", "On one instance", "Across two"],
        rows("race", &ALL, race),
    )
}

pub fn stampede_section() -> Section {
    Section::new(
        "8 instances of 125 callers on one cold key, with a 100 ms load",
        &["Cache", "Loads", "Slowest caller"],
        rows("stampede", &ALL, stampede),
    )
}

pub fn frozen_section() -> Section {
    Section::new(
        "Redis frozen: 10 calls in turn, each for a new key",
        &["Cache", "First call", "Median call", "All ten", "Failed"],
        rows("frozen", &ALL[..3], frozen),
    )
}

fn race(bench: &Bench, library: Library) -> Line {
    let source = Source::new(2 * RACES, Duration::ZERO);
    let fleet = library.instances(2, &bench.url());
    let stale = |writer, first_id| {
        let stale = |&id: &u64| block_on(is_stale_after_race(&fleet[0], writer, &source, id));
        count((first_id..first_id + RACES).filter(stale).count() as u64)
    };
    let on_one = stale(&fleet[0], FIRST_ID);
    let across_two = library
        .uses_redis()
        .then(|| stale(&fleet[1], FIRST_ID + RACES));
    Line::new([
        library.name(),
        &on_one,
        across_two.as_deref().unwrap_or("shares nothing"),
    ])
}

/// The read takes its row, the write commits and invalidates, the read ends and is stored. Then the
/// instance that wrote reads.
async fn is_stale_after_race(
    reader: &Instance,
    writer: &Instance,
    source: &Source,
    id: u64,
) -> bool {
    let (has_read, release) = source.hold_next_load();
    let write = async {
        has_read.await.unwrap();
        let version = writer.write(source, id).await;
        drop(release);
        version
    };
    let (slow, written) = join(reader.read(source, id), write).await;
    assert!(
        slow.unwrap().version < written,
        "the read did not lose the race"
    );
    reader.flush().await;
    writer.read(source, id).await.unwrap().version < written
}

fn stampede(bench: &Bench, library: Library) -> Line {
    let source = leak(Source::new(2, Duration::from_millis(100)));
    let fleet = library.instances(8, &bench.url());
    let read = move |caller: usize, id| async move {
        let record = fleet[caller % fleet.len()].read(source, id).await.unwrap();
        assert_eq!(record.id, id);
    };
    // Opens the connections.
    block_on(join_all(
        (0..fleet.len()).map(|caller| read(caller, FIRST_ID)),
    ));

    let (before, started) = (loads(), Instant::now());
    let callers = (0..1_000).map(|caller| tokio::spawn(read(caller, FIRST_ID + 1)));
    block_on(join_all(callers))
        .into_iter()
        .for_each(Result::unwrap);
    Line::new([
        library.name(),
        &count(loads() - before),
        &duration(started.elapsed()),
    ])
}

fn frozen(bench: &Bench, library: Library) -> Line {
    const CALLS: u64 = 10;
    let source = Source::new(CALLS + 1, Duration::ZERO);
    let instance = &library.instances(1, &bench.url())[0];
    block_on(instance.read(&source, FIRST_ID)).unwrap();
    block_on(instance.flush());
    assert!(
        bench.server().command::<u64>(&["DBSIZE"]) > 0,
        "Redis was not in use"
    );

    bench.server().freeze();
    let (mut waits, mut failed) = (Vec::new(), 0);
    for id in FIRST_ID + 1..=FIRST_ID + CALLS {
        let started = Instant::now();
        failed += u64::from(block_on(instance.read(&source, id)).is_err());
        waits.push(started.elapsed());
    }
    Line::new([
        library.name(),
        &duration(waits[0]),
        &duration(percentile(&waits, 50)),
        &duration(waits.iter().sum()),
        &count(failed),
    ])
}
