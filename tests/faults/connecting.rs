//! The ways to reach one server, and the ways to get them wrong.

use cache_runtime::ErrorKind;
use cache_tests::{Server, eventually};

use crate::support::{App, assert_caching, assert_fails_open, at};

fn url(server: &Server, login: &str, database: u8) -> String {
    format!("redis://{login}127.0.0.1:{}/{database}", server.port())
}

#[tokio::test]
async fn a_unix_socket_shares_entries_and_messages_with_tcp() {
    let server = Server::start();
    let (socket, tcp) = App::pair(at(&server.unix_url()), at(&server.url())).await;
    assert_caching(&socket, &tcp).await;
    assert_caching(&tcp, &socket).await;
}

#[tokio::test]
async fn a_password_is_sent_again_after_a_restart() {
    let server = Server::builder().password("secret").start();
    let (a, b) = App::pair_on(&server).await;
    assert_caching(&a, &b).await;
    server.restart();
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_is_named_without_its_password() {
    let server = Server::start();
    server.kill();
    let app = App::new(at(&url(&server, ":secret@", 0)));
    let error = app.until_failing(ErrorKind::Unreachable).await.to_string();
    assert!(
        error.contains(&format!("127.0.0.1:{}", server.port())),
        "{error}"
    );
    assert!(!error.contains("secret"), "{error}");
}

#[tokio::test]
async fn a_wrong_or_missing_password_is_named() {
    let server = Server::builder().password("secret").start();
    for login in [":wrong@", "nobody:secret@", ""] {
        let app = App::new(at(&url(&server, login, 0)));
        app.until_failing(ErrorKind::Authentication).await;
        assert_fails_open(&app).await;
    }
}

#[tokio::test]
async fn an_acl_user_needs_only_the_keys_and_channels_of_its_prefix() {
    let rules = "on >p@ss/word ~shop:* &shop:* +@all -@dangerous +info";
    let server = Server::builder()
        .password("other")
        .user("app", rules)
        .start();
    let builder = || at(&url(&server, "app:p%40ss%2Fword@", 0)).prefix("shop");
    let (a, b) = App::pair(builder(), builder()).await;
    assert_caching(&a, &b).await;
    let denials: Vec<cache_tests::redis::Value> = server.command(&["ACL", "LOG"]);
    assert_eq!(denials, []);
}

#[tokio::test]
async fn caching_starts_once_the_user_has_been_created() {
    let server = Server::start();
    let a = App::new(at(&url(&server, "app:secret@", 0)));
    let b = a.twin(at(&server.url()));
    a.until_failing(ErrorKind::Authentication).await;
    server.command::<()>(&[
        "ACL", "SETUSER", "app", "on", ">secret", "~*", "&*", "+@all",
    ]);
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn a_database_number_keeps_entries_and_messages_to_itself() {
    let server = Server::start();
    let (a, b) = App::pair(at(&url(&server, "", 3)), at(&url(&server, "", 3))).await;
    let elsewhere = a.twin(at(&url(&server, "", 4)));
    elsewhere.until_ready().await;

    assert_caching(&a, &b).await;
    a.hold("1").await;
    assert_eq!(server.keys("*"), [""; 0], "database 0 is not used");
    elsewhere.read("1").await;
    assert_eq!(elsewhere.loads(), 1);

    let heard = b.stats().invalidations_received;
    a.write("1").await;
    eventually("the message arrives", async || {
        b.stats().invalidations_received > heard
    })
    .await;
    assert_eq!(elsewhere.stats().invalidations_received, 0);
}

#[tokio::test]
async fn a_database_that_does_not_exist_is_named() {
    let server = Server::start();
    let app = App::new(at(&url(&server, "", 99)));
    let error = app.until_failing(ErrorKind::Refused).await;
    assert!(error.to_string().contains("database"), "{error}");
    assert_fails_open(&app).await;
    assert_eq!(server.keys("*"), [""; 0]);
}
