//! Each kind of Redis that the cache supports, behind one interface.

mod cluster;
mod endpoint;
mod lagging;
mod sentinel;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::LazyLock;

use cache_runtime::Builder;
use serde::{Deserialize, Serialize};

pub use self::endpoint::Endpoint;
use self::tls::Tls;
use crate::{Relay, Server, ServerBuilder, wait_until};

/// A kind of Redis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topology {
    /// One server.
    Standalone,
    /// A primary, a replica and three Sentinels.
    Sentinel,
    /// Three primaries.
    Cluster,
    /// One server with a private CA, which demands a client certificate.
    Tls,
}

impl Topology {
    /// The one that `CACHE_TEST_TOPOLOGY` names, standalone by default.
    pub fn from_env() -> Self {
        match std::env::var("CACHE_TEST_TOPOLOGY").as_deref() {
            Err(_) | Ok("standalone") => Self::Standalone,
            Ok("sentinel") => Self::Sentinel,
            Ok("cluster") => Self::Cluster,
            Ok("tls") => Self::Tls,
            Ok(other) => {
                panic!("CACHE_TEST_TOPOLOGY is `{other}`: use standalone, sentinel, cluster or tls")
            }
        }
    }
}

/// Running servers, killed on drop. They fail over only when told to, so that a busy machine
/// cannot change what a test is about.
#[derive(Debug)]
pub struct Deployment {
    topology: Topology,
    servers: Vec<Server>,
    sentinels: Vec<Server>,
    tls: Option<Tls>,
}

impl Deployment {
    /// Starts the servers and waits until they work together.
    pub fn start(topology: Topology) -> Self {
        Self::with_cluster_replicas(topology, 0)
    }

    /// [`start`](Self::start), with a replica for each primary of a Cluster.
    pub fn with_replicas(topology: Topology) -> Self {
        Self::with_cluster_replicas(topology, 1)
    }

    /// One deployment of [`Topology::from_env`] for the whole process. Tests that share it use
    /// prefixes of their own, and break only their own relays.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Deployment> =
            LazyLock::new(|| Deployment::start(Topology::from_env()));
        &SHARED
    }

    fn with_cluster_replicas(topology: Topology, replicas: usize) -> Self {
        let tls = (topology == Topology::Tls).then(Tls::create);
        let (servers, sentinels) = match (topology, &tls) {
            (_, Some(tls)) => (vec![tls.start_server()], Vec::new()),
            (Topology::Sentinel, _) => sentinel::start(),
            (Topology::Cluster, _) => (cluster::start(replicas), Vec::new()),
            _ => (vec![Server::start()], Vec::new()),
        };
        Self {
            topology,
            servers,
            sentinels,
            tls,
        }
    }

    /// Which kind this is.
    pub fn topology(&self) -> Topology {
        self.topology
    }

    /// A cache builder that points here.
    pub fn builder(&self) -> Builder {
        self.endpoint().builder()
    }

    /// A cache builder whose every connection goes through `relay`.
    pub fn builder_via(&self, relay: &Relay) -> Builder {
        self.endpoint_via(relay).builder()
    }

    /// What a cache needs in order to connect.
    pub fn endpoint(&self) -> Endpoint {
        self.endpoint_at(|server| self.tls.as_ref().map_or(server.port(), Tls::port))
    }

    /// What a cache needs in order to connect through `relay`.
    pub fn endpoint_via(&self, relay: &Relay) -> Endpoint {
        self.endpoint_at(|server| relay.port_for(server.port()))
    }

    fn endpoint_at(&self, port: impl Fn(&Server) -> u16) -> Endpoint {
        let seeds = if self.sentinels.is_empty() {
            &self.servers
        } else {
            &self.sentinels
        };
        let scheme = if self.tls.is_some() {
            "rediss"
        } else {
            "redis"
        };
        Endpoint {
            topology: self.topology,
            urls: seeds
                .iter()
                .map(|seed| format!("{scheme}://127.0.0.1:{}", port(seed)))
                .collect(),
            credentials: self.tls.as_ref().map(|tls| tls.credentials().clone()),
        }
    }

    /// A new relay to every server and Sentinel. It ends TLS itself, to tell subscribers apart.
    pub fn relay(&self) -> Relay {
        let ports = self.servers.iter().chain(&self.sentinels).map(Server::port);
        match &self.tls {
            Some(tls) => tls.relay(ports),
            None => Relay::to_ports(ports),
        }
    }

    /// The servers that hold data, replicas included.
    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    /// The Sentinels, if any.
    pub fn sentinels(&self) -> &[Server] {
        &self.sentinels
    }

    /// The present primaries.
    pub fn primaries(&self) -> Vec<&Server> {
        match self.topology {
            Topology::Standalone | Topology::Tls => vec![&self.servers[0]],
            Topology::Sentinel => vec![sentinel::primary(self)],
            Topology::Cluster => cluster::primaries(&self.servers),
        }
    }

    /// The primary that holds `key`.
    pub fn owner(&self, key: &str) -> &Server {
        match self.topology {
            Topology::Cluster => cluster::owner(&self.servers, self.slot(key)),
            _ => self.primaries()[0],
        }
    }

    /// The Cluster slot of `key`.
    pub fn slot(&self, key: &str) -> u16 {
        let server = running(&self.servers).next().expect("a running server");
        server.command(&["CLUSTER", "KEYSLOT", key])
    }

    /// The keys that match a pattern, on all primaries.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.primaries()
            .iter()
            .flat_map(|server| server.keys(pattern))
            .collect()
    }

    /// How often a command, in lower case, has run on all primaries.
    pub fn calls(&self, command: &str) -> u64 {
        self.primaries()
            .iter()
            .map(|server| server.calls(command))
            .sum()
    }

    /// Freezes every data server.
    pub fn freeze(&self) {
        running(&self.servers).for_each(Server::freeze);
    }

    /// Thaws every data server.
    pub fn thaw(&self) {
        running(&self.servers).for_each(Server::thaw);
    }

    /// Kills every data server.
    pub fn kill(&self) {
        self.servers.iter().for_each(Server::kill);
    }

    /// Restarts every data server and waits until they work together.
    pub fn restart(&self) {
        self.servers.iter().for_each(Server::restart);
        self.settle();
    }

    /// Promotes the replica of `primary`, which goes on running. Under Sentinel it also goes on
    /// taking writes, for about ten seconds or until [`settle`](Self::settle).
    pub fn fail_over(&self, primary: &Server) {
        self.promote_replica(primary, || ());
    }

    /// Kills `primary` and promotes its replica. It rejoins when it is restarted.
    pub fn crash_over(&self, primary: &Server) {
        self.promote_replica(primary, || primary.kill());
    }

    fn promote_replica(&self, primary: &Server, first: impl FnOnce()) {
        self.settle();
        let port = primary.port().to_string();
        let replica = running(&self.servers)
            .find(|server| server.info("master_port").as_ref() == Some(&port))
            .expect("the primary has a running replica");
        first();
        match self.topology {
            Topology::Cluster => cluster::promote(&self.servers, primary, replica),
            _ => sentinel::promote(self, replica),
        }
    }

    /// Waits until the running servers agree on their roles, and replicas are in step.
    pub fn settle(&self) {
        match self.topology {
            Topology::Sentinel => sentinel::settle(self),
            Topology::Cluster => cluster::settle(&self.servers),
            Topology::Standalone | Topology::Tls => {}
        }
    }

    /// Moves a Cluster slot and its keys to the primary `to`.
    pub fn migrate(&self, slot: u16, to: &Server) {
        self.migrate_pausing(slot, to, || ());
    }

    /// [`migrate`](Self::migrate), running `midway` when the keys have moved and the slot has not.
    pub fn migrate_pausing(&self, slot: u16, to: &Server, midway: impl FnOnce()) {
        cluster::migrate(&self.servers, slot, to, midway);
    }
}

fn running(servers: &[Server]) -> impl Iterator<Item = &Server> {
    servers.iter().filter(|server| server.is_running())
}

/// A server that starts to feed a new replica at once.
fn replicating_server() -> ServerBuilder {
    Server::builder().args(["--repl-diskless-sync-delay", "0"])
}

fn is_primary(server: &Server) -> bool {
    server.info("role").as_deref() == Some("master")
}

fn wait_for_replication(replica: &Server) {
    wait_until("the replica is in step", || {
        replica.info("master_link_status").as_deref() == Some("up")
    });
}
