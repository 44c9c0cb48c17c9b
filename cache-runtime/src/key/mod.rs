//! From arguments to an identity, which decides what a call finds, and to a path, which decides
//! what a write drops.

mod identity;
mod names;
mod part;
mod path;
#[cfg(test)]
mod properties;
mod targets;

use std::fmt::{self, Write};

use arrayvec::ArrayString;
use serde::Serialize;

pub use identity::KeyWriter;
pub(crate) use identity::{Key, KeyRef};
pub(crate) use names::Names;
pub(crate) use part::MAX_PARTS;
pub use part::PartWriter;
pub(crate) use path::{Path, Target};
pub(crate) use targets::Targets;

/// Anything that can be an argument of a cached function or a part of a key.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a cache key",
    label = "this is not `Serialize`",
    note = "derive `serde::Serialize` for it, or use a field that identifies it, such as `user.id`"
)]
pub trait KeyPart {
    fn write_identity(&self, key: &mut KeyWriter);
    fn write_part(&self, path: &mut PartWriter);
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + ?Sized> KeyPart for T {
    #[inline(always)]
    fn write_identity(&self, key: &mut KeyWriter) {
        key.push(self);
    }

    #[inline]
    fn write_part(&self, path: &mut PartWriter) {
        path.push(self);
    }
}

/// A serializer's error without its text, which could quote an argument.
#[derive(Debug)]
pub struct Unusable;

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not usable in a cache key")
    }
}

impl std::error::Error for Unusable {}

impl serde::ser::Error for Unusable {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

/// Dates and decimals are serialized through `Display`, and should not cost a hit an allocation.
fn with_text(
    value: &(impl fmt::Display + ?Sized),
    write: impl FnOnce(&str) -> Result<(), Unusable>,
) -> Result<(), Unusable> {
    let mut short = ArrayString::<128>::new();
    if write!(short, "{value}").is_ok() {
        return write(&short);
    }
    let mut long = String::new();
    write!(long, "{value}").map_err(|_| Unusable)?;
    write(&long)
}
