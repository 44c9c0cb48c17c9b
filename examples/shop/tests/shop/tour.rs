//! What `cargo run -p shop` prints.

use std::process::Command;

use cache_tests::{Port, Server};

use crate::support::{Postgres, clean};

/// Runs under the open-file limit of a Mac's shell.
fn tour(variables: &[(&str, &str)]) -> String {
    let output = clean(&mut Command::new("sh"))
        .args([
            "-c",
            "ulimit -n 256 && exec \"$0\"",
            env!("CARGO_BIN_EXE_shop"),
        ])
        // A busy machine must not turn a hit into a miss.
        .env("CACHE_RUNTIME_TIMEOUT", "10s")
        .env("CACHE_RUNTIME_MAX_STALENESS", "30s")
        .env("CACHE_RUNTIME_NS_USER_AGAIN_AFTER", "0s")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// What the tour says the cache did, each time that it took `step`.
fn effects<'a>(printed: &'a str, step: &str) -> Vec<&'a str> {
    let lines = printed
        .lines()
        .filter_map(|line| line.trim().strip_prefix(step));
    lines.map(str::trim).collect()
}

fn assert_caches_and_invalidates(printed: &str) {
    let (miss, hit) = ("misses +1, loads +1", "memory_hits +1");
    let of = |step| effects(printed, step);
    assert_eq!(of("GET /users/1 -> \"User 1\""), [miss, hit], "{printed}");
    assert_eq!(of("GET /users/1 -> \"Ada\""), [miss], "{printed}");
    assert!(
        of("GET /bestsellers, 1,000 times")[0].ends_with(miss),
        "{printed}"
    );
    assert_eq!(
        of("GET /products?ids=1,2,3 -> \"Product 3\""),
        ["memory_hits +1, misses +2, loads +1"],
        "{printed}"
    );
    assert_eq!(of("GET /users/2/account -> 50")[1], hit, "{printed}");
    assert_eq!(of("GET /users/2/account -> 51").len(), 1, "{printed}");
    assert_eq!(printed.matches("without the cache").count(), 2, "{printed}");
}

#[test]
fn runs_with_nothing_installed() {
    let printed = tour(&[]);
    assert!(printed.contains("Set REDIS_URL"), "{printed}");
    assert_caches_and_invalidates(&printed);
}

#[tokio::test]
async fn runs_on_postgresql_and_redis() {
    let (postgres, redis) = (Postgres::start().await, Server::start());
    let printed = tour(&[
        ("DATABASE_URL", &postgres.url()),
        ("REDIS_URL", &redis.url()),
    ]);
    assert_caches_and_invalidates(&printed);

    assert_ne!(redis.keys("shop:@value:user:1:*"), [""; 0]);
    let db = sqlx::PgPool::connect(&postgres.url()).await.unwrap();
    let name = sqlx::query_scalar::<_, String>("SELECT name FROM users WHERE id = 1");
    assert_eq!(name.fetch_one(&db).await.unwrap(), "Ada");
}

#[test]
fn runs_while_redis_is_down() {
    let nobody_listens = Port::reserve();
    let url = format!("redis://127.0.0.1:{}", nobody_listens.number());
    let printed = tour(&[("REDIS_URL", &url), ("CACHE_RUNTIME_TIMEOUT", "250ms")]);
    assert!(printed.contains("Going on without Redis"), "{printed}");
    assert_caches_and_invalidates(&printed);
}
