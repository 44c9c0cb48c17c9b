//! The type-level glue that the attributes expand to. It asks the type checker what a macro cannot
//! know, and words the errors. It holds no cache logic.
#![allow(
    clippy::must_use_candidate,
    clippy::unused_self,
    reason = "only expansions call these, and a receiver's type is what picks a method"
)]

#[doc(hidden)]
mod calls;
#[doc(hidden)]
mod key_types;
mod namespace;
#[doc(hidden)]
mod parts;
#[doc(hidden)]
mod probe;
#[doc(hidden)]
mod shape;
#[doc(hidden)]
mod storage;

pub use namespace::Namespace;

/// Re-exported by `__private`.
#[doc(hidden)]
pub mod expansion {
    pub use std::borrow::ToOwned;

    pub use super::calls::IdList;
    pub use super::key_types::declared;
    pub use super::parts::{add_item, own_cache, part, receiver};
    pub use super::probe::Probe;
    pub use super::shape::{Fallible, require_result};
    pub use super::storage::{Unencoded, Unverified, Verified};
}
