//! Whether a return type is a `Result`, an `Option`, both or neither, behind whatever alias.

use std::collections::{BTreeMap, HashMap};
use std::convert::{Infallible, identity};
use std::marker::PhantomData;

use super::probe::{Probe, refused};
use crate::loading::ErrorSharing;

/// How a return type `R` comes apart into a value and an error, and goes together again.
pub struct Shape<R, V, E> {
    pub(super) split: fn(R) -> Result<V, E>,
    pub(super) join: fn(Result<V, E>) -> R,
    pub(super) is_absent: fn(&V) -> bool,
}

impl<R, V, E> Clone for Shape<R, V, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, V, E> Copy for Shape<R, V, E> {}

impl<V, E> Shape<Result<V, E>, V, E> {
    #[inline]
    fn fallible(is_absent: fn(&V) -> bool) -> Self {
        Self {
            split: identity,
            join: identity,
            is_absent,
        }
    }
}

impl<T> Shape<T, T, Infallible> {
    #[inline]
    fn infallible(is_absent: fn(&T) -> bool) -> Self {
        Self {
            split: Ok,
            join: |Ok(value)| value,
            is_absent,
        }
    }
}

impl<T, E> Probe<Result<Option<T>, E>, 0> {
    #[inline]
    pub fn shape(&self) -> Shape<Result<Option<T>, E>, Option<T>, E> {
        Shape::fallible(Option::is_none)
    }
}

impl<V, E> Probe<Result<V, E>, 1> {
    #[inline]
    pub fn shape(&self) -> Shape<Result<V, E>, V, E> {
        Shape::fallible(|_| false)
    }

    pub fn success<'a>(&self, result: &'a Result<V, E>) -> Option<&'a V> {
        result.as_ref().ok()
    }
}

impl<T> Probe<Option<T>, 1> {
    #[inline]
    pub fn shape(&self) -> Shape<Option<T>, Option<T>, Infallible> {
        Shape::infallible(Option::is_none)
    }
}

impl<V> Probe<V, 2> {
    #[inline]
    pub fn shape(&self) -> Shape<V, V, Infallible> {
        Shape::infallible(|_| false)
    }

    pub fn success<'a>(&self, value: &'a V) -> Option<&'a V> {
        Some(value)
    }
}

impl<R, V, E> Shape<R, V, E> {
    pub fn returned(self) -> PhantomData<R> {
        PhantomData
    }

    pub fn value(self) -> Probe<V> {
        Probe::NEW
    }

    pub fn error(self) -> Probe<E> {
        Probe::NEW
    }
}

// What a batch stores for one id.
impl<Id: Clone, T, S> Probe<HashMap<Id, T, S>, 0> {
    pub fn item(&self, _: PhantomData<HashMap<Id, T, S>>) -> Probe<Option<T>> {
        Probe::NEW
    }
}

impl<Id: Clone, T> Probe<BTreeMap<Id, T>, 0> {
    pub fn item(&self, _: PhantomData<BTreeMap<Id, T>>) -> Probe<Option<T>> {
        Probe::NEW
    }
}

impl<V> Probe<V, 1> {
    pub fn item<T: MapById>(&self, _: PhantomData<T>) -> T::Refused {
        refused()
    }
}

#[diagnostic::on_unimplemented(
    message = "a batch cannot tell which part of `{Self}` belongs to which id",
    label = "return a `HashMap` or a `BTreeMap` from id to value, with ids that are `Clone`"
)]
pub trait MapById {
    type Refused;
}

// Method lookup ignores `'static`. Nearly every concrete type is `Unpin` and hardly any type
// parameter says so, which keeps this rank from being chosen for one and then failing.
impl<E: Clone + Send + Sync + Unpin + 'static> Probe<E, 0> {
    pub fn sharing(&self) -> Option<ErrorSharing<E>> {
        Some(ErrorSharing::new())
    }
}

impl<E> Probe<E, 1> {
    pub fn sharing(&self) -> Option<ErrorSharing<E>> {
        None
    }
}

#[diagnostic::on_unimplemented(
    message = "this option is about errors, but the function returns `{Self}`, not a `Result`",
    label = "remove this, or return a `Result`"
)]
pub trait Fallible {
    fn succeeded(&self) -> bool;
}

#[diagnostic::do_not_recommend]
impl<V, E> Fallible for Result<V, E> {
    fn succeeded(&self) -> bool {
        self.is_ok()
    }
}

pub fn require_result<R: Fallible>(_: PhantomData<R>) {}
