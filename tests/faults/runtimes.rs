//! Callers' runtimes that end, rest or block, and processes that stop.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake};
use std::thread::ThreadId;
use std::time::Duration;

use cache_tests::{Links, Process, Relay, Server, eventually, wait_until};
use futures_executor::block_on;
use tokio::runtime::{Builder, Runtime};

use crate::support::{App, BOUND, assert_caching, at, child_input, ids, new_id, this_test_again};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn a_cache_outlives_each_runtime_that_uses_it() {
    let server = Server::start();
    let (a, b) = runtime().block_on(App::pair_on(&server));
    for _ in 0..20 {
        runtime().block_on(assert_caching(&a, &b));
    }
    assert_eq!(b.redis_stats().errors, 0, "a dead connection was tried");
    // Each instance keeps up to three on the background thread, and the count takes one.
    wait_until("the connections of ended runtimes are closed", || {
        server
            .info("connected_clients")
            .unwrap()
            .parse::<u32>()
            .unwrap()
            <= 7
    });
}

#[test]
fn an_idle_runtime_holds_up_no_other() {
    let server = Server::start();
    let idle = runtime();
    let (a, b) = idle.block_on(App::pair_on(&server));
    idle.block_on(b.hold("1"));
    // The write-back of this one is still to be sent when its runtime stops being driven.
    idle.block_on(b.read_redis("2"));

    runtime().block_on(async {
        assert_caching(&a, &b).await;
        b.hold("2").await;
        a.write("1").await;
        b.assert_reads_within_bound("1", 1).await;
    });
    idle.block_on(assert_caching(&a, &b));
}

#[tokio::test]
async fn a_blocked_runtime_serves_nothing_stale_and_keeps_its_memory() {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    b.hold("written").await;
    b.hold("kept").await;

    let heard = b.stats().invalidations_received;
    std::thread::spawn(move || runtime().block_on(a.write("written")))
        .join()
        .unwrap();
    wait_until("the message arrives", || {
        b.stats().invalidations_received > heard
    });
    std::thread::sleep(2 * BOUND);

    assert_eq!(b.read("written").await, 1);
    let loads = b.loads();
    b.read("kept").await;
    assert_eq!(b.loads(), loads);
}

/// Blocks one thread in the first wake that it makes, and passes on those of the others.
struct Trap {
    victim: ThreadId,
    release: Arc<Mutex<mpsc::Receiver<()>>>,
    woken_by_another: AtomicBool,
}

impl Wake for Trap {
    fn wake(self: Arc<Self>) {
        if std::thread::current().id() == self.victim {
            let _released = self.release.lock().unwrap().recv();
        } else {
            self.woken_by_another.store(true, SeqCst);
        }
    }
}

#[test]
fn answers_reach_their_callers_although_the_worker_that_got_them_is_blocked() {
    let server = Server::start();
    let usual = runtime();
    let (a, b) = usual.block_on(App::pair_on(&server));
    // One wave, and several.
    for ids in [ids(4), ids(64)] {
        for id in &ids {
            usual.block_on(a.hold(id));
        }
        let before = b.stats();
        let blocked = runtime();
        let ((release, released), (go, gone)) = (mpsc::channel(), mpsc::channel());
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let context = blocked.handle().clone();
        let worker = std::thread::spawn(move || gone.recv().map(|()| blocked.block_on(stopped)));

        let (_context, released) = (context.enter(), Arc::new(Mutex::new(released)));
        let start = |id| {
            let trap = Arc::new(Trap {
                victim: worker.thread().id(),
                release: Arc::clone(&released),
                woken_by_another: AtomicBool::new(false),
            });
            let (mut call, waker) = (Box::pin(b.read_redis(id)), Arc::clone(&trap).into());
            let first = call.as_mut().poll(&mut Context::from_waker(&waker));
            assert!(first.is_pending());
            (call, trap)
        };
        let calls: Vec<_> = ids.iter().map(String::as_str).map(start).collect();
        go.send(()).unwrap();
        let all_woken = || {
            calls
                .iter()
                .all(|(_, trap)| trap.woken_by_another.load(SeqCst))
        };
        wait_until("every caller is woken", all_woken);

        for (call, _) in calls {
            block_on(call);
        }
        let after = b.stats();
        assert_eq!(after.redis_hits - before.redis_hits, ids.len() as u64);
        drop((release, stop));
        let _stopped = worker.join().unwrap();
    }
}

#[test]
fn an_invalidation_outlives_the_runtime_of_its_write() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let reading = runtime();
    let (a, b) = reading.block_on(App::pair(at(&relay.url()), at(&server.url())));
    reading.block_on(b.hold("1"));

    relay.cut(Links::All);
    let version = runtime().block_on(a.write("1"));
    relay.heal();
    reading.block_on(eventually("the write arrives", async || {
        b.read("1").await == version
    }));
}

/// `run` drives a future in some unusual way, and the cache still works in both directions.
fn assert_works_on(run: impl Fn(std::pin::Pin<Box<dyn Future<Output = u64> + '_>>) -> u64) {
    let server = Server::start();
    let usual = runtime();
    let (a, b) = usual.block_on(App::pair_on(&server));
    wait_until("a Redis hit", || {
        let id = &new_id();
        usual.block_on(a.hold(id));
        run(Box::pin(b.read(id)));
        b.stats().redis_hits > 0
    });

    usual.block_on(a.hold("1"));
    let version = run(Box::pin(b.write("1")));
    assert_eq!(usual.block_on(a.read_redis("1")), version);
    assert_eq!(run(Box::pin(b.read("1"))), version);

    // The caller now finds its connection closed.
    run(Box::pin(b.read_redis("1")));
    server.command::<u64>(&["CLIENT", "KILL", "TYPE", "normal"]);
    let hits = b.stats().redis_hits;
    wait_until("a Redis hit on a new connection", || {
        assert_eq!(run(Box::pin(b.read_redis("1"))), version);
        b.stats().redis_hits > hits
    });
}

#[test]
fn calls_need_no_tokio_runtime() {
    assert_works_on(|call| block_on(call));
}

#[test]
fn calls_need_no_timers_or_sockets_from_their_runtime() {
    let bare = Builder::new_current_thread().build().unwrap();
    assert_works_on(|call| bare.block_on(call));
}

#[test]
fn a_paused_tokio_clock_is_not_taken_for_a_timeout() {
    let paused = Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap();
    assert_works_on(|call| paused.block_on(call));
}

/// Holds row 1, and then answers each line of its input with the version that the cache gives.
/// Its own table stands in for the shared one, and moves on by a version for each line.
fn answer_reads(url: &str) {
    let (runtime, app) = (runtime(), App::new(at(url)));
    runtime.block_on(app.until_ready());
    runtime.block_on(app.hold("1"));
    println!("version 0");
    for _ in std::io::stdin().lines() {
        app.commit("1");
        println!("version {}", runtime.block_on(app.read("1")));
    }
}

#[test]
fn a_paused_process_does_not_trust_its_memory_when_it_wakes() {
    if let Some(url) = child_input() {
        return answer_reads(&url);
    }
    let server = Server::start();
    let relay = Relay::to(&server);
    let mut command = this_test_again(&relay.url());
    let mut child = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let lines = BufReader::new(child.stdout()).lines().map(Result::unwrap);
    let mut answers = lines.filter(|line| line.starts_with("version"));
    assert_eq!(answers.next().unwrap(), "version 0");

    child.freeze();
    // Otherwise the message would be waiting, and might be read in time by luck.
    relay.stall(Links::Subscribers);
    runtime().block_on(async {
        let writer = App::new(at(&server.url()));
        writer.write("1").await;
        writer.until_flushed().await;
    });
    std::thread::sleep(BOUND);
    writeln!(child.stdin(), "read").unwrap();
    child.thaw();
    assert_eq!(answers.collect::<Vec<_>>(), ["version 1"]);
}

#[tokio::test]
async fn dropping_the_last_handle_closes_every_connection() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let app = App::new(at(&relay.url()));
    let last = app.clone();
    app.hold("1").await;

    drop(app);
    last.hold("2").await;
    drop(last);
    eventually("the connections are closed", async || {
        relay.open(Links::All) == 0
    })
    .await;
    let accepted = relay.accepted();
    tokio::time::sleep(BOUND).await;
    assert_eq!(relay.accepted(), accepted, "a task still reconnects");
}

#[tokio::test]
async fn dropping_the_last_handle_gives_queued_invalidations_a_last_try() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let (a, b) = App::pair(at(&relay.url()), at(&server.url())).await;
    b.hold("1").await;

    relay.cut(Links::All);
    let version = a.write("1").await;
    // Long enough for the next retry to be far off.
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(a.redis_stats().invalidations_pending > 0);
    relay.heal();
    drop(a);
    eventually("the write arrives", async || b.read("1").await == version).await;
}

#[tokio::test]
async fn a_cache_dropped_in_an_outage_stops_trying() {
    let server = Server::start();
    let relay = Relay::to(&server);
    relay.cut(Links::All);
    App::new(at(&relay.url())).write("1").await;
    eventually("the attempts stop", async || {
        let accepted = relay.accepted();
        tokio::time::sleep(3 * BOUND).await;
        relay.accepted() == accepted
    })
    .await;
}
