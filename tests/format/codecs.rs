use cache_runtime::{Codec, Lookup, Tier};
use cache_tests::Server;

use crate::envelope::plant;
use crate::{builder, connect, only_value_key, read};

#[tokio::test]
async fn instances_with_different_codecs_read_each_other() {
    let server = Server::start();
    let text = "all work and no play ".repeat(500);
    let settings = [
        (Codec::Json, None),
        (Codec::MessagePack, None),
        (Codec::Json, Some(1024)),
        (Codec::MessagePack, Some(1024)),
    ];
    let mut fleet = Vec::new();
    for (codec, threshold) in settings {
        let plain = builder(&server).codec(codec);
        fleet.push(
            connect(
                threshold
                    .into_iter()
                    .fold(plain, cache_runtime::Builder::compress_above),
            )
            .await,
        );
    }
    let handle = |cache: &cache_runtime::Cache| {
        cache
            .handle::<u64, String>("user", "name")
            .tier(Tier::Redis)
    };

    for (writer, (codec, threshold)) in fleet.iter().zip(settings) {
        handle(writer).set(&1, text.clone()).await.unwrap();
        writer.flush().await.unwrap();
        let stored: Vec<u8> = server.command(&["GET", &only_value_key(&server)]);
        assert_eq!(
            stored[43..45],
            [
                u8::from(codec != Codec::Json),
                u8::from(threshold.is_some())
            ]
        );
        assert_eq!(stored.len() < text.len() / 10, threshold.is_some());
        for reader in &fleet {
            assert_eq!(read(&handle(reader), &1, "loaded again").await, text);
        }
    }
    assert!(
        fleet
            .iter()
            .all(|cache| cache.stats().namespace("user").redis_hits == 4)
    );
}

#[tokio::test]
async fn a_value_under_the_threshold_is_not_compressed() {
    let server = Server::start();
    let cache = connect(builder(&server).compress_above(1024)).await;
    read(
        &cache.handle::<u64, String>("user", "name"),
        &1,
        &"a".repeat(1000),
    )
    .await;
    cache.flush().await.unwrap();
    assert_eq!(
        server.command::<Vec<u8>>(&["GET", &only_value_key(&server)])[44],
        0
    );
}

/// `MessagePack` for a string of 30 times `a`, as an LZ4 block: two literals, a match, five literals.
const PACKED: &[u8] = b"\x2f\xbea\x01\x00\x05\x50aaaaa";

#[tokio::test]
async fn decompression_stops_at_the_value_limit_and_at_the_declared_length() {
    let server = Server::start();
    let unpacked = [b"\xbe".as_slice(), &[b'a'; 30]].concat();
    for (limit, declared, expected) in [
        (31, 31, Lookup::Hit("a".repeat(30))),
        (30, 31, Lookup::Miss),
        (31, 20, Lookup::Miss),
        (31, u32::MAX, Lookup::Miss),
    ] {
        plant(&server, &unpacked, [1, 1], declared, PACKED);
        let cache = connect(builder(&server).max_value_bytes(limit)).await;
        assert_eq!(
            cache.handle::<u64, String>("user", "name").get(&42).await,
            expected
        );
        assert_eq!(
            cache.stats().namespace("user").undecodable,
            u64::from(expected == Lookup::Miss)
        );
    }
}
