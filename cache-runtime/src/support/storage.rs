//! The traits that a value needs, asked for so that a type which lacks several gets one error.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::calls::Store;
use super::probe::Probe;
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

impl<V, Storage> Probe<(V, Storage)> {
    #[inline]
    pub fn storage(_: PhantomData<V>, _: Storage) -> Self {
        Self::NEW
    }
}

impl<V: Storable<Storage>, Storage> Probe<(V, Storage), 0> {
    #[inline]
    pub fn store(&self, _: PhantomData<V>) -> Store<V> {
        Store(V::ENCODING)
    }
}

/// A rank for the values that have these traits and still did not pass. Its method asks for a trait
/// that nothing implements, which gives the error its words. The return type is then unknown, and
/// rustc says nothing more about the rest of the expansion.
macro_rules! refuses {
    ($(#[$words:meta] $rank:literal: $missing:ident, if it is [$($has:tt)*];)*) => {$(
        #[$words]
        pub trait $missing {
            type Store;
        }

        impl<V: $($has)*, Storage> Probe<(V, Storage), $rank> {
            pub fn store<Value: $missing>(&self, _: PhantomData<Value>) -> Value::Store {
                unreachable!("nothing implements the trait")
            }
        }
    )*};
}

refuses! {
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be cached: it is not `PartialEq`",
        label = "add `#[derive(PartialEq)]` to the type of this value",
        note = "a value is compared with its decoded copy before it goes to Redis; `verify = false` does without"
    )]
    1: ComparableValue, if it is [Storable<Unverified>];

    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be cached: it is not both `Serialize` and `DeserializeOwned`",
        label = "add `#[derive(serde::Serialize, serde::Deserialize)]` to the type of this value",
        note = "`tier = \"local\"` keeps values out of Redis, and needs neither",
        note = "if this is an HTTP response, cache the DAO function that the handler calls"
    )]
    2: SerializableValue, if it is [Storable<Unencoded>];

    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be cached: it is not `Clone`",
        label = "add `#[derive(Clone)]` to the type of this value, or return it in an `Arc`",
        note = "if this is an HTTP response, cache the DAO function that the handler calls"
    )]
    3: CloneableValue, if it is [Send + Sync];

    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be cached: it is not both `Send` and `Sync`",
        label = "every thread shares this value: use `Arc` for `Rc`, and no `Cell`",
        note = "if this is an HTTP response, cache the DAO function that the handler calls"
    )]
    4: ThreadSafeValue, if it is [Sized];
}
