//! While a remote service is down, its last answer is served past its expiry.

use std::io;
use std::time::Duration;

use cache_runtime::cached;

struct Bank {
    up: bool,
}

#[cached(ns = "rate", ttl = "50ms", stale_if_error = "1h", skip(bank))]
async fn rate(bank: &Bank, currency: &str) -> io::Result<f64> {
    println!("  (asking the bank for {currency})");
    if bank.up {
        Ok(1.08)
    } else {
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let mut bank = Bank { up: true };
    println!("{}", rate(&bank, "EUR").await?);

    bank.up = false;
    tokio::time::sleep(Duration::from_millis(100)).await;
    println!("{}", rate(&bank, "EUR").await?);

    // With no old value the error comes through, and it is not cached.
    println!("{}", rate(&bank, "JPY").await.unwrap_err());
    Ok(())
}

#[test]
fn runs() -> io::Result<()> {
    main()
}
