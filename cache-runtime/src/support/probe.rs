//! Choosing code by what a type is, on stable Rust.

use std::marker::PhantomData;
use std::ops::Deref;

/// A question about `T`. Each rank derefs to the next, so a method call finds the lowest rank whose
/// `impl` applies. That works only where the type is written, which is why expansions do the asking.
pub struct Probe<T, const RANK: u8 = 0>(PhantomData<fn() -> T>);

impl<T> Probe<T> {
    pub const NEW: Self = Self(PhantomData);

    #[must_use]
    pub fn of(_: &T) -> Self {
        Self::NEW
    }

    /// An argument to hang a bound on, so that an error can be placed by the argument's span.
    #[must_use]
    pub fn itself(&self) -> PhantomData<T> {
        PhantomData
    }
}

/// The body of a method that is only there to be refused. Its bound is a trait that nothing
/// implements, which gives the error its words. Its return type is then unknown, so rustc says
/// nothing more about the rest of the expansion.
pub fn refused() -> ! {
    unreachable!("no call of this method compiles")
}

macro_rules! falls_back {
    ($($rank:literal => $next:literal),*) => {$(
        impl<T> Deref for Probe<T, $rank> {
            type Target = Probe<T, $next>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &Probe(PhantomData)
            }
        }
    )*};
}

falls_back!(0 => 1, 1 => 2, 2 => 3, 3 => 4);
