use cache_tests::Server;

use crate::{builder, connect, read};

fn sorted_keys(server: &Server) -> Vec<String> {
    let mut keys = server.keys("*");
    keys.sort();
    keys
}

#[tokio::test]
async fn keys_are_the_documented_ones() {
    let server = Server::start();
    let cache = connect(builder(&server)).await;
    read(&cache.handle("order", "page"), &(7_u64, 2_u32), "text").await;
    cache.flush().await.unwrap();

    assert_eq!(
        sorted_keys(&server),
        [
            "cache:@at:order:7:2",
            "cache:@below:order",
            "cache:@below:order:7",
            "cache:@value:order:7:2:{bff3a3df348fc60af029973ab73b9771}",
        ]
    );
    let token: String = server.command(&["GET", "cache:@below:order"]);
    assert!(token.len() == 16 && token.bytes().all(|digit| digit.is_ascii_hexdigit()));
}

#[tokio::test]
async fn reserved_characters_are_escaped_and_long_parts_digested() {
    let server = Server::start();
    let cache = connect(builder(&server).prefix("shop:eu@1")).await;
    let key = (
        "a:b {é}\n=#%".to_owned(),
        "a".repeat(1_000_000),
        -1.5,
        "fourth",
    );
    read(&cache.handle("my ns", "page"), &key, "text").await;

    // The digest is the SHA-256 of a million times `a`, a published test vector.
    let stamp = "shop:eu%401:@at:my%20ns:a%3Ab%20%7Bé%7D%0A%3D%23%25:#cdc76e5c9914fb9281a1c7e284d73e67:-1.5";
    assert_eq!(server.keys("*:@at:*"), [stamp]);
}

#[tokio::test]
async fn an_invalidation_deletes_and_publishes_as_documented() {
    let server = Server::start();
    let cache =
        connect(builder(&server).redis(format!("{}/3", server.url().trim_end_matches('/')))).await;
    let mut database = server.connection().unwrap();
    redis::cmd("SELECT").arg(3).exec(&mut database).unwrap();
    for kind in ["at", "below"] {
        for path in ["order", "order:7", "order:7:2", "order:7:2:1"] {
            redis::cmd("SET")
                .arg(format!("cache:@{kind}:{path}"))
                .arg(0)
                .exec(&mut database)
                .unwrap();
        }
    }
    let mut listener = server.connection().unwrap();
    let mut channel = listener.as_pubsub();
    channel.subscribe("cache:@invalidate:3").unwrap();

    cache.invalidate("order", (7, 2)).await.unwrap();

    let message: String = channel.get_message().unwrap().get_payload().unwrap();
    assert!(
        matches!(
            message.split(' ').collect::<Vec<_>>()[..],
            ["1", _, "order:7:2"]
        ),
        "{message}"
    );
    let mut left: Vec<String> = redis::cmd("KEYS").arg("*").query(&mut database).unwrap();
    left.sort();
    assert_eq!(
        left,
        [
            "cache:@at:order:7:2:1",
            "cache:@below:order",
            "cache:@below:order:7",
            "cache:@below:order:7:2:1"
        ]
    );
}
