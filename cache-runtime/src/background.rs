//! One thread for the whole process, on which every cache keeps its promises while the callers'
//! runtimes are idle, blocked or gone. Its timers also serve callers, whose own clock may be paused.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::time::{Sleep, Timeout};

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .thread_name("cache-runtime")
        .build()
        .expect("the system refused the cache an event loop");
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("cache-runtime".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .expect("the system refused the cache a thread");
    handle
});

pub(crate) fn runtime() -> &'static Handle {
    &RUNTIME
}

pub(crate) fn sleep(duration: Duration) -> Sleep {
    let _context = RUNTIME.enter();
    tokio::time::sleep(duration)
}

pub(crate) fn timeout<F: Future>(duration: Duration, future: F) -> Timeout<F> {
    let _context = RUNTIME.enter();
    tokio::time::timeout(duration, future)
}
