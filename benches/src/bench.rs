//! What a row runs on: a tokio runtime as `#[tokio::main]` makes it, and a Redis of its own.

use std::cell::OnceCell;

use cache_runtime::{Builder, Cache};
use cache_tests::{Server, wait_until};
use tokio::runtime::{EnterGuard, Runtime};

use crate::drivers::{block_on, leak};
use crate::report::Line;
use crate::rounds::{Side, Timing, alternate};
use crate::settings::Settings;

pub struct Bench {
    pub settings: Settings,
    server: OnceCell<Server>,
    _runtime: EnterGuard<'static>,
}

impl Bench {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            server: OnceCell::new(),
            _runtime: leak(Runtime::new().unwrap()).enter(),
        }
    }

    pub fn server(&self) -> &Server {
        self.server.get_or_init(Server::start)
    }

    pub fn url(&self) -> String {
        self.server().url()
    }

    /// Installs a cache with the default settings on this row's Redis.
    pub fn install(&self) -> Cache {
        install(Cache::builder().redis(self.url()))
    }

    pub fn time(&self, sides: Vec<Side>) -> Vec<Timing> {
        alternate(&self.settings, sides)
    }

    pub fn compare(&self, work: &str, sides: Vec<Side>) -> Vec<Line> {
        Line::comparisons(work, &self.time(sides))
    }
}

pub fn connect(builder: Builder) -> Cache {
    let cache = builder.build().unwrap();
    wait_until("the cache is ready", || block_on(cache.ready()).is_ok());
    cache
}

pub fn install(builder: Builder) -> Cache {
    let cache = connect(builder);
    cache.install();
    cache
}
