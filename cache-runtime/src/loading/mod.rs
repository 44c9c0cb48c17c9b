//! The read path: memory, then Redis, then the body.
//!
//! A memory hit ends in [`lookup`], and a plain Redis hit in [`glance`]. Everything else is a
//! [`call::Call`] over one entry or many, whether it came from an attribute, a batch or a handle.

mod batch;
mod binding;
mod call;
mod claim;
mod directory;
mod finish;
mod function;
mod glance;
mod hooks;
mod item;
mod lifetime;
mod read;
mod sharing;
mod single;

pub use batch::{Batch, BatchMap};
pub(crate) use binding::{Arguments, Binding, BindingRef, Description};
pub use directory::Directory;
pub(crate) use function::lookup;
pub use function::{Function, Parts};
pub use hooks::{ErrorSharing, Hooks};
pub use single::Miss;
