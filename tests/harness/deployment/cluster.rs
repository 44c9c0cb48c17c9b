use std::time::{Duration, Instant};

use redis::Value;

use super::{is_primary, replicating_server, running, wait_for_replication};
use crate::{Port, Server, wait_until};

const PRIMARIES: usize = 3;
const SLOTS: usize = 16_384;

pub fn start(replicas_each: usize) -> Vec<Server> {
    // Nodes gossip, and may vote again, at a pace that this sets.
    let timeout = if replicas_each == 0 { "15000" } else { "3000" };
    let (servers, buses): (Vec<_>, Vec<_>) = (0..PRIMARIES * (1 + replicas_each))
        .map(|index| {
            let bus = Port::reserve();
            let number = bus.number().to_string();
            let server = replicating_server()
                .args(["--cluster-enabled", "yes", "--cluster-port", &number])
                .args([
                    "--cluster-node-timeout",
                    timeout,
                    "--cluster-announce-ip",
                    "127.0.0.1",
                ])
                .args(["--cluster-replica-no-failover", "yes"])
                .args(["--cluster-allow-replica-migration", "no"])
                .start()
                .holding(bus);
            server.command::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            (server, number)
        })
        .unzip();
    for (index, primary) in servers[..PRIMARIES].iter().enumerate() {
        let (first, last) = (
            index * SLOTS / PRIMARIES,
            (index + 1) * SLOTS / PRIMARIES - 1,
        );
        primary.command::<()>(&[
            "CLUSTER",
            "ADDSLOTSRANGE",
            &first.to_string(),
            &last.to_string(),
        ]);
    }
    for (index, server) in servers.iter().enumerate() {
        for (other, bus) in servers[..index].iter().zip(&buses) {
            server.command::<()>(&[
                "CLUSTER",
                "MEET",
                "127.0.0.1",
                &other.port().to_string(),
                bus,
            ]);
        }
    }
    for (index, replica) in servers.iter().enumerate().skip(PRIMARIES) {
        let primary = id(&servers[index % PRIMARIES]);
        wait_until("the replica knows its primary", || {
            replica
                .try_command::<()>(&["CLUSTER", "REPLICATE", &primary])
                .is_ok()
        });
    }
    settle(&servers);
    servers
}

fn id(server: &Server) -> String {
    server.command(&["CLUSTER", "MYID"])
}

/// The first slot, the last slot and the primary's port of each range, as `server` sees them.
fn ranges(server: &Server) -> Vec<(u16, u16, u16)> {
    let number = |value: &Value| redis::from_redis_value_ref(value).expect("a number");
    let reply: Vec<Vec<Value>> = server
        .try_command(&["CLUSTER", "SLOTS"])
        .unwrap_or_default();
    let ranges = reply.iter().map(|range| {
        let node = range[2].as_sequence().expect("a node");
        (number(&range[0]), number(&range[1]), number(&node[1]))
    });
    ranges.collect()
}

fn known_ranges(servers: &[Server]) -> Vec<(u16, u16, u16)> {
    ranges(running(servers).next().expect("a running server"))
}

pub fn primaries(servers: &[Server]) -> Vec<&Server> {
    let ranges = known_ranges(servers);
    servers
        .iter()
        .filter(|server| ranges.iter().any(|range| range.2 == server.port()))
        .collect()
}

pub fn owner(servers: &[Server], slot: u16) -> &Server {
    let ranges = known_ranges(servers);
    let range = ranges
        .iter()
        .find(|range| (range.0..=range.1).contains(&slot));
    let port = range.expect("the slot is served").2;
    servers
        .iter()
        .find(|server| server.port() == port)
        .expect("one of our servers")
}

pub fn settle(servers: &[Server]) {
    wait_until("the nodes agree", || {
        let expected = known_ranges(servers);
        running(servers).all(|server| {
            let info: String = server.try_command(&["CLUSTER", "INFO"]).unwrap_or_default();
            let nodes: String = server
                .try_command(&["CLUSTER", "NODES"])
                .unwrap_or_default();
            let knows_role = |other: &Server| {
                let address = format!(":{}@", other.port());
                let role = if expected.iter().any(|range| range.2 == other.port()) {
                    "master"
                } else {
                    "slave"
                };
                nodes
                    .lines()
                    .any(|node| node.contains(&address) && node.contains(role))
            };
            info.contains("cluster_state:ok")
                && ranges(server) == expected
                && running(servers).all(knows_role)
        })
    });
    running(servers)
        .filter(|server| !is_primary(server))
        .for_each(wait_for_replication);
}

pub fn promote(servers: &[Server], primary: &Server, replica: &Server) {
    let command: &[&str] = if primary.is_running() {
        &["CLUSTER", "FAILOVER"]
    } else {
        &["CLUSTER", "FAILOVER", "FORCE"]
    };
    // A node gives up a manual failover after five seconds.
    let mut asked: Option<Instant> = None;
    wait_until("the replica is promoted", || {
        if asked.is_none_or(|asked| asked.elapsed() > Duration::from_secs(6)) {
            let _ = replica.try_command::<()>(command);
            asked = Some(Instant::now());
        }
        is_primary(replica)
    });
    settle(servers);
}

pub fn migrate(servers: &[Server], slot: u16, to: &Server, midway: impl FnOnce()) {
    let from = owner(servers, slot);
    if from.port() == to.port() {
        return midway();
    }
    let (slot, port, to_id) = (slot.to_string(), to.port().to_string(), id(to));
    to.command::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]);
    from.command::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]);
    while let Some(key) = from
        .command::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"])
        .pop()
    {
        from.command::<()>(&["MIGRATE", "127.0.0.1", &port, &key, "0", "30000", "REPLACE"]);
    }
    midway();
    for server in [to, from] {
        server.command::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &to_id]);
    }
    settle(servers);
}
