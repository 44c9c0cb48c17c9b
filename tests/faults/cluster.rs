//! Keys on several nodes, slots that move, and nodes that fail.

use std::collections::BTreeSet;

use cache_runtime::ErrorKind;
use cache_tests::{Deployment, Server, Topology, eventually};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::support::{App, BOUND, assert_caching, assert_fails_open, ids};

const CHANNEL: &str = "cache:@invalidate:0";
const STAMP: &str = "cache:@at:row:1";

async fn pair_on(deployment: &Deployment) -> (App, App) {
    App::pair(deployment.builder(), deployment.builder()).await
}

fn another_primary<'a>(deployment: &'a Deployment, key: &str) -> &'a Server {
    let owner = deployment.owner(key).port();
    deployment
        .primaries()
        .into_iter()
        .find(|server| server.port() != owner)
        .unwrap()
}

async fn assert_write_arrives(a: &App, b: &App) {
    b.hold("1").await;
    let version = a.write("1").await;
    assert_eq!(b.read_redis("1").await, version);
    b.assert_reads_within_bound("1", version).await;
}

#[tokio::test]
async fn batches_and_invalidations_span_slots_whatever_braces_the_arguments_have() {
    let deployment = Deployment::start(Topology::Cluster);
    let (a, b) = pair_on(&deployment).await;
    let mut rows = ids(300);
    rows.extend(["{", "}", "{}", "{a}", "{a}1", "x{a}{b}", "}{"].map(String::from));
    let count = rows.len() as u64;

    let Ok(_) = a.read_many(&rows).await;
    a.until_flushed().await;
    let Ok(_) = b.read_many(&rows).await;
    assert_eq!((b.loads(), b.stats().redis_hits), (0, count));
    for primary in deployment.primaries() {
        assert!(primary.keys("cache:@value:*").len() > 50);
    }
    let braced = deployment.keys("cache:@at:row:*a*");
    let slots: BTreeSet<_> = braced.iter().map(|key| deployment.slot(key)).collect();
    assert_eq!(
        (braced.len(), slots.len()),
        (3, 3),
        "an argument chose the slot: {braced:?}"
    );

    a.write_many(&rows[100..]).await;
    tokio::time::sleep(BOUND).await;
    let Ok(versions) = b.read_many(&rows).await;
    for (index, id) in rows.iter().enumerate() {
        assert_eq!(versions[id], u64::from(index >= 100), "{id}");
    }
    assert_eq!(b.loads(), count - 100);
}

#[tokio::test]
async fn a_delete_that_one_node_refuses_is_visible_and_retried() {
    let deployment = Deployment::start(Topology::Cluster);
    let (a, b) = pair_on(&deployment).await;
    for node in deployment.primaries() {
        let stamp = |id: &String| format!("cache:@at:row:{id}");
        let id = &ids(100)
            .into_iter()
            .find(|id| deployment.owner(&stamp(id)).port() == node.port())
            .unwrap();
        b.hold(id).await;
        a.until_ready().await;

        node.command::<()>(&["ACL", "SETUSER", "default", "-del"]);
        let errors = a.redis_stats().errors;
        let version = a.commit(id);
        let error = a.cache.invalidate("row", id).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Permission);
        assert!(a.redis_stats().errors > errors);
        assert!(a.stats().invalidations_pending > 0);
        assert!(a.cache.flush().await.is_err());
        a.assert_reads(id, version).await;

        node.command::<()>(&["ACL", "SETUSER", "default", "+del"]);
        a.until_flushed().await;
        b.assert_reads_within_bound(id, version).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_arrive_while_and_after_the_slot_of_a_stamp_or_of_the_channel_moves() {
    let deployment = Deployment::start(Topology::Cluster);
    let (a, b) = pair_on(&deployment).await;
    for key in [STAMP, "cache:@below:row", CHANNEL] {
        b.hold("1").await;
        deployment.migrate_pausing(
            deployment.slot(key),
            another_primary(&deployment, key),
            || {
                block_in_place(|| Handle::current().block_on(assert_write_arrives(&a, &b)));
            },
        );
        assert_write_arrives(&a, &b).await;
        assert_caching(&a, &b).await;
    }
}

/// A token that is tied to its server must not become good again by going home.
#[tokio::test]
async fn a_slot_that_moves_away_and_back_revives_nothing() {
    let deployment = Deployment::start(Topology::Cluster);
    let (a, b) = pair_on(&deployment).await;
    let (home, slot) = (deployment.owner(STAMP), deployment.slot(STAMP));
    b.hold("1").await;
    deployment.migrate(slot, another_primary(&deployment, STAMP));
    let version = a.write("1").await;
    deployment.migrate(slot, home);
    b.assert_reads_within_bound("1", version).await;
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn planned_and_crash_failovers_are_followed() {
    let deployment = Deployment::with_replicas(Topology::Cluster);
    let (a, b) = pair_on(&deployment).await;
    for fail in [Deployment::fail_over, Deployment::crash_over] {
        b.hold("1").await;
        fail(&deployment, deployment.owner(CHANNEL));
        let version = a.write("1").await;
        b.assert_reads_within_bound("1", version).await;
        assert_caching(&a, &b).await;
    }
}

#[tokio::test]
async fn one_frozen_node_fails_no_call_and_hides_no_write() {
    let deployment = Deployment::start(Topology::Cluster);
    let (a, b) = pair_on(&deployment).await;
    b.hold("1").await;

    let node = deployment.owner(STAMP);
    node.freeze();
    let version = a.write("1").await;
    b.assert_reads_within_bound("1", version).await;
    let Ok(rows) = b.read_many(&ids(50)).await;
    assert_eq!(rows.len(), 50);
    assert_fails_open(&a).await;

    node.thaw();
    assert_caching(&a, &b).await;
    b.assert_reads("1", version).await;
}

#[tokio::test]
async fn a_cluster_that_restarts_from_old_snapshots_revives_nothing() {
    let deployment = Deployment::start(Topology::Cluster);
    let (a, b) = pair_on(&deployment).await;
    b.hold("1").await;
    b.until_flushed().await;
    deployment.servers().iter().for_each(Server::snapshot);
    let version = a.write("1").await;
    drop(a);

    deployment.restart();
    assert!(deployment.owner(STAMP).command::<bool>(&["EXISTS", STAMP]));
    let newcomer = b.twin(deployment.builder());
    assert_caching(&b, &newcomer).await;
    newcomer.assert_reads("1", version).await;
}

#[tokio::test]
async fn one_living_seed_finds_the_whole_cluster_and_lends_it_its_login() {
    let deployment = Deployment::start(Topology::Cluster);
    for node in deployment.servers() {
        node.command::<()>(&["ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all"]);
        node.command::<()>(&["ACL", "SETUSER", "default", "resetkeys", "resetchannels"]);
    }
    let gone = Server::builder().reserve();
    let seeds = [&gone, &deployment.servers()[1]].map(|seed| seed.url().replace("//", "//app:pw@"));
    let builder = || cache_runtime::Cache::builder().redis_cluster(&seeds);
    let (a, b) = App::pair(builder(), builder()).await;
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn a_cluster_taken_for_one_server_is_reported_and_the_reverse() {
    let (cluster, single) = (Deployment::start(Topology::Cluster), Server::start());
    let as_single = crate::support::at(&cluster.servers()[0].url());
    let as_cluster = cache_runtime::Cache::builder().redis_cluster([single.url()]);
    for app in [App::new(as_single), App::new(as_cluster)] {
        assert_fails_open(&app).await;
        eventually("ready() names the mistake", async || {
            let report = app.cache.ready().await.err().map(|error| error.to_string());
            report.is_some_and(|text| text.to_lowercase().contains("cluster"))
        })
        .await;
    }
}
