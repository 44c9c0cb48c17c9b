//! A server that answers, but refuses or forgets.

use cache_runtime::ErrorKind;
use cache_tests::{Links, PATIENCE, Relay, Server, eventually, wait_until};

use crate::support::{App, BOUND, assert_caching, assert_fails_open, at, ids};

fn configure(server: &Server, name: &str, value: &str) {
    server.command::<()>(&["CONFIG", "SET", name, value]);
}

/// While the server refuses, `ready` says why and a write is queued. Afterwards the write has
/// arrived, and caching resumes.
async fn assert_rides_out(
    server: &Server,
    kind: ErrorKind,
    begin: impl FnOnce(),
    end: impl FnOnce(),
) {
    let (a, b) = App::pair_on(server).await;
    b.hold("1").await;

    begin();
    a.until_failing(kind).await;
    let version = a.write("1").await;
    assert!(a.redis_stats().invalidations_pending > 0);
    a.assert_reads("1", version).await;
    b.assert_reads_within_bound("1", version).await;

    end();
    assert_caching(&a, &b).await;
    b.hold("1").await;
    b.assert_reads("1", version).await;
}

#[tokio::test]
async fn a_full_redis_still_serves_hits_and_takes_invalidations() {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    b.hold("1").await;
    b.hold("2").await;

    configure(&server, "maxmemory", "1");
    for id in ids(50) {
        assert_eq!(a.read(&id).await, 0);
    }
    a.until_failing(ErrorKind::OutOfMemory).await;
    let version = a.write("1").await;
    assert_eq!(a.redis_stats().invalidations_pending, 0);
    assert_eq!(b.read_redis("1").await, version);
    b.assert_reads_within_bound("1", version).await;
    b.hold("2").await;

    configure(&server, "maxmemory", "0");
    a.until_ready().await;
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn eviction_costs_misses_and_revives_nothing() {
    let server = Server::builder()
        .args(["--maxmemory-policy", "allkeys-random"])
        .start();
    let (a, b) = App::pair_on(&server).await;
    let used: u64 = server.info("used_memory").unwrap().parse().unwrap();
    configure(&server, "maxmemory", &(used + 300_000).to_string());

    let filler = "x".repeat(2_000);
    for round in 0..8 {
        for id in ids(60) {
            server.command::<()>(&["SET", &format!("other:{round}:{id}"), &filler]);
            b.read_redis(&id).await;
            let version = a.write(&id).await;
            a.until_flushed().await;
            assert_eq!(b.read_redis(&id).await, version);
        }
    }
    let evicted: u64 = server.info("evicted_keys").unwrap().parse().unwrap();
    assert!(evicted > 100, "only {evicted} keys were evicted");
    assert!(b.stats().redis_hits > 0);
}

#[tokio::test]
async fn a_loading_redis_is_waited_out() {
    let server = Server::builder().args(["--rdbcompression", "no"]).start();
    let fill = "for i = 1, 5000 do redis.call('SET', i, string.rep('x', 1024)) end";
    server.command::<()>(&["EVAL", fill, "0"]);
    let begin = || {
        server.snapshot();
        server.restart_with(&[
            "--key-load-delay",
            "20000",
            "--loading-process-events-interval-bytes",
            "1024",
        ]);
    };
    let end = || configure(&server, "key-load-delay", "0");
    assert_rides_out(&server, ErrorKind::Loading, begin, end).await;
}

#[tokio::test]
async fn a_primary_turned_read_only_is_not_believed() {
    let server = Server::start();
    let absent = Server::builder().reserve();
    let begin = || server.command(&["REPLICAOF", "127.0.0.1", &absent.port().to_string()]);
    let end = || server.command(&["REPLICAOF", "NO", "ONE"]);
    assert_rides_out(&server, ErrorKind::ReadOnly, begin, end).await;
}

#[tokio::test]
async fn a_primary_short_of_replicas_is_not_believed() {
    let server = Server::start();
    let require = |count| configure(&server, "min-replicas-to-write", count);
    assert_rides_out(
        &server,
        ErrorKind::Refused,
        || require("1"),
        || require("0"),
    )
    .await;
}

#[tokio::test]
async fn a_redis_that_may_not_delete_is_not_believed() {
    let server = Server::start();
    let allow = |rule| server.command(&["ACL", "SETUSER", "default", rule]);
    assert_rides_out(
        &server,
        ErrorKind::Permission,
        || allow("-del"),
        || allow("+del"),
    )
    .await;
}

#[tokio::test]
async fn a_redis_busy_with_a_script_is_waited_out() {
    let server = Server::builder()
        .args(["--busy-reply-threshold", "10"])
        .start();
    let mut connection = server.connection().unwrap();
    let script = cache_tests::redis::cmd("EVAL")
        .arg("while true do end")
        .arg(0)
        .get_packed_command();
    let begin = || connection.send_packed_command(&script).unwrap();
    let end = || server.command(&["SCRIPT", "KILL"]);
    assert_rides_out(&server, ErrorKind::Refused, begin, end).await;
}

#[tokio::test]
async fn a_redis_with_too_many_clients_is_tried_again() {
    let server = Server::start();
    let mut only_client = server.connection().unwrap();
    let mut allow = |count: u32| {
        let mut command = cache_tests::redis::cmd("CONFIG");
        command
            .arg("SET")
            .arg("maxclients")
            .arg(count)
            .exec(&mut only_client)
            .unwrap();
    };
    allow(1);
    let a = App::new(at(&server.url()));
    assert!(a.cache.ready().await.is_err());
    assert_fails_open(&a).await;
    allow(100);
    assert_caching(&a, &a.twin(at(&server.url()))).await;
}

#[tokio::test]
async fn a_server_that_closes_idle_connections_costs_no_hit() {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    b.hold("1").await;
    let clients = || {
        server
            .info("connected_clients")
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    let busy = clients();
    configure(&server, "timeout", "1");
    eventually("the idle connections are closed", async || {
        clients() <= busy - 2
    })
    .await;
    configure(&server, "timeout", "0");

    b.until_flushed().await;
    let loads = b.loads();
    b.read_redis("1").await;
    assert_eq!(b.loads(), loads);
    assert_caching(&a, &b).await;
}

/// The reader goes to Redis before its heartbeat can have told it that deletes are refused.
#[tokio::test]
async fn a_value_read_just_as_deletes_begin_to_fail_lasts_only_the_bound() {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    a.hold("1").await;
    a.until_flushed().await;

    configure(&server, "min-replicas-to-write", "1");
    let version = a.write("1").await;
    let bound = tokio::time::sleep(BOUND);
    tokio::time::sleep(BOUND / 20).await;
    b.read("1").await;
    bound.await;
    b.assert_reads("1", version).await;
}

#[tokio::test]
async fn a_write_after_flushall_still_drops_memory_copies() {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    b.hold("1").await;

    server.command::<()>(&["FLUSHALL"]);
    let loads = b.loads();
    b.read_redis("1").await;
    assert_eq!(b.loads(), loads + 1);
    let version = a.write("1").await;
    b.assert_reads_within_bound("1", version).await;
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn a_slow_subscriber_that_redis_cuts_off_forgets_its_memory() {
    let server = Server::start();
    configure(&server, "client-output-buffer-limit", "pubsub 64kb 0 0");
    let relay = Relay::to(&server);
    let (a, b) = App::pair(at(&server.url()), at(&relay.url())).await;
    b.hold("1").await;

    relay.stall(Links::Subscribers);
    let flood = "for i = 1, 10000 do redis.call('PUBLISH', ARGV[1], '1 0 other:1') end";
    server.command::<()>(&["EVAL", flood, "0", "cache:@invalidate:0"]);
    wait_until("Redis cuts the subscriber", || {
        server.log().contains("output buffer limits")
    });
    let version = a.write("1").await;
    relay.heal();

    b.assert_reads_within_bound("1", version).await;
    assert_caching(&a, &b).await;
    b.assert_reads("1", version).await;
}

#[tokio::test]
async fn a_subscription_that_gets_no_answer_holds_up_no_invalidation() {
    let server = Server::start();
    let reader = App::new(at(&server.url()));
    reader.hold("1").await;
    let relay = Relay::to(&server);
    relay.swallow(Links::Subscribers);
    // It would wait for the subscription for longer than the test does for the write.
    let writer = at(&relay.url()).timeout(10 * PATIENCE).build().unwrap();
    wait_until("the writer subscribes", || {
        relay.open(Links::Subscribers) > 0
    });

    let version = reader.commit("1");
    let delivery = tokio::time::timeout(PATIENCE, writer.invalidate("row", "1"));
    delivery.await.expect("the write was held up").unwrap();
    assert_eq!(reader.read_redis("1").await, version);
}

/// The default user may do anything, and `app` what the rules say.
fn restricted(rules: &str) -> (Server, String) {
    let server = Server::builder()
        .user("app", &format!("on >pw ~* {rules}"))
        .start();
    let url = format!("redis://app:pw@127.0.0.1:{}", server.port());
    (server, url)
}

#[tokio::test]
async fn without_channels_redis_is_used_and_memory_lasts_only_the_bound() {
    for rules in [
        "resetchannels +@all",
        "&* +@all -publish",
        "&* +@all -subscribe",
    ] {
        let (server, url) = restricted(rules);
        let a = App::new(at(&url));
        let b = a.twin(at(&url));
        a.until_failing(ErrorKind::Permission).await;
        b.hold("1").await;

        let version = a.write("1").await;
        assert_eq!(b.read_redis("1").await, version, "{rules}");
        b.assert_reads_within_bound("1", version).await;

        server.command::<()>(&["ACL", "SETUSER", "app", "&*", "+@all"]);
        a.until_ready().await;
        assert_caching(&a, &b).await;
    }
}

#[tokio::test]
async fn a_message_that_may_not_be_published_is_sent_once_it_may() {
    let (server, url) = restricted("&* +@all");
    let (a, b) = App::pair(at(&url), at(&server.url())).await;
    b.hold("1").await;

    server.command::<()>(&["ACL", "SETUSER", "app", "-publish"]);
    let version = a.commit("1");
    let error = a.cache.invalidate("row", "1").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Permission);
    assert_eq!(b.read_redis("1").await, version);

    server.command::<()>(&["ACL", "SETUSER", "app", "+publish"]);
    eventually("the other instance hears", async || {
        b.read("1").await == version
    })
    .await;
}

#[tokio::test]
async fn without_info_the_cache_works_and_ready_says_what_is_missing() {
    let (_server, url) = restricted("&* +@all -info");
    let a = App::new(at(&url));
    assert_caching(&a, &a.twin(at(&url))).await;
    let error = a.until_failing(ErrorKind::Permission).await;
    assert!(error.to_string().to_lowercase().contains("info"), "{error}");
}
