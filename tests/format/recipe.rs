use std::process::Command;

use cache_runtime::Lookup;
use cache_tests::{Server, eventually};

use crate::{builder, connect, read};

#[tokio::test]
async fn the_documented_redis_cli_recipe_reaches_every_instance() {
    let server = Server::start();
    let mut fleet = Vec::new();
    for _ in 0..3 {
        let cache = connect(builder(&server)).await;
        let users = cache.handle::<u64, String>("user", "name");
        for id in [42, 43] {
            assert_eq!(read(&users, &id, "old").await, "old");
        }
        fleet.push((cache, users));
    }

    let manual = include_str!("../../docs/redis-format.md");
    let recipe = manual
        .split("```")
        .find_map(|block| block.strip_prefix("sh\n"))
        .unwrap();
    let script = recipe.replace("redis-cli", &format!("redis-cli -e -p {}", server.port()));
    assert!(
        Command::new("sh")
            .args(["-ec", &script])
            .output()
            .unwrap()
            .status
            .success()
    );

    for (cache, users) in &fleet {
        eventually("the message arrives", async || {
            cache.stats().namespace("user").invalidations_received == 1
        })
        .await;
        assert_eq!(users.get(&42).await, Lookup::Miss);
        assert_eq!(users.get(&43).await, Lookup::Hit("old".into()));
    }
}
