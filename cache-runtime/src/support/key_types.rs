//! Checks the types of a key's parts against those that its namespace declares.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::Namespace;
use crate::key::KeyPart;
use crate::site::{Usage, same_name};

// What an expression is expected to be, where it is not part 1, 2 or 3 of the key.
const ANYTHING: usize = 0;
const NOTHING: usize = 4;
const WHOLE_KEY: usize = 5;

/// What the attributes evaluate at compile time.
#[doc(hidden)]
impl<A, B, C> Namespace<A, B, C> {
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

    pub const fn expect<const WHAT: usize>(self) -> Expected<WHAT, A, B, C> {
        Expected(PhantomData)
    }
}

impl Usage {
    /// The last of a reader's leading arguments is a part if they all bear the declared names.
    pub const fn argument(&self, leading: &[&str]) -> usize {
        let Some(parts) = self.declared else {
            return ANYTHING;
        };
        let mut matched = 0;
        while matched < leading.len() {
            if matched == parts.len() || !same_name(leading[matched], parts[matched]) {
                return ANYTHING;
            }
            matched += 1;
        }
        matched
    }
}

/// Gives anything but a declared namespace one error, however often an expansion uses it.
pub const fn declared<A, B, C>(namespace: Namespace<A, B, C>) -> Namespace<A, B, C> {
    namespace
}

pub struct Expected<const WHAT: usize, A, B, C>(PhantomData<fn(A, B, C)>);

// Errors print these impls, and would garble the names of the constants.
impl<A, B, C> Expected<0, A, B, C> {
    #[inline]
    pub fn part<T: KeyPart>(self, value: &T) -> &dyn KeyPart {
        value
    }
}

impl<A, B, C> Expected<1, A, B, C> {
    #[inline]
    pub fn part<T: KeyPart + Part<1, A, How>, How>(self, value: &T) -> &dyn KeyPart {
        value
    }
}

impl<A, B, C> Expected<2, A, B, C> {
    #[inline]
    pub fn part<T: KeyPart + Part<2, B, How>, How>(self, value: &T) -> &dyn KeyPart {
        value
    }
}

impl<A, B, C> Expected<3, A, B, C> {
    #[inline]
    pub fn part<T: KeyPart + Part<3, C, How>, How>(self, value: &T) -> &dyn KeyPart {
        value
    }
}

impl<A, B, C> Expected<4, A, B, C> {
    #[inline]
    pub fn part<T: KeyPart + DeclaredPart>(self, value: &T) -> &dyn KeyPart {
        value
    }
}

impl<A, B, C> Expected<5, A, B, C> {
    #[inline]
    pub fn part<T: KeyPart + Key<A, B, C, How>, How>(self, value: &T) -> &dyn KeyPart {
        value
    }
}

#[diagnostic::on_unimplemented(
    message = "this key has more parts than its namespace declares",
    label = "remove this part, or add it to `key(…)` in `namespace!`"
)]
pub trait DeclaredPart {}

/// `Self` makes the same part as `Declared` does. `How` is inferred, and keeps the impls apart.
#[diagnostic::on_unimplemented(
    message = "part {POSITION} of this namespace's key is `{Declared}`, not `{Self}`",
    label = "expected `{Declared}`",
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
    label = "each item must be the first part, `{A}`, or a tuple of the parts that `namespace!` declares"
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
