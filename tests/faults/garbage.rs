//! Input that is huge, and bytes in Redis that we did not write.

use cache_runtime::{Cache, cached};
use cache_tests::{Server, eventually};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{App, Growth, MIB, alone, assert_caching};

const HUGE: usize = 100_000_000;
const CHANNEL: &str = "cache:@invalidate:0";

#[cached(ns = "blob", ttl = "1h", cache = cache, skip(cache))]
async fn huge_value(cache: &Cache, id: u32) -> String {
    "x".repeat(HUGE)
}

#[cached(ns = "blob", ttl = "1h", cache = cache, skip(cache))]
async fn last_letter(cache: &Cache, text: &str) -> Option<char> {
    text.chars().next_back()
}

/// Whatever `calls` handles is copied a few times at most, and stays neither in memory nor in Redis.
async fn assert_leaves_nothing(calls: impl AsyncFnOnce(&Cache)) {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    let growth = Growth::from_now();
    calls(&a.cache).await;
    eventually("the memory is freed", async || growth.now() < 16 * MIB).await;
    assert!(
        growth.peak() < 4 * HUGE,
        "the heap grew by {}",
        growth.peak()
    );
    let received: usize = server
        .info("total_net_input_bytes")
        .unwrap()
        .parse()
        .unwrap();
    assert!(received < MIB, "Redis was sent {received} bytes");
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn a_huge_value_is_returned_and_kept_nowhere() {
    alone(assert_leaves_nothing(async |cache| {
        for id in 0..2 {
            assert_eq!(huge_value(cache, id).await.len(), HUGE);
        }
        assert_eq!(cache.stats().namespace("blob").unshared, 2);
    }))
    .await;
}

#[tokio::test]
async fn a_huge_argument_is_told_apart_and_not_kept() {
    alone(assert_leaves_nothing(async |cache| {
        let mut text = "x".repeat(HUGE);
        for letter in ['a', 'b'] {
            text.pop();
            text.push(letter);
            assert_eq!(last_letter(cache, &text).await, Some(letter));
        }
    }))
    .await;
}

fn garbage() -> Vec<Vec<u8>> {
    let mut rng = StdRng::seed_from_u64(5);
    let random = [1, 8, 16, 100].map(|length| (0..length).map(|_| rng.random()).collect());
    let chosen = [
        vec![],
        vec![0; 64],
        vec![0xff; 64],
        b"null".to_vec(),
        vec![b'['; MIB],
    ];
    random.into_iter().chain(chosen).collect()
}

/// Spoils the keys of one kind, then expects right answers and a repair.
async fn assert_repairs(server: &Server, app: &App, kind: &str, spoil: impl Fn(&str)) {
    app.hold("1").await;
    let version = app.commit("1");
    let keys = server.keys(&format!("cache:{kind}:*"));
    assert!(!keys.is_empty(), "no {kind} key");
    for key in &keys {
        spoil(key);
    }
    assert_eq!(app.read_redis("1").await, version, "garbage in {kind}");
    app.hold("1").await;
    let version = app.write("1").await;
    app.assert_reads("1", version).await;
}

#[tokio::test]
async fn garbage_in_an_entry_or_a_stamp_is_a_miss_and_gets_repaired() {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    for kind in ["@value", "@at", "@below"] {
        for bytes in garbage() {
            let overwrite = |key: &str| server.command(&[b"SET", key.as_bytes(), &bytes]);
            assert_repairs(&server, &a, kind, overwrite).await;
        }
        let make_a_list = |key: &str| {
            server.command::<()>(&["DEL", key]);
            server.command::<()>(&["RPUSH", key, "x"]);
        };
        assert_repairs(&server, &a, kind, make_a_list).await;
    }
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn garbage_in_a_lease_does_not_hold_up_loads_for_ever() {
    let server = Server::start();
    let (a, _) = App::pair_on(&server).await;
    a.hold("1").await;
    let entries = server.keys("cache:@value:*");
    for (entry, command) in entries
        .iter()
        .flat_map(|entry| [(entry, "SET"), (entry, "RPUSH")])
    {
        let lease = entry.replace("@value", "@lease");
        server.command::<()>(&["DEL", &lease]);
        server.command::<()>(&[command, &lease, "garbage"]);
        let version = a.write("1").await;
        a.assert_reads("1", version).await;
        a.hold("1").await;
    }
}

#[tokio::test]
async fn a_huge_entry_in_redis_is_a_miss_and_gets_repaired() {
    alone(async {
        let server = Server::start();
        let (a, _) = App::pair_on(&server).await;
        let growth = Growth::from_now();
        let inflate = |key: &str| server.command(&["SETRANGE", key, &HUGE.to_string(), "x"]);
        assert_repairs(&server, &a, "@value", inflate).await;
        eventually("the reply is freed", async || growth.now() < 16 * MIB).await;
    })
    .await;
}

#[tokio::test]
async fn a_message_that_cannot_be_read_drops_all_memory() {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    let almost = ["1", "2 0 other:1", "1 0", "row:2"].map(|text| text.as_bytes().to_vec());
    for message in garbage().into_iter().chain(almost) {
        b.hold("1").await;
        let version = b.commit("1");
        // As a writer of some future version would: the stamps go, and the message is strange.
        server.command::<()>(&["FLUSHALL"]);
        server.command::<()>(&[b"PUBLISH", CHANNEL.as_bytes(), &message]);
        let what = format!("{:?} drops the row", &message[..message.len().min(16)]);
        eventually(&what, async || b.read("1").await == version).await;
    }
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn a_flood_of_messages_about_unknown_namespaces_leaves_nothing_behind() {
    alone(async {
        let server = Server::start();
        let (a, b) = App::pair_on(&server).await;
        assert_caching(&a, &b).await;
        let growth = Growth::from_now();
        for message in 0..100 {
            let paths = (0..1_000).map(|path| format!("unknown{message}x{path}:1"));
            let message = format!("1 0 {}", paths.collect::<Vec<_>>().join(" "));
            server.command::<()>(&["PUBLISH", CHANNEL, &message]);
        }
        // Messages arrive in order, so after this the flood has been read.
        assert_caching(&a, &b).await;
        assert!(growth.now() < MIB, "the heap grew by {}", growth.now());
        assert!(b.cache.stats().namespaces.len() < 10);
    })
    .await;
}
