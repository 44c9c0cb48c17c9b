//! What the cache tells `tracing`.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cache_runtime::{Cache, Handle, Tier, testing};
use cache_tests::{PATIENCE, Server};
use tracing::Instrument;
use tracing_subscriber::fmt::format::FmtSpan;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Log {
    /// The only line with this text since the last call.
    fn take_line(&self, text: &str) -> String {
        let log = String::from_utf8(std::mem::take(&mut self.0.lock().unwrap())).unwrap();
        assert!(!log.contains("secret"), "{log}");
        let lines: Vec<_> = log.lines().filter(|line| line.contains(text)).collect();
        assert_eq!(lines.len(), 1, "{log}");
        lines[0].to_owned()
    }
}

async fn load(users: &Handle<str, String>) {
    let load = || async { Ok::<_, ()>(Some("secret value".to_owned())) };
    users.get_or_load("secret key", load).await.unwrap();
}

// One test, because the subscriber is the process's.
#[tokio::test]
async fn spans_and_the_reasons_for_misses_hold_no_argument_or_value() {
    let log = Log::default();
    let writer = log.clone();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_span_events(FmtSpan::CLOSE)
        .with_ansi(false)
        .with_writer(move || writer.clone())
        .init();
    let assert_reason = |reason: &str| {
        let line = log.take_line("cache miss");
        assert!(
            line.ends_with(&format!(
                r#"namespace="user" function="name" reason="{reason}""#
            )),
            "{line}"
        );
    };

    let test = testing::isolate();
    // The window keeps the expired entry from being swept out before it is asked for.
    let users = test
        .cache()
        .handle("user", "name")
        .stale_if_error(Duration::from_secs(600));
    load(&users)
        .instrument(tracing::info_span!("request"))
        .await;
    let line = log.take_line("cache.load");
    assert!(
        line.contains(
            r#"request:cache.load{namespace="user" function="name" entries=1 outcome="ok"}"#
        ),
        "{line}"
    );
    test.advance(Duration::from_secs(60));
    load(&users).await;
    assert_reason("expired");

    let server = Server::start();
    let cache = Cache::builder()
        .redis(server.url())
        .timeout(PATIENCE)
        .build()
        .unwrap();
    cache.ready().await.unwrap();
    let users = cache.handle("user", "name").tier(Tier::Redis);
    load(&users).await;
    assert_reason("absent");

    cache.flush().await.unwrap();
    cache.invalidate("user", "secret key").await.unwrap();
    let line = log.take_line("cache.invalidate");
    assert!(
        line.contains(r#"cache.invalidate{namespace="user" paths=1}"#),
        "{line}"
    );
    load(&users).await;
    assert_reason("invalidated");

    cache.flush().await.unwrap();
    server.command::<()>(&["SET", &server.keys("*@value*")[0], "secret garbage"]);
    load(&users).await;
    assert_reason("undecodable");

    server.kill();
    load(&users).await;
    assert_reason("redis down");
}
