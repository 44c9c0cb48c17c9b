//! Arguments, values and passwords stay out of logs, errors and `Debug` output.

use std::fmt::{Debug, Write as _};
use std::sync::Mutex;

use cache_runtime::{Cache, Config, ErrorKind, cached};
use cache_tests::{Scratch, Server};
use serde::{Deserialize, Serialize};

use crate::support::{App, alone, at};

const MARKER: &str = "s3cr3tmarker";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Token {
    Text(String),
    #[serde(serialize_with = "refuse")]
    Unencodable(String),
    #[serde(deserialize_with = "expect_a_number")]
    Undecodable(String),
}

/// Errors of serde quote the value that they are about.
fn refuse<S: serde::Serializer>(text: &str, _: S) -> Result<S::Ok, S::Error> {
    Err(serde::ser::Error::custom(format!("cannot encode {text}")))
}

fn expect_a_number<'de, D: serde::Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    u8::deserialize(input).map(|number| number.to_string())
}

#[cached(ns = "token", name = "token", tier = "redis", cache = cache, skip(cache))]
async fn echo(cache: &Cache, token: Token) -> Token {
    token
}

static SHOWN: Mutex<String> = Mutex::new(String::new());

fn show(value: &impl Debug) {
    writeln!(SHOWN.lock().unwrap(), "{value:?}").unwrap();
}

fn show_result<T>(result: Result<T, cache_runtime::Error>) {
    if let Err(error) = result {
        show(&(&error, error.to_string(), std::error::Error::source(&error)));
    }
}

/// Uses the marker in every way, and keeps all that the cache says about it.
async fn exercise(app: &App) {
    for token in [Token::Text, Token::Unencodable, Token::Undecodable] {
        echo(&app.cache, token(MARKER.into())).await;
    }
    app.read(MARKER).await;
    app.write(MARKER).await;
    show_result(app.cache.invalidate("row", MARKER).await);
    show_result(
        app.cache
            .invalidate("row", Token::Unencodable(MARKER.into()))
            .await,
    );
    show_result(app.cache.flush().await);
    show_result(app.cache.ready().await);
    show(&(&app.cache, app.cache.stats()));
}

async fn fail_to_decode(server: &Server, app: &App) {
    for key in server.keys("cache:@value:token*") {
        let entry: Vec<u8> = server.command(&["GET", &key]);
        let variant = entry
            .windows(6)
            .rposition(|word| word == b"\"Text\"")
            .unwrap();
        let spoilt = [&entry[..variant], format!("\"{MARKER}\":1}}").as_bytes()].concat();
        server.command::<()>(&[b"SET", key.as_bytes(), &spoilt]);
    }
    exercise(app).await;
    assert!(app.cache.stats().namespace("token").undecodable > 0);
    server.command::<()>(&["PUBLISH", "cache:@invalidate:0", MARKER]);
}

/// Redis quotes a key that it denies, and the arguments of a command that it does not know.
async fn fail_to_write(server: &Server, app: &App) {
    server.command::<()>(&["ACL", "SETUSER", "default", "resetkeys", "~cache:@probe*"]);
    exercise(app).await;
    for command in ["DEL", "MGET", "PUBLISH", "SET", "HELLO"] {
        server.restart_with(&["--rename-command", command, "RENAMED"]);
        exercise(&app.twin(at(&server.url()))).await;
    }
}

async fn fail_to_connect(server: &Server) {
    server.restart();
    let address = format!("127.0.0.1:{}", server.port());
    let wrong = App::new(at(&format!("redis://:wrong{MARKER}@{address}")));
    wrong.until_failing(ErrorKind::Authentication).await;
    exercise(&wrong).await;

    server.kill();
    let url = server.url();
    let sentinel = Cache::builder()
        .redis_sentinel([&url], "main")
        .sentinel_login(None, MARKER);
    for builder in [at(&url), Cache::builder().redis_cluster([&url]), sentinel] {
        show(&builder);
        exercise(&App::new(builder)).await;
    }
    for bad in [
        format!("http://:{MARKER}@{address}"),
        format!("redis://:{MARKER}@{address}port"),
        format!("redis://:{MARKER}@{address}/x"),
        MARKER.to_owned(),
    ] {
        let built = at(&bad).build();
        assert!(built.is_err());
        show_result(built);
    }
    show(&Config {
        redis_url: Some(url),
        ..Config::default()
    });
}

#[tokio::test]
async fn no_argument_value_or_password_is_ever_shown() {
    alone(async {
        let folder = Scratch::create();
        let log_file = folder.path().join("log");
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_span_events(tracing_subscriber::fmt::format::FmtSpan::NEW)
            .with_writer(std::fs::File::create(&log_file).unwrap())
            .init();

        let server = Server::builder().password(MARKER).start();
        let (app, _) = App::pair_on(&server).await;
        exercise(&app).await;
        fail_to_decode(&server, &app).await;
        fail_to_write(&server, &app).await;
        fail_to_connect(&server).await;

        let log = std::fs::read_to_string(log_file).unwrap();
        assert!(log.contains("WARN"), "nothing was logged");
        let shown = SHOWN.lock().unwrap();
        let leaks: Vec<_> = log
            .lines()
            .chain(shown.lines())
            .filter(|line| line.contains(MARKER))
            .collect();
        assert!(leaks.is_empty(), "{leaks:#?}");
    })
    .await;
}
