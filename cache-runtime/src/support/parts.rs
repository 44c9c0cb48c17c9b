//! Coercions of the user's expressions, each with an error of its own.

use crate::Cache;
use crate::invalidation::Write;
use crate::key::KeyPart;

#[inline]
pub fn part<T: KeyPart>(value: &T) -> &dyn KeyPart {
    value
}

#[diagnostic::on_unimplemented(
    message = "`self` cannot be part of the cache key: `{Self}` is not `Serialize`",
    label = "say what `self` means for the result",
    note = "if every instance gives the same results, add `skip(self)` to `#[cached]`",
    note = "if instances differ, as tenants do, derive `serde::Serialize` and mark pools and clients `#[serde(skip)]`"
)]
pub trait KeyReceiver {
    fn part(&self) -> &dyn KeyPart;
}

#[diagnostic::do_not_recommend]
impl<T: KeyPart> KeyReceiver for T {
    #[inline]
    fn part(&self) -> &dyn KeyPart {
        self
    }
}

#[inline]
pub fn receiver<T: KeyReceiver>(value: &T) -> &dyn KeyPart {
    value.part()
}

/// A place for deref coercion.
#[inline]
#[must_use]
pub fn own_cache(cache: &Cache) -> &Cache {
    cache
}

/// One item of `keys`. With `spread`, a tuple is several parts.
pub fn add_item(write: &mut Write, index: usize, item: &dyn KeyPart, spread: bool) {
    if spread {
        write.spread_key(index, item);
    } else {
        write.key(index, &[item]);
    }
}
