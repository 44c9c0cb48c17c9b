//! Opens SQLite or PostgreSQL. A service with one database would use `PgPool` or `SqlitePool`.

use sqlx::AnyPool;

/// Connects, and creates the tables and the sample data unless they are there.
pub async fn open(url: &str) -> sqlx::Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let db = AnyPool::connect(url).await?;
    if url.starts_with("sqlite:") {
        // Lets readers go on during a write.
        sqlx::query("PRAGMA journal_mode = WAL")
            .execute(&db)
            .await?;
    }
    sqlx::migrate!().run(&db).await?;
    Ok(db)
}
