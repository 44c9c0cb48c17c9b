//! The seam to the `redis` crate. Standalone, Sentinel and Cluster differ only in how a [`Layout`]
//! is found; each node is then reached by a plain connection that knows which server it speaks to.

#[cfg(feature = "cluster")]
mod cluster;
mod connections;
mod errors;
mod layout;
mod merge;
#[cfg(feature = "sentinel")]
mod sentinel;
mod subscriber;
mod topology;
mod wire;

pub(super) use connections::Connections;
pub(super) use layout::{Finder, Layout};
pub(super) use subscriber::Subscriber;
pub(crate) use topology::Topology;
