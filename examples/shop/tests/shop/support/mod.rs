mod postgres;
mod process;

use cache_tests::Scratch;

pub use self::postgres::Postgres;
pub use self::process::{Shop, clean};

/// A new SQLite database, which is removed on drop.
pub struct Sqlite(Scratch);

impl Sqlite {
    pub fn create() -> Self {
        Self(Scratch::create())
    }

    pub fn url(&self) -> String {
        format!("sqlite://{}/shop.db?mode=rwc", self.0.path().display())
    }
}
