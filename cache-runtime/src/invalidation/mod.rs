//! The write path: what is to be invalidated, in which cache, and when.

mod orders;
mod write;

pub(crate) use orders::Orders;
pub use write::{Write, transaction};
