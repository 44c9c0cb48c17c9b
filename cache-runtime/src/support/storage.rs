//! The traits that a value needs, asked for so that a type which lacks several gets one error.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::calls::Store;
use super::probe::{Probe, refused};
use crate::value::Encoding;

/// Encoded for Redis, and compared with its decoded copy.
pub struct Verified;
/// `verify = false`
pub struct Unverified;
/// `tier = "local"`
pub struct Unencoded;

pub trait Storable<Storage>: Clone + Send + Sync + 'static {
    const ENCODING: Encoding<Self>;
}

impl<V: Storable<Unverified> + Serialize + DeserializeOwned + PartialEq> Storable<Verified> for V {
    const ENCODING: Encoding<V> = Encoding::verified();
}

impl<V: Storable<Unencoded> + Serialize + DeserializeOwned> Storable<Unverified> for V {
    const ENCODING: Encoding<V> = Encoding::unverified();
}

impl<V: Clone + Send + Sync + 'static> Storable<Unencoded> for V {
    const ENCODING: Encoding<V> = Encoding::none();
}

impl<V> Probe<V> {
    #[inline]
    pub fn storage<Storage>(&self, _: Storage) -> Probe<(V, Storage)> {
        Probe::NEW
    }
}

impl<V: Storable<Storage>, Storage> Probe<(V, Storage), 0> {
    #[inline]
    pub fn store(&self, _: PhantomData<V>) -> Store<V> {
        Store(V::ENCODING)
    }

    /// For a type that is spelled like an HTTP response, and turns out to be a value.
    #[inline]
    pub fn store_response(&self, value: PhantomData<V>) -> Store<V> {
        self.store(value)
    }
}

impl<V: Storable<Unverified>, Storage> Probe<(V, Storage), 1> {
    pub fn store<T: Comparable>(&self, _: PhantomData<T>) -> T::Refused {
        refused()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached: it is not `PartialEq`",
    label = "add `#[derive(PartialEq)]` to the type of this value",
    note = "a value is compared with its decoded copy before it goes to Redis; `verify = false` does without"
)]
pub trait Comparable {
    type Refused;
}

impl<V: Storable<Unencoded>, Storage> Probe<(V, Storage), 2> {
    pub fn store<T: Encodable>(&self, _: PhantomData<T>) -> T::Refused {
        refused()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached: it is not both `Serialize` and `DeserializeOwned`",
    label = "add `#[derive(serde::Serialize, serde::Deserialize)]` to the type of this value",
    note = "`tier = \"local\"` keeps values out of Redis, and needs neither"
)]
pub trait Encodable {
    type Refused;
}

impl<V: Send + Sync, Storage> Probe<(V, Storage), 3> {
    pub fn store<T: Cloneable>(&self, _: PhantomData<T>) -> T::Refused {
        refused()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached: it is not `Clone`",
    label = "add `#[derive(Clone)]` to the type of this value, or return it in an `Arc`"
)]
pub trait Cloneable {
    type Refused;
}

impl<V, Storage> Probe<(V, Storage), 4> {
    pub fn store<T: ThreadSafe>(&self, _: PhantomData<T>) -> T::Refused {
        refused()
    }

    pub fn store_response<T: Data>(&self, _: PhantomData<T>) -> T::Refused {
        refused()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached: it is not both `Send` and `Sync`",
    label = "every thread shares this value: use `Arc` for `Rc`, and no `Cell`"
)]
pub trait ThreadSafe {
    type Refused;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached: it looks like an HTTP response",
    label = "cache the DAO function that this handler calls",
    note = "if it is plain data, derive `Clone`, `PartialEq`, `serde::Serialize` and `serde::Deserialize` for it"
)]
pub trait Data {
    type Refused;
}
