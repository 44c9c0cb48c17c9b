//! One owner's connections to the nodes, opened when first needed and dropped when they fail.

use std::sync::Arc;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Pipeline, Value};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::merge::Merged;
use super::topology::{Address, Topology, within};
use super::wire;
use super::{Layout, errors};
use crate::remote::{Answer, Commands, primary_changed};
use crate::{Error, ErrorKind};

/// A connection never shrinks its buffer, so one that has read more than this at once is replaced.
const MAX_KEPT_BUFFER: usize = 16 << 20;

/// Who a server is, or why it does not say.
type Identity = Result<u64, Error>;

#[derive(Clone)]
pub(super) struct Node {
    connection: MultiplexedConnection,
    /// Asked on this very connection, which a restart would have cut.
    server: u64,
}

impl Node {
    pub(super) fn connection(&self) -> MultiplexedConnection {
        self.connection.clone()
    }
}

type Slot = Arc<OnceCell<Result<Node, Error>>>;

pub(in crate::remote) struct Connections {
    topology: Arc<Topology>,
    /// With the era of the layout that they were opened under.
    open: Mutex<(u64, Vec<(Address, Slot)>)>,
}

impl Connections {
    pub(in crate::remote) fn new(topology: Arc<Topology>) -> Self {
        Self {
            topology,
            open: Mutex::default(),
        }
    }

    pub(super) async fn node(&self, layout: &Layout, address: &Address) -> Result<Node, Error> {
        let slot = self.slot(layout.era, address);
        let node = slot.get_or_init(|| Box::pin(self.open(address))).await;
        node.clone().inspect_err(|_| self.forget(address))
    }

    fn slot(&self, era: u64, address: &Address) -> Slot {
        let (open_era, slots) = &mut *self.open.lock();
        if std::mem::replace(open_era, era) != era {
            slots.clear();
        }
        let index = slots
            .iter()
            .position(|(of, _)| of == address)
            .unwrap_or_else(|| {
                slots.push((address.clone(), Slot::default()));
                slots.len() - 1
            });
        Arc::clone(&slots[index].1)
    }

    pub(in crate::remote) fn are_open(&self, layout: &Layout) -> bool {
        let (era, slots) = &*self.open.lock();
        let is_open = |node| {
            slots
                .iter()
                .any(|(of, slot)| of == node && matches!(slot.get(), Some(Ok(_))))
        };
        *era == layout.era && layout.nodes.iter().all(is_open)
    }

    pub(in crate::remote) fn close(&self) {
        self.open.lock().1.clear();
    }

    /// One that is being opened is already the replacement.
    fn forget(&self, address: &Address) {
        self.open
            .lock()
            .1
            .retain(|(of, slot)| of != address || !slot.initialized());
    }

    async fn open(&self, address: &Address) -> Result<Node, Error> {
        let connection = self
            .topology
            .connect(self.topology.node(address), AsyncConnectionConfig::new())
            .await?;
        let server = self
            .ask_identity(connection.clone())
            .await?
            .unwrap_or_default();
        Ok(Node { connection, server })
    }

    /// `run_id` changes with a restart, and `master_replid2` when a replica is promoted.
    async fn ask_identity(&self, mut connection: MultiplexedConnection) -> Result<Identity, Error> {
        let mut pipeline = redis::pipe();
        pipeline
            .cmd("INFO")
            .arg("server")
            .cmd("INFO")
            .arg("replication");
        let request = connection.send_packed_commands(&pipeline, 0, 2);
        let mut text = String::new();
        for section in within(self.topology.patience(), "INFO", request).await? {
            match section {
                Value::BulkString(bytes) => text.push_str(&String::from_utf8_lossy(&bytes)),
                Value::ServerError(error) if matches!(error.code(), "NOPERM" | "ERR") => {
                    return Ok(Err(errors::refusal(&error, "INFO")));
                }
                Value::ServerError(error) => return Err(errors::refusal(&error, "INFO")),
                _ => {}
            }
        }
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        if field("role:") == Some("slave") {
            return Err(errors::read_only());
        }
        let identity = field("run_id:").map(|run| {
            let digest = Sha256::new()
                .chain_update(run)
                .chain_update(field("master_replid2:").unwrap_or_default());
            digest
                .finalize()
                .iter()
                .take(8)
                .fold(0, |id, byte| id << 8 | u64::from(*byte))
        });
        Ok(identity.ok_or_else(|| {
            Error::new(
                ErrorKind::Refused,
                "INFO gives no run_id, by which a restart of Redis is noticed",
            )
        }))
    }

    /// Fails if a node has become a replica, or another server than it was.
    pub(in crate::remote) async fn identify(
        &self,
        layout: &Layout,
    ) -> Result<Vec<Identity>, Error> {
        try_join_all(layout.nodes.iter().map(|address| async move {
            let node = self.node(layout, address).await?;
            let identity = self.ask_identity(node.connection()).await?;
            if identity.clone().unwrap_or_default() != node.server {
                return Err(primary_changed());
            }
            Ok(identity)
        }))
        .await
    }

    async fn send(
        &self,
        layout: &Layout,
        address: &Address,
        pipeline: &Pipeline,
    ) -> Result<(Vec<Value>, u64), Error> {
        let Node {
            mut connection,
            server,
        } = self.node(layout, address).await?;
        let request = connection.send_packed_commands(pipeline, 0, pipeline.len());
        let values = within(self.topology.patience(), "a request", request).await;
        if !values
            .as_ref()
            .is_ok_and(|values| wire::longest_string(values) <= MAX_KEPT_BUFFER)
        {
            self.forget(address);
        }
        Ok((values?, server))
    }

    /// One answer for each command. Those on one key keep their order, except that reads may come last.
    pub(in crate::remote) async fn execute(
        &self,
        layout: &Layout,
        commands: &Commands,
    ) -> Result<Vec<Answer>, Error> {
        #[cfg(feature = "cluster")]
        if layout.is_sharded() {
            return Box::pin(self.scatter(layout, commands)).await;
        }
        let merged = Merged::new(commands);
        let (values, server) = self
            .send(layout, &layout.nodes[0], &merged.pipeline)
            .await?;
        Ok(merged.split(commands, values, server))
    }

    /// One pipeline for each node, and again for the commands that were redirected.
    #[cfg(feature = "cluster")]
    async fn scatter(&self, layout: &Layout, commands: &Commands) -> Result<Vec<Answer>, Error> {
        use std::collections::BTreeMap;

        /// A slot that is on the move can say `MOVED` and then `ASK`.
        const REDIRECTIONS: usize = 3;

        let commands = &commands.iter().collect::<Vec<_>>();
        let mut by_node = vec![Vec::new(); layout.nodes.len()];
        for (index, command) in commands.iter().enumerate() {
            by_node[layout.node_of(command.0)].push(index);
        }
        let mut parcels: BTreeMap<_, _> = (layout.nodes.iter().zip(by_node))
            .filter(|(_, indices)| !indices.is_empty())
            .map(|(address, indices)| ((address.clone(), false), indices))
            .collect();
        let mut answers = vec![Answer::default(); commands.len()];
        for hops_left in (0..=REDIRECTIONS).rev() {
            let sent = std::mem::take(&mut parcels);
            let trips = sent.iter().map(|((address, asking), indices)| async move {
                let mut pipeline = Pipeline::with_capacity(indices.len());
                for index in indices {
                    if *asking {
                        pipeline.cmd("ASKING");
                    }
                    pipeline.add_command(wire::spell(commands[*index], true));
                }
                self.send(layout, address, &pipeline).await
            });
            for (((address, asking), indices), (values, server)) in
                sent.iter().zip(try_join_all(trips).await?)
            {
                let values = values
                    .into_iter()
                    .skip(usize::from(*asking))
                    .step_by(1 + usize::from(*asking));
                for (index, value) in indices.iter().zip(values) {
                    match super::cluster::redirection(&value, || self.topology.node(address)) {
                        Some(next) if hops_left > 0 => {
                            parcels.entry(next).or_default().push(*index);
                        }
                        _ => {
                            answers[*index] = Answer {
                                reply: wire::read(commands[*index].1, value, true),
                                server,
                            }
                        }
                    }
                }
            }
        }
        Ok(answers)
    }
}
