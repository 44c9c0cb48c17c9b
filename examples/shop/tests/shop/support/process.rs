use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use cache_tests::{Process, Scratch, eventually};
use serde_json::Value;
use shop::demo::Client;

/// Keeps the developer's own database, Redis and settings away from a shop.
pub fn clean(command: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text == "DATABASE_URL" || text == "REDIS_URL" || text.starts_with("CACHE_RUNTIME_") {
            command.env_remove(name);
        }
    }
    command
}

/// A `shop --serve` process.
pub struct Shop {
    pub http: Client,
    _process: Process,
    _temporary_files: Scratch,
}

impl Shop {
    /// Returns once the shop serves and, if it has a Redis, is subscribed to it.
    pub async fn start(variables: &[(&str, &str)]) -> Self {
        let scratch = Scratch::create();
        let mut process = Process::spawn(
            clean(&mut Command::new(env!("CARGO_BIN_EXE_shop")))
                .args(["--serve", "127.0.0.1:0"])
                .env("TMPDIR", scratch.path())
                // A busy machine must not make a healthy Redis look down.
                .env("CACHE_RUNTIME_TIMEOUT", "5s")
                .envs(variables.iter().copied())
                .stdout(Stdio::piped())
                .stderr(Stdio::inherit()),
        );
        let mut line = String::new();
        BufReader::new(process.stdout())
            .read_line(&mut line)
            .unwrap();
        let (_, address) = line.trim().split_once("http://").expect("the shop starts");
        let http = Client::new(address.parse().unwrap());
        let shop = Self {
            http,
            _process: process,
            _temporary_files: scratch,
        };
        shop.connected().await;
        shop
    }

    pub async fn connected(&self) {
        eventually("the shop has its Redis", async || {
            let redis = &self.get("/stats").await["redis"];
            redis.is_null() || (redis["subscribed"] == true && redis["breaker_open"] == false)
        })
        .await;
    }

    pub async fn get(&self, path: &str) -> Value {
        self.http.get(path).await.unwrap()
    }

    pub async fn count(&self, namespace: &str, counter: &str) -> u64 {
        let stats = self.get("/stats").await;
        let counters = &stats["namespaces"][namespace];
        if counters.is_null() {
            return 0;
        }
        counters[counter].as_u64().expect("a counter of that name")
    }
}
