//! A fault that did not strike would let every test pass, so the harness is tested too.

use std::time::{Duration, Instant};

use redis::{Connection, RedisResult};

use crate::{Links, Relay, Server, wait_until};

fn connect(url: &str) -> Connection {
    redis::Client::open(url).unwrap().get_connection().unwrap()
}

fn ping_briefly(connection: &mut Connection) -> RedisResult<()> {
    connection.set_read_timeout(Some(Duration::from_millis(200)))?;
    redis::cmd("PING").query(connection)
}

#[test]
fn a_restarted_server_holds_its_snapshot_and_nothing_later() {
    let server = Server::builder().password("secret").start();
    server.command::<()>(&["SET", "early", "1"]);
    server.snapshot();
    server.command::<()>(&["SET", "late", "1"]);
    assert_eq!(server.calls("set"), 2);
    server.kill();
    assert!(server.connection().is_err());
    server.restart();
    wait_until("it has loaded", || {
        server.try_command::<()>(&["PING"]).is_ok()
    });
    assert_eq!(server.keys("*"), ["early"]);
}

#[test]
fn a_frozen_server_answers_nothing_until_it_is_thawed() {
    let server = Server::start();
    let mut connection = connect(&server.unix_url());
    server.freeze();
    assert!(ping_briefly(&mut connection).unwrap_err().is_timeout());
    server.thaw();
    server.command::<()>(&["PING"]);
}

#[test]
fn a_relay_delays_and_cuts() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let mut connection = connect(&relay.url());
    relay.delay(Links::All, Duration::from_millis(50));
    let start = Instant::now();
    redis::cmd("PING").exec(&mut connection).unwrap();
    assert!(start.elapsed() >= Duration::from_millis(100));
    relay.cut(Links::All);
    relay.heal();
    assert!(redis::cmd("PING").exec(&mut connection).is_err());
    redis::cmd("PING").exec(&mut connect(&relay.url())).unwrap();
}

#[test]
fn a_relay_swallows_the_subscriber_alone() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let (mut listener, mut publisher) = (connect(&relay.url()), connect(&relay.url()));
    let mut subscription = listener.as_pubsub();
    subscription.subscribe("news").unwrap();
    relay.swallow(Links::Subscribers);
    let heard_by: u32 = redis::cmd("PUBLISH")
        .arg("news")
        .arg("x")
        .query(&mut publisher)
        .unwrap();
    assert_eq!(heard_by, 1);
    subscription
        .set_read_timeout(Some(Duration::from_millis(200)))
        .unwrap();
    assert!(subscription.get_message().unwrap_err().is_timeout());
    relay.cut(Links::All);
}
