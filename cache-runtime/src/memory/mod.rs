//! The memory tier, and the local stamps that say whether what it holds may be served.

mod basis;
mod eviction;
mod flights;
mod stamps;
mod store;

pub(crate) use basis::{Basis, Dependencies, Dependency, Entry, Inherited, Vouch};
pub(crate) use eviction::Prospect;
pub(crate) use flights::{Flight, Flights, Landing, Outcome, Signal};
pub(crate) use stamps::{Freshness, Stamp, Ticket};
pub(crate) use store::{Guard, Limits, Store, Tenure};
