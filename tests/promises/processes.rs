//! Instances that share nothing but Redis. `--nocapture` shows the times that were measured.

use std::time::{Duration, Instant, SystemTime};

use crate::support::worker::{Order, Report, Workers};
use crate::support::{Fleet, MILLISECOND, SECOND};

const PROCESSES: usize = 8;
const CALLERS: usize = 125;

fn workers(count: usize) -> (Fleet, Workers) {
    let fleet = Fleet::new();
    let workers = Workers::ready(count, &fleet.redis.endpoint(), &fleet.prefix);
    (fleet, workers)
}

/// Has every worker read one cold key, and gives the only one that loads during `quiet`.
fn stampede(workers: &mut Workers, quiet: Duration) -> usize {
    workers.order_all(&Order::Read(CALLERS));
    sole_loader(workers, quiet).0
}

fn sole_loader(workers: &Workers, quiet: Duration) -> (usize, Instant) {
    let (loader, report) = workers.next();
    let began = Instant::now();
    assert_eq!(report, Report::Loading);
    assert_eq!(workers.next_within(quiet), None, "only one process loads");
    (loader, began)
}

/// Ends the load, and gives the time until the slowest caller of `count` workers was back.
fn answer(workers: &mut Workers, loader: usize, count: usize) -> Duration {
    let ended = SystemTime::now();
    workers.order(loader, &Order::Answer(Some(7)));
    let waits = (0..count).map(|_| match workers.next().1 {
        Report::Done(results, back) if results == [Some(7)] => back.duration_since(ended).unwrap(),
        other => panic!("every caller should get the one result, not {other:?}"),
    });
    waits.max().unwrap()
}

#[test]
fn a_thousand_callers_in_eight_processes_make_one_load() {
    let (_fleet, mut workers) = workers(PROCESSES);
    let loader = stampede(&mut workers, 300 * MILLISECOND);
    let slowest = answer(&mut workers, loader, PROCESSES);
    println!("the slowest caller was back {slowest:?} after the load");
}

#[test]
fn a_load_that_outlasts_its_first_lease_is_not_repeated() {
    let (_fleet, mut workers) = workers(PROCESSES);
    let loader = stampede(&mut workers, 4 * SECOND);
    let slowest = answer(&mut workers, loader, PROCESSES);
    println!("the slowest caller was back {slowest:?} after the long load");
}

#[test]
fn one_process_takes_over_from_a_loader_that_is_killed() {
    let (fleet, mut workers) = workers(PROCESSES);
    let first = stampede(&mut workers, 300 * MILLISECOND);
    let lease = fleet.keys("lease").pop().unwrap();
    assert!(fleet.time_left(&lease) < 3 * SECOND);

    let killed = Instant::now();
    workers.kill(first);
    let (second, began) = sole_loader(&workers, 300 * MILLISECOND);
    println!("another process took over after {:?}", began - killed);
    answer(&mut workers, second, PROCESSES - 1);
}

#[test]
fn a_slow_load_in_one_process_does_not_outlive_a_write_in_another() {
    for old in [Some(1), None] {
        let (_fleet, mut workers) = workers(3);
        let (reader, writer, newcomer) = (0, 1, 2);
        assert_eq!(workers.ask(reader, &Order::Read(1)), Report::Loading);
        assert_eq!(workers.ask(writer, &Order::Invalidate), Report::Invalidated);
        assert_eq!(workers.ask(reader, &Order::Answer(old)).results(), [old]);

        assert_eq!(workers.ask(writer, &Order::Read(1)), Report::Loading);
        assert_eq!(
            workers.ask(writer, &Order::Answer(Some(2))).results(),
            [Some(2)]
        );
        assert_eq!(workers.ask(newcomer, &Order::Read(1)).results(), [Some(2)]);
        cache_tests::wait_until("the reader has heard", || {
            workers.ask(reader, &Order::Read(1)).results() == [Some(2)]
        });
    }
}

#[test]
fn equal_maps_are_one_entry_in_every_process_under_a_key_that_never_changes() {
    let (fleet, mut workers) = workers(2);
    let mut filters: Vec<_> = (0..20).map(|n| (format!("filter{n}"), n)).collect();
    assert_eq!(
        workers.ask(0, &Order::Search(filters.clone())),
        Report::Loading
    );
    workers.ask(0, &Order::Answer(Some(7)));

    filters.reverse();
    assert_eq!(workers.ask(1, &Order::Search(filters)).results(), [Some(7)]);
    assert_eq!(
        fleet.value_key(),
        format!(
            "{}:@value:remote:7:{{45dc082ec3409ce90938c29aac43713f}}",
            fleet.prefix
        )
    );
}
