//! The type-level glue that the attributes expand to. It asks the type checker what a macro cannot
//! know, and words the errors. It holds no cache logic.

#[doc(hidden)]
mod calls;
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
    pub use super::namespace::declared;
    pub use super::parts::{add_item, own_cache, part, receiver};
    pub use super::probe::Probe;
    pub use super::shape::{Fallible, require_result};
    pub use super::storage::{Unencoded, Unverified, Verified};
}
