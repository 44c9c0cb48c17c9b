//! Reads the cache's settings from a TOML file, lets the environment override them, and prints them.
//!
//! `cargo run -p examples --example config_file -- examples/cache.toml`

use std::error::Error;
use std::process::ExitCode;

use cache_runtime::Config;

fn read(path: &str) -> Result<Config, Box<dyn Error>> {
    let text = std::fs::read_to_string(path)?;
    // The whole TOML error quotes the line, which can hold a password.
    let config: Config = toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.unwrap_or_default().split('\n').count();
        format!("line {line}: {}", error.message())
    })?;
    Ok(config.with_env()?)
}

fn main() -> ExitCode {
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/cache.toml");
    let path = std::env::args().nth(1).unwrap_or(sample.to_owned());
    match read(&path) {
        // A service goes on with `Cache::builder().config(config).build()?.install()`.
        Ok(config) => println!("{config:#?}"),
        Err(error) => {
            eprintln!("{path}: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

#[test]
fn reads_the_sample() {
    assert!(read("cache.toml").unwrap().namespaces.contains_key("user"));
}
