use super::{Deployment, is_primary, replicating_server, running, wait_for_replication};
use crate::{Server, wait_until};

/// What the Sentinels call the primary.
pub const NAME: &str = "main";

/// The data servers and the Sentinels.
pub fn start() -> (Vec<Server>, Vec<Server>) {
    let primary = replicating_server().start();
    let port = primary.port();
    let replica = replicating_server()
        .config_file(&format!("replicaof 127.0.0.1 {port}\n"))
        .start();
    wait_for_replication(&replica);
    let config = format!(
        "sentinel monitor {NAME} 127.0.0.1 {port} 2\n\
         sentinel down-after-milliseconds {NAME} 120000\n\
         sentinel failover-timeout {NAME} 5000\n"
    );
    let sentinel = Server::builder().config_file(&config).args(["--sentinel"]);
    (
        vec![primary, replica],
        (0..3).map(|_| sentinel.clone().start()).collect(),
    )
}

fn named_port(sentinel: &Server) -> u16 {
    sentinel
        .command::<(String, u16)>(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME])
        .1
}

fn leader(deployment: &Deployment) -> &Server {
    running(&deployment.sentinels)
        .next()
        .expect("a running Sentinel")
}

pub fn primary(deployment: &Deployment) -> &Server {
    let port = named_port(leader(deployment));
    deployment
        .servers
        .iter()
        .find(|server| server.port() == port)
        .expect("one of our servers")
}

pub fn promote(deployment: &Deployment, replica: &Server) {
    let leader = leader(deployment);
    wait_until("the replica is promoted", || {
        // Refused while a failover is under way, or until the Sentinel has seen the replica.
        named_port(leader) == replica.port() || {
            if !is_primary(replica) {
                let _ = leader.try_command::<()>(&["SENTINEL", "FAILOVER", NAME]);
            }
            false
        }
    });
    wait_until("the Sentinels agree", || {
        running(&deployment.sentinels).all(|sentinel| named_port(sentinel) == replica.port())
    });
    // A forced failover is not agreed on first, so a Sentinel that heard of it late may have
    // turned the new primary back into a replica.
    if !is_primary(replica) {
        replica.command::<()>(&["REPLICAOF", "NO", "ONE"]);
        replica.command::<()>(&["CONFIG", "REWRITE"]);
    }
}

pub fn settle(deployment: &Deployment) {
    let port = primary(deployment).port();
    for replica in running(&deployment.servers).filter(|server| server.port() != port) {
        if is_primary(replica) {
            // What a Sentinel would do, ten seconds from now.
            replica.command::<()>(&["REPLICAOF", "127.0.0.1", &port.to_string()]);
            replica.command::<()>(&["CONFIG", "REWRITE"]);
            for kind in ["normal", "pubsub"] {
                replica.command::<()>(&["CLIENT", "KILL", "TYPE", kind]);
            }
        }
        wait_for_replication(replica);
    }
}
