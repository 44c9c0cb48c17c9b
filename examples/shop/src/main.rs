//! Starts the shop, and either gives a tour of it or serves until Ctrl-C.

use std::{env, io};

use anyhow::{Context, bail};
use axum::serve::ListenerExt;
use cache_runtime::{Cache, Config};
use tokio::net::TcpListener;

const USAGE: &str = "\
usage: shop                    drive the shop over HTTP, print what the cache did, and exit
       shop --serve [ADDRESS]  serve until Ctrl-C, by default on 127.0.0.1:3000

DATABASE_URL  postgres://… or sqlite://shop.db?mode=rwc; by default a temporary SQLite file
REDIS_URL     redis://…; by default the cache lives in the process";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let serve_on = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => None,
        ["--serve"] => Some("127.0.0.1:3000"),
        ["--serve", address] => Some(address),
        ["--help" | "-h"] => {
            println!("{USAGE}");
            return Ok(());
        }
        _ => bail!("unknown arguments\n{USAGE}"),
    };
    tracing_subscriber::fmt().with_writer(io::stderr).init();

    let scratch = tempfile::TempDir::with_prefix("shop-")?;
    let (database_url, prefix) = match env::var("DATABASE_URL") {
        Ok(url) if !url.is_empty() => (url, "shop".to_owned()),
        _ => {
            let url = format!("sqlite://{}/shop.db?mode=rwc", scratch.path().display());
            // Instances with one prefix share entries, so a private database needs its own.
            let name = scratch.path().file_name().unwrap_or_default();
            (url, name.display().to_string())
        }
    };
    let db = shop::database::open(&database_url).await;
    let db = db.context("cannot open the database")?;

    // This does not wait for Redis, and the shop works while Redis is down.
    let config = Config::from_env()?;
    let cache = Cache::builder().prefix(prefix).config(config).build()?;
    cache.install();

    let app = shop::routes(db).merge(shop::monitoring::routes(&cache)?);
    let listener = TcpListener::bind(serve_on.unwrap_or("127.0.0.1:0")).await;
    let listener = listener.context("cannot listen on that address")?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let server = axum::serve(listener, app);
    println!("Serving on http://{address}");

    if serve_on.is_some() {
        let stop = async { drop(tokio::signal::ctrl_c().await) };
        server.with_graceful_shutdown(stop).await?;
    } else {
        tokio::spawn(server.into_future());
        shop::demo::run(address).await?;
    }

    // Gives invalidations that are still queued a last chance to reach the other instances.
    if let Err(error) = cache.flush().await {
        tracing::warn!(%error, "stopping before Redis has everything");
    }
    Ok(())
}
