//! Following the primary that Sentinels name.

use cache_runtime::{Cache, ErrorKind};
use cache_tests::{Deployment, Server, Topology, eventually};

use crate::support::{App, assert_caching, assert_fails_open, new_id};

async fn start() -> (Deployment, App, App) {
    let deployment = Deployment::start(Topology::Sentinel);
    let (a, b) = App::pair(deployment.builder(), deployment.builder()).await;
    (deployment, a, b)
}

async fn until_using(primary: &Server, app: &App) {
    eventually("entries go to the new primary", async || {
        let id = new_id();
        app.read(&id).await;
        app.until_flushed().await;
        !primary.keys(&format!("cache:@value:row:{id}*")).is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_crashed_primary_is_replaced_and_so_is_its_successor() {
    let (deployment, a, b) = start().await;
    for _ in 0..2 {
        let old = deployment.primaries()[0];
        b.hold("1").await;
        deployment.crash_over(old);
        let version = a.write("1").await;
        b.assert_reads_within_bound("1", version).await;
        assert_caching(&a, &b).await;
        old.restart();
    }
}

#[tokio::test]
async fn a_deposed_primary_is_left_while_it_still_takes_writes() {
    let (deployment, a, b) = start().await;
    let old = deployment.primaries()[0];
    b.hold("1").await;
    // The Sentinels cannot demote it, so nothing but their word tells the cache to move.
    old.command::<()>(&[
        "ACL",
        "SETUSER",
        "default",
        "-slaveof",
        "-replicaof",
        "-client|kill",
    ]);
    deployment.fail_over(old);

    let version = a.write("1").await;
    for app in [&a, &b] {
        until_using(deployment.primaries()[0], app).await;
    }
    assert_eq!(old.info("role").unwrap(), "master");
    assert_caching(&a, &b).await;
    b.assert_reads("1", version).await;
}

#[tokio::test]
async fn one_living_sentinel_is_enough_and_none_is_needed_once_connected() {
    let deployment = Deployment::start(Topology::Sentinel);
    let [dead, frozen, living] = deployment.sentinels() else {
        panic!("three Sentinels");
    };
    dead.kill();
    frozen.freeze();
    let (a, b) = App::pair(deployment.builder(), deployment.builder()).await;
    assert_caching(&a, &b).await;

    living.kill();
    tokio::time::sleep(3 * crate::support::BOUND).await;
    assert_caching(&a, &b).await;

    let late = a.twin(deployment.builder());
    assert!(late.cache.ready().await.is_err());
    assert_fails_open(&late).await;
    living.restart();
    assert_caching(&a, &late).await;
}

#[tokio::test]
async fn the_sentinels_and_the_primary_have_passwords_of_their_own() {
    let primary = Server::builder().password("data").start();
    let config = format!(
        "sentinel monitor main 127.0.0.1 {} 1\nsentinel auth-pass main data\n",
        primary.port()
    );
    let sentinel = Server::builder()
        .config_file(&config)
        .args(["--sentinel"])
        .password("watch")
        .start();
    let url = format!("redis://:data@127.0.0.1:{}/2", sentinel.port());
    let builder = |name, password| {
        Cache::builder()
            .redis_sentinel([&url], name)
            .sentinel_login(None, password)
    };

    let (a, b) = App::pair(builder("main", "watch"), builder("main", "watch")).await;
    assert_caching(&a, &b).await;
    assert!(primary.info("db2").is_some());

    App::new(builder("main", "wrong"))
        .until_failing(ErrorKind::Authentication)
        .await;
    let misnamed = App::new(builder("mian", "watch"));
    eventually("the unknown name is reported", async || {
        misnamed
            .cache
            .ready()
            .await
            .is_err_and(|error| error.to_string().contains("mian"))
    })
    .await;
}
