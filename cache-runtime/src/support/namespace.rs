//! Declared namespaces, whose name and key types the compiler checks.

use std::fmt;
use std::marker::PhantomData;

use crate::site::Usage;

/// Declares a namespace as a constant, so that the compiler checks its uses in every crate.
///
/// A misspelt namespace does not compile, nor does a key part of the wrong type.
///
/// ```
/// use cache_runtime::{cached, invalidates, namespace};
/// use serde::Serialize;
///
/// #[derive(Clone, Copy, Serialize)]
/// pub struct UserId(i64);
/// #[derive(Clone, Copy, Serialize)]
/// pub struct OrderId(i64);
///
/// namespace!(
///     /// Orders, by their owner and then by their own id.
///     pub ORDERS = "order", key(user_id: UserId, order_id: OrderId)
/// );
///
/// // The path is `order:<user_id>`: `page` is not the name of the second part.
/// #[cached(ns = ORDERS)]
/// async fn order_titles(user_id: UserId, page: u32) -> Vec<String> {
///     // …
/// #   Vec::new()
/// }
///
/// // `key = order_id` would not compile, since the first part is a `UserId`.
/// #[invalidates(ns = ORDERS, key = (user_id, order_id))]
/// async fn cancel(user_id: UserId, order_id: OrderId) {
///     // …
/// }
///
/// assert_eq!(ORDERS.name(), "order");
/// ```
///
/// `key(…)` is optional, and has up to three parts. Declare owned types, with `String` for text. A
/// use may give a part by value, by reference, or in an `Option`, `Box`, `Arc`, `Rc` or `Cow`.
///
/// A shorter key is a prefix. A reader's key may go on after the declared parts; a writer's may not.
/// Without `key`, a reader's path is its leading arguments that bear the declared names.
#[macro_export]
macro_rules! namespace {
    ($(#[$attribute:meta])* $visibility:vis $constant:ident = $name:expr,
        key($_1:ident: $_a:ty, $_2:ident: $_b:ty, $_3:ident: $_c:ty, $($more:tt)+) $(,)?
    ) => {
        ::core::compile_error!("a path has at most three parts: declare the first three");
    };
    ($(#[$attribute:meta])* $visibility:vis $constant:ident = $name:expr
        $(, key($($part:ident: $type:ty),+ $(,)?))? $(,)?
    ) => {
        $(#[$attribute])*
        $visibility const $constant: $crate::Namespace<$($($type),+)?> = {
            ::core::assert!(!str::trim_ascii($name).is_empty(), "a namespace's name cannot be empty");
            $crate::Namespace::declare($name, &[$($(::core::stringify!($part)),+)?])
        };
    };
    ($($other:tt)*) => {
        ::core::compile_error!("expected `namespace!(pub USERS = \"user\", key(id: UserId))`, where `key(…)` is optional");
    };
}

/// A namespace that [`namespace!`] declared, with the types of its key's parts.
///
/// It serves wherever a namespace's name does, as in [`Cache::invalidate`](crate::Cache::invalidate).
pub struct Namespace<A = (), B = (), C = ()> {
    name: &'static str,
    pub(super) parts: &'static [&'static str],
    types: PhantomData<fn(A, B, C)>,
}

impl<A, B, C> Clone for Namespace<A, B, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, B, C> Copy for Namespace<A, B, C> {}

impl<A, B, C> AsRef<str> for Namespace<A, B, C> {
    fn as_ref(&self) -> &str {
        self.name
    }
}

impl<A, B, C> fmt::Debug for Namespace<A, B, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name, self.parts.join(", "))
    }
}

impl<A, B, C> Namespace<A, B, C> {
    /// The name that keys, statistics and the configuration use.
    #[must_use]
    pub const fn name(self) -> &'static str {
        self.name
    }
}

#[doc(hidden)]
impl<A, B, C> Namespace<A, B, C> {
    pub const fn declare(name: &'static str, parts: &'static [&'static str]) -> Self {
        Self {
            name,
            parts,
            types: PhantomData,
        }
    }

    pub const fn usage(self, key: Option<&'static [&'static str]>) -> Usage {
        Usage {
            namespace: self.name,
            declared: Some(self.parts),
            key,
        }
    }
}
