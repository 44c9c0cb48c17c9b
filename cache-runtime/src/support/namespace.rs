//! Declared namespaces, whose name and key types the compiler checks.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use crate::key::KeyPart;
use crate::site::{Usage, same_name};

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
    (
        $(#[$attribute:meta])* $visibility:vis $constant:ident = $name:expr
        $(, key($($part:ident: $type:ty),+ $(,)?))? $(,)?
    ) => {
        $(#[$attribute])*
        $visibility const $constant: $crate::__namespace_type!($($($type),+)?) =
            $crate::Namespace::declare($name, &[$($(::core::stringify!($part)),+)?]);
    };
    ($($other:tt)*) => {
        ::core::compile_error!("expected `namespace!(pub USERS = \"user\", key(id: UserId))`, where `key(…)` is optional");
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __namespace_type {
    ($a:ty, $b:ty, $c:ty, $($more:ty),+) => {
        ::core::compile_error!("a path has at most three parts: declare the first three")
    };
    ($($part:ty),*) => { $crate::Namespace<$($part),*> };
}

/// A namespace that [`namespace!`] declared, with the types of its key's parts.
///
/// It serves wherever a namespace's name does, as in [`Cache::invalidate`](crate::Cache::invalidate).
pub struct Namespace<A = (), B = (), C = ()> {
    name: &'static str,
    parts: &'static [&'static str],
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

// What an expression is expected to be, where it is not part 1, 2 or 3 of the key.
const ANYTHING: usize = 0;
const NOTHING: usize = 4;
const WHOLE_KEY: usize = 5;

/// What the attributes evaluate at compile time.
#[doc(hidden)]
#[allow(clippy::must_use_candidate)]
impl<A, B, C> Namespace<A, B, C> {
    pub const fn declare(name: &'static str, parts: &'static [&'static str]) -> Self {
        assert!(
            !name.trim_ascii().is_empty(),
            "a namespace's name cannot be empty"
        );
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

    pub const fn declares_key(self) -> bool {
        !self.parts.is_empty()
    }

    pub const fn read_part(self, position: usize) -> usize {
        if position <= self.parts.len() {
            position
        } else {
            ANYTHING
        }
    }

    pub const fn written_part(self, position: usize) -> usize {
        match self.read_part(position) {
            ANYTHING if self.declares_key() => NOTHING,
            expected => expected,
        }
    }

    pub const fn whole_key(self) -> usize {
        if self.declares_key() {
            WHOLE_KEY
        } else {
            ANYTHING
        }
    }

    /// The last of a reader's leading arguments is a part if they all bear the declared names.
    pub const fn argument(self, leading: &[&str]) -> usize {
        let mut matched = 0;
        while matched < leading.len() {
            if matched == self.parts.len() || !same_name(leading[matched], self.parts[matched]) {
                return ANYTHING;
            }
            matched += 1;
        }
        matched
    }

    pub const fn expect<const WHAT: usize>(self) -> Expected<WHAT, A, B, C> {
        Expected(PhantomData)
    }
}

/// Gives anything but a declared namespace one error, however often an expansion uses it.
pub const fn declared<A, B, C>(namespace: Namespace<A, B, C>) -> Namespace<A, B, C> {
    namespace
}

pub struct Expected<const WHAT: usize, A, B, C>(PhantomData<fn(A, B, C)>);

macro_rules! expects {
    ($($what:tt: $([$how:ident])? $bound:path;)*) => {$(
        impl<A, B, C> Expected<$what, A, B, C> {
            #[inline]
            pub fn part<T: KeyPart + $bound $(, $how)?>(self, value: &T) -> &dyn KeyPart {
                value
            }
        }
    )*};
}

expects! {
    ANYTHING: Sized;
    1: [How] Part<1, A, How>;
    2: [How] Part<2, B, How>;
    3: [How] Part<3, C, How>;
    NOTHING: DeclaredPart;
    WHOLE_KEY: [How] Key<A, B, C, How>;
}

#[diagnostic::on_unimplemented(
    message = "this key has more parts than its namespace declares",
    label = "remove this part, or add it to `key(…)` in `namespace!`"
)]
pub trait DeclaredPart {}

/// `Self` makes the same part as `Declared` does. `How` is inferred, and keeps the impls apart.
#[diagnostic::on_unimplemented(
    message = "part {POSITION} of this namespace's key is a `{Declared}`, not a `{Self}`",
    label = "expected a `{Declared}`",
    note = "a key gives the parts in the order of `key(…)` in `namespace!`, and may stop early"
)]
pub trait Part<const POSITION: usize, Declared, How> {}

pub struct Itself;
pub struct Inside<How>(How);

#[diagnostic::do_not_recommend]
impl<const P: usize, D> Part<P, D, Itself> for D {}

#[diagnostic::do_not_recommend]
impl<const P: usize> Part<P, String, Itself> for str {}

macro_rules! holds_part {
    ($($holder:ty $(where [$($bound:tt)*])?),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<const P: usize, D, How, T: Part<P, D, How> $(+ $($bound)*)?> Part<P, D, Inside<How>> for $holder {}
    )*};
}

holds_part!(
    Option<T>,
    &T where [?Sized],
    &mut T where [?Sized],
    Box<T> where [?Sized],
    Arc<T> where [?Sized],
    Rc<T> where [?Sized],
    Cow<'_, T> where [?Sized + ToOwned]
);

/// One item of `keys`: the first part, or a tuple of the first two or three.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key of this namespace",
    label = "each item must be a `{A}`, or a tuple of the parts that `namespace!` declares"
)]
pub trait Key<A, B, C, How> {}

macro_rules! is_key {
    ($($key:ty: $($part:ident = $position:literal $declared:ident $how:ident),+;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<A, B, C, $($how, $part: Part<$position, $declared, $how>),+> Key<A, B, C, ($($how,)+)> for $key {}
    )*};
}

is_key! {
    X: X = 1 A HowX;
    (X, Y): X = 1 A HowX, Y = 2 B HowY;
    &(X, Y): X = 1 A HowX, Y = 2 B HowY;
    (X, Y, Z): X = 1 A HowX, Y = 2 B HowY, Z = 3 C HowZ;
    &(X, Y, Z): X = 1 A HowX, Y = 2 B HowY, Z = 3 C HowZ;
}
