//! Builds envelopes from the manual alone, so that the manual and the code cannot drift apart.

use std::time::Duration;

use cache_runtime::Lookup;
use cache_tests::Server;
use sha2::{Digest, Sha256};

use crate::{builder, connect, only_value_key, read};

const DIGEST: &str = "19d9cf7433d0f76e43174763d8060366";

fn bound_token(server: &Server, stamp: &str) -> u64 {
    let info: String = server.command(&["INFO", "server", "replication"]);
    let field = |name| {
        info.lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
    };
    let identity = Sha256::digest([field("run_id:"), field("master_replid2:")].concat());
    let stored: String = server.command(&["GET", &format!("cache:@{stamp}")]);
    u64::from_str_radix(&stored, 16).unwrap() ^ u64::from_be_bytes(*identity.first_chunk().unwrap())
}

fn fingerprint(server: &Server) -> [u8; 8] {
    let start = u64::from_str_radix(&DIGEST[..16], 16).unwrap().swap_bytes();
    let mix = |hash: u64, stamp| {
        (hash.rotate_left(5) ^ bound_token(server, stamp)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    ["below:user", "at:user:42"]
        .into_iter()
        .fold(start, mix)
        .to_le_bytes()
}

fn outline(message_pack: &[u8]) -> Vec<u8> {
    let len = u32::try_from(message_pack.len()).unwrap();
    let sum: u32 = message_pack.iter().copied().map(u32::from).sum();
    [len.to_le_bytes(), sum.to_le_bytes()].concat()
}

/// Stores `user:42` as another implementation would, resting on one further stamp.
pub(crate) fn plant(
    server: &Server,
    message_pack: &[u8],
    codec_and_compression: [u8; 2],
    plain_len: u32,
    payload: &[u8],
) {
    for (stamp, token) in [
        ("below:user", "00000000000000aa"),
        ("at:user:42", "fedcba9876543210"),
        ("at:team:1", "0123456789abcdef"),
    ] {
        server.command::<()>(&["SET", &format!("cache:@{stamp}"), token, "EX", "600"]);
    }
    let envelope = [
        b"CR\x01".as_slice(),
        &fingerprint(server),
        b"a serial",
        &600_000_u64.to_le_bytes(),
        &0_u64.to_le_bytes(),
        &outline(message_pack),
        &codec_and_compression,
        &plain_len.to_le_bytes(),
        &1_u16.to_le_bytes(),
        &bound_token(server, "at:team:1").to_le_bytes(),
        b"\x09\x00at:team:1",
        payload,
    ];
    let key = format!("cache:@value:user:42:{{{DIGEST}}}");
    redis::cmd("SET")
        .arg(key)
        .arg(envelope.concat())
        .arg("EX")
        .arg(600)
        .exec(&mut server.connection().unwrap())
        .unwrap();
}

#[tokio::test]
async fn what_is_written_is_the_documented_envelope() {
    let server = Server::start();
    let cache = connect(builder(&server)).await;
    let users = cache.handle::<u64, String>("user", "name");
    let users = users
        .ttl(Duration::from_secs(30))
        .jitter(Duration::ZERO)
        .stale_if_error(Duration::from_secs(5));
    read(&users, &42, "Ada").await;
    cache.flush().await.unwrap();

    let key = only_value_key(&server);
    assert_eq!(key, format!("cache:@value:user:42:{{{DIGEST}}}"));
    let stored: Vec<u8> = server.command(&["GET", &key]);
    let expected = [
        b"CR\x01".as_slice(),
        &fingerprint(&server),
        &stored[11..19],
        &30_000_u64.to_le_bytes(),
        &5_000_u64.to_le_bytes(),
        &outline(b"\xa3Ada"),
        b"\0\0",
        b"\x05\0\0\0",
        b"\0\0",
        b"\"Ada\"",
    ];
    assert_eq!(stored, expected.concat());
}

#[tokio::test]
async fn an_envelope_of_format_one_opens_and_goes_with_its_inherited_stamp() {
    let server = Server::start();
    plant(&server, b"\xa3Ada", [0, 0], 5, b"\"Ada\"");
    let cache = connect(builder(&server)).await;
    let users = cache.handle::<u64, String>("user", "name");

    assert_eq!(users.get(&42).await, Lookup::Hit("Ada".into()));
    assert_eq!(cache.stats().namespace("user").redis_hits, 1);
    cache.invalidate("team", 1).await.unwrap();
    assert_eq!(users.get(&42).await, Lookup::Miss);
}
