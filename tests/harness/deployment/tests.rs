use super::{Deployment, Topology};
use crate::wait_until;

/// After each failover a replica has the data, and is where the deployment says the key lives.
fn survives_both_kinds_of_failover(topology: Topology) {
    let deployment = Deployment::with_replicas(topology);
    let first = deployment.owner("key");
    first.command::<()>(&["SET", "key", "kept"]);
    wait_until("the replica has the key", || {
        let copies = deployment
            .servers()
            .iter()
            .map(|server| server.command::<u64>(&["DBSIZE"]));
        copies.sum::<u64>() == 2
    });

    deployment.fail_over(first);
    let second = deployment.owner("key");
    assert_ne!(second.port(), first.port());

    deployment.crash_over(second);
    second.restart();
    deployment.settle();
    assert_eq!(deployment.owner("key").port(), first.port());
    assert_eq!(first.command::<String>(&["GET", "key"]), "kept");
}

#[test]
fn sentinel_fails_over() {
    survives_both_kinds_of_failover(Topology::Sentinel);
}

#[test]
fn cluster_fails_over() {
    survives_both_kinds_of_failover(Topology::Cluster);
}

#[test]
fn a_migrated_slot_takes_its_keys_along_and_a_relay_names_the_new_owner() {
    let deployment = Deployment::start(Topology::Cluster);
    let from = deployment.owner("key");
    let to = deployment
        .servers()
        .iter()
        .find(|server| server.port() != from.port())
        .unwrap();
    from.command::<()>(&["SET", "key", "kept"]);
    deployment.migrate(deployment.slot("key"), to);
    assert_eq!(to.command::<String>(&["GET", "key"]), "kept");

    let relay = deployment.relay();
    let client = redis::Client::open(("127.0.0.1", relay.port_for(from.port()))).unwrap();
    let moved = redis::cmd("GET")
        .arg("key")
        .exec(&mut client.get_connection().unwrap())
        .unwrap_err();
    assert_eq!(
        moved.redirect_node().unwrap().0,
        format!("127.0.0.1:{}", relay.port_for(to.port()))
    );
}

#[test]
fn a_tls_server_starts() {
    let deployment = Deployment::start(Topology::Tls);
    let port: (String, u16) = deployment.servers()[0].command(&["CONFIG", "GET", "tls-port"]);
    assert_eq!(
        deployment.endpoint().urls(),
        [format!("rediss://127.0.0.1:{}", port.1)]
    );
}
