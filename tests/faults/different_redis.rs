//! A server that comes back with stamps that had been deleted.

use cache_tests::{Deployment, Server, Topology, wait_until};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::support::{App, assert_caching, at, ids};

/// The writer is dropped, so that it cannot repair a loss by sending its invalidations again.
async fn write_and_leave(reader: &App, writer: App, rows: &[String]) {
    writer.write_many(rows).await;
    writer.until_flushed().await;
    reader.assert_reads_within_bound(&rows[0], 1).await;
}

async fn hold_all(app: &App, rows: &[String]) {
    for id in rows {
        app.hold(id).await;
    }
    app.until_flushed().await;
}

/// Asks an instance that has just started, and one that saw it all, once both use Redis.
async fn assert_none_revived(old: &App, new: &App, rows: &[String]) {
    assert_caching(old, new).await;
    for app in [new, old] {
        for id in rows {
            app.assert_reads(id, 1).await;
        }
    }
}

async fn restart_from_a_snapshot(server: &Server, url: &str) {
    let (reader, writer) = (App::new(at(url)), at(url));
    let rows = &ids(5);
    hold_all(&reader, rows).await;
    server.snapshot();
    write_and_leave(&reader, reader.twin(writer), rows).await;

    server.restart();
    wait_until("the old stamps are back", || {
        server.try_command(&["EXISTS", "cache:@at:row:id4"]) == Ok(true)
    });
    assert_none_revived(&reader, &reader.twin(at(url)), rows).await;
}

#[tokio::test]
async fn an_old_snapshot_revives_nothing() {
    let server = Server::start();
    restart_from_a_snapshot(&server, &server.url()).await;
}

#[tokio::test]
async fn an_old_snapshot_revives_nothing_when_info_is_forbidden() {
    let server = Server::builder()
        .user("app", "on >pw ~* &* +@all -info")
        .start();
    restart_from_a_snapshot(
        &server,
        &format!("redis://app:pw@127.0.0.1:{}", server.port()),
    )
    .await;
}

async fn promote_a_replica_that_missed_deletes(topology: Topology) {
    let deployment = Deployment::with_replicas(topology);
    let reader = App::new(deployment.builder());
    let rows = &ids(20);
    hold_all(&reader, rows).await;

    let stamp = "cache:@at:row:id4";
    let primary = deployment.owner(stamp);
    deployment.crash_over_lagging(primary, || {
        let writing = write_and_leave(&reader, reader.twin(deployment.builder()), rows);
        block_in_place(|| Handle::current().block_on(writing));
    });
    assert!(
        deployment.owner(stamp).command::<bool>(&["EXISTS", stamp]),
        "the replica kept up"
    );
    assert_none_revived(&reader, &reader.twin(deployment.builder()), rows).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sentinel_failover_that_loses_deletes_revives_nothing() {
    promote_a_replica_that_missed_deletes(Topology::Sentinel).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_failover_that_loses_deletes_revives_nothing() {
    promote_a_replica_that_missed_deletes(Topology::Cluster).await;
}

/// The same process, and so the same `run_id`, serves again with another server's older data.
#[tokio::test]
async fn a_primary_that_resynced_from_a_lagging_copy_revives_nothing() {
    let replicating = || {
        Server::builder()
            .args(["--repl-diskless-sync-delay", "0"])
            .start()
    };
    let (server, copy) = (replicating(), replicating());
    let copy_and_promote = |from: &Server, to: &Server| {
        to.command::<()>(&["REPLICAOF", "127.0.0.1", &from.port().to_string()]);
        wait_until("the copy is made", || {
            to.info("master_link_status").as_deref() == Some("up")
        });
        to.command::<()>(&["REPLICAOF", "NO", "ONE"]);
    };
    let reader = App::new(at(&server.url()));
    let rows = &ids(5);
    hold_all(&reader, rows).await;

    copy_and_promote(&server, &copy);
    write_and_leave(&reader, reader.twin(at(&server.url())), rows).await;
    copy_and_promote(&copy, &server);
    assert!(server.command::<bool>(&["EXISTS", "cache:@at:row:id4"]));
    reader.assert_reads_within_bound("id4", 1).await;
    assert_none_revived(&reader, &reader.twin(at(&server.url())), rows).await;
}
