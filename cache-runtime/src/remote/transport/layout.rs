//! Which node has which key, and how that is found out.

use std::sync::Arc;

use super::Connections;
use super::topology::{Address, Kind, Topology};
use crate::Error;

/// The primaries as they were found at one time.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::remote) struct Layout {
    pub(super) nodes: Vec<Address>,
    /// On Cluster, the last slot of each range and the index of its node, in order.
    pub(super) ranges: Vec<(u16, usize)>,
    /// Changes when the primaries may have; a connection from another era is not used again.
    pub(super) era: u64,
}

impl Layout {
    pub(super) fn new(nodes: Vec<Address>, ranges: Vec<(u16, usize)>) -> Self {
        Self {
            nodes,
            ranges,
            era: rand::random(),
        }
    }

    pub(in crate::remote) fn is_sharded(&self) -> bool {
        !self.ranges.is_empty()
    }

    pub(super) fn node_of(&self, key: &[u8]) -> usize {
        #[cfg(feature = "cluster")]
        if self.is_sharded() {
            let slot = super::cluster::slot(key);
            let range = self.ranges.partition_point(|(last, _)| *last < slot);
            // A slot that nobody serves is for the node to refuse.
            return self.ranges.get(range).map_or(0, |(_, node)| *node);
        }
        #[cfg(not(feature = "cluster"))]
        let _ = (self, key);
        0
    }

    pub(in crate::remote) fn key_for_each_node(
        &self,
        candidate: impl Fn(u32) -> String,
    ) -> impl Iterator<Item = String> {
        // Enough tries for any node but one with a handful of slots, which goes unprobed.
        const TRIES: u32 = 4096;
        (0..self.nodes.len()).filter_map(move |node| {
            (0..TRIES)
                .map(&candidate)
                .find(|key| self.node_of(key.as_bytes()) == node)
        })
    }

    /// This layout as a continuation of `older`, unless one of its primaries is gone.
    pub(in crate::remote) fn succeeding(self, older: &Self) -> Option<Self> {
        let intact = older.nodes.iter().all(|node| self.nodes.contains(node));
        intact.then_some(Self {
            era: older.era,
            ..self
        })
    }
}

pub(in crate::remote) struct Finder {
    topology: Arc<Topology>,
    /// Asked before the seeds, which a long-lived cluster may have outgrown.
    #[cfg(feature = "cluster")]
    last_nodes: Vec<Address>,
    #[cfg(feature = "sentinel")]
    sentinels: super::sentinel::Sentinels,
}

#[cfg_attr(
    not(all(feature = "cluster", feature = "sentinel")),
    allow(unused_variables, clippy::unused_async)
)]
impl Finder {
    pub(in crate::remote) fn new(topology: Arc<Topology>) -> Self {
        Self {
            topology,
            #[cfg(feature = "cluster")]
            last_nodes: Vec::new(),
            #[cfg(feature = "sentinel")]
            sentinels: super::sentinel::Sentinels::default(),
        }
    }

    pub(in crate::remote) async fn find(&mut self) -> Result<Layout, Error> {
        match &self.topology.kind {
            Kind::Standalone => Ok(Layout::new(vec![None], Vec::new())),
            #[cfg(feature = "cluster")]
            Kind::Cluster => {
                let layout = super::cluster::find(&self.topology, &self.last_nodes).await?;
                self.last_nodes.clone_from(&layout.nodes);
                Ok(layout)
            }
            #[cfg(feature = "sentinel")]
            Kind::Sentinel(group) => self.sentinels.find(&self.topology, group).await,
        }
    }

    /// `None` if there is no news.
    pub(in crate::remote) async fn find_again(
        &mut self,
        current: &Layout,
        connections: &Connections,
    ) -> Result<Option<Layout>, Error> {
        match &self.topology.kind {
            Kind::Standalone => Ok(None),
            #[cfg(feature = "cluster")]
            Kind::Cluster => super::cluster::find_again(&self.topology, current, connections)
                .await
                .map(Some),
            #[cfg(feature = "sentinel")]
            Kind::Sentinel(group) => Ok(self.sentinels.find_again(&self.topology, group).await),
        }
    }
}
