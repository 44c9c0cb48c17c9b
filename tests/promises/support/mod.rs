//! A small service to test with: instances of a cache in front of one database.

mod app;
mod database;
mod fleet;
pub mod log;
mod users;
pub mod worker;

use std::time::{Duration, Instant};

pub use self::app::App;
pub use self::database::{Database, Failure, Row, Rows, row};
pub use self::fleet::Fleet;
pub use self::users::{first_user, rename, user, user_in_memory, user_in_redis, users};
pub use cache_runtime::{cached, invalidates};
pub use cache_tests::{Links, eventually};

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3_600);

pub fn first_ids(count: u64) -> Vec<u64> {
    (0..count).collect()
}

/// Awaits something that a fault would leave waiting for ever.
pub async fn soon<F: IntoFuture>(future: F) -> F::Output {
    let limited = tokio::time::timeout(cache_tests::PATIENCE, future);
    limited.await.expect("this should not be waiting")
}

/// The output of `future`, and how long it took.
pub async fn timed<F: Future>(future: F) -> (F::Output, Duration) {
    let start = Instant::now();
    (future.await, start.elapsed())
}

/// Runs `future` until `moment` has come, and drops it there.
pub async fn drop_at(moment: impl Future<Output = ()>, future: impl Future) {
    tokio::select! {
        _ = future => panic!("it finished before it could be dropped"),
        () = moment => {}
    }
}

/// Polls `future` at most `polls` times, with time for a round trip after each, and drops it.
pub async fn drop_after_polls(polls: u64, future: impl Future) {
    let mut future = std::pin::pin!(future);
    for _ in 0..polls {
        if futures_util::future::poll_immediate(&mut future)
            .await
            .is_some()
        {
            return;
        }
        tokio::time::sleep(10 * MILLISECOND).await;
    }
}
