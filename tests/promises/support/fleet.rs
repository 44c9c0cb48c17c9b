use std::time::Duration;

use cache_runtime::Builder;
use cache_tests::redis::{FromRedisValue, ToRedisArgs};
use cache_tests::{Deployment, Relay};

use super::{App, Database, SECOND, log};

/// Instances that share a database and a prefix of the shared Redis.
pub struct Fleet {
    pub redis: &'static Deployment,
    pub prefix: String,
    pub db: Database,
}

/// So long that a busy machine never makes a call fail open.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than any test waits, so that only a message can make an instance forget.
pub const MAX_STALENESS: Duration = Duration::from_secs(300);

impl Fleet {
    pub fn new() -> Self {
        log::capture();
        Self {
            redis: Deployment::shared(),
            prefix: format!("test{:08x}", rand::random::<u32>()),
            db: Database::default(),
        }
    }

    /// A fleet and two of its instances.
    pub async fn of_two() -> (Self, App, App) {
        let fleet = Self::new();
        let (a, b) = tokio::join!(fleet.instance(), fleet.instance());
        (fleet, a, b)
    }

    pub async fn instance(&self) -> App {
        self.instance_with(|builder| builder).await
    }

    pub async fn instance_with(&self, adjust: impl FnOnce(Builder) -> Builder) -> App {
        self.connect(self.redis.builder(), adjust).await
    }

    /// An instance whose links can be broken.
    pub async fn relayed(&self) -> (App, Relay) {
        self.relayed_with(|builder| builder).await
    }

    pub async fn relayed_with(&self, adjust: impl FnOnce(Builder) -> Builder) -> (App, Relay) {
        let relay = self.redis.relay();
        (
            self.connect(self.redis.builder_via(&relay), adjust).await,
            relay,
        )
    }

    /// A relayed instance that notices faults within a second.
    pub async fn watchful(&self) -> (App, Relay) {
        self.relayed_with(|builder| builder.timeout(SECOND).max_staleness(SECOND))
            .await
    }

    async fn connect(&self, builder: Builder, adjust: impl FnOnce(Builder) -> Builder) -> App {
        let builder = builder
            .prefix(self.prefix.as_str())
            .timeout(TIMEOUT)
            .max_staleness(MAX_STALENESS);
        let app = App {
            cache: adjust(builder).build().unwrap(),
            db: self.db.clone(),
        };
        app.until_ready().await;
        app
    }

    /// This fleet's Redis keys of one kind: `value`, `lease`, `at`, `below`, or `*`.
    pub fn keys(&self, kind: &str) -> Vec<String> {
        self.redis.keys(&format!("{}:@{kind}:*", self.prefix))
    }

    /// The key of the only value in Redis.
    #[track_caller]
    pub fn value_key(&self) -> String {
        let [key] = self.keys("value").try_into().expect("one value in Redis");
        key
    }

    /// Runs a command on `key`, on the server that holds it.
    pub fn command<T: FromRedisValue>(&self, name: &str, key: &str, rest: impl ToRedisArgs) -> T {
        let mut connection = self.redis.owner(key).connection().unwrap();
        cache_tests::redis::cmd(name)
            .arg(key)
            .arg(rest)
            .query(&mut connection)
            .unwrap()
    }

    /// How long `key` has left.
    pub fn time_left(&self, key: &str) -> Duration {
        let left: i64 = self.command("PTTL", key, None::<u8>);
        Duration::from_millis(
            left.try_into()
                .unwrap_or_else(|_| panic!("{key} has no expiry")),
        )
    }
}
