//! Real Redis servers on loopback, and ways to break them.
//!
//! Everything here blocks, needs no runtime, and panics when it fails. `CACHE_TEST_SERVER` names
//! the server binary (`redis-server` by default).

#![allow(clippy::missing_panics_doc, clippy::must_use_candidate)]

#[cfg(feature = "deployment")]
mod deployment;
mod port;
mod process;
mod relay;
mod server;
mod wait;

#[cfg(feature = "deployment")]
pub use deployment::{Deployment, Endpoint, Topology};
pub use port::Port;
pub use process::{Process, Scratch};
pub use redis;
pub use relay::{Links, Relay};
pub use server::{Server, ServerBuilder};
pub use wait::{PATIENCE, eventually, wait_until};

#[cfg(test)]
mod tests;
