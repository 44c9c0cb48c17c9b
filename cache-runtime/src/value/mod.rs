//! Values with their types erased, and how they are turned into bytes for Redis and back.

mod codec;
pub(crate) mod envelope;

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use codec::Codec;
pub(crate) use codec::Format;
use codec::Sink;

/// Erased, so that the load path is compiled once and not once for each type.
pub(crate) type Value = Arc<dyn Any + Send + Sync>;

pub(crate) fn unerase<V: Clone + Send + Sync + 'static>(value: Value) -> V {
    Arc::unwrap_or_clone(value.downcast().expect("a store holds one type"))
}

/// What a function's values can do, which depends on its `tier` and `verify`.
#[doc(hidden)]
pub struct Encoding<V> {
    pub(crate) serde: Option<Serde>,
    value: PhantomData<fn() -> V>,
}

impl<V> Clone for Encoding<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Encoding<V> {}

impl<V: Send + Sync + 'static> Encoding<V> {
    #[must_use]
    pub const fn none() -> Self {
        Self {
            serde: None,
            value: PhantomData,
        }
    }

    #[must_use]
    pub const fn unverified() -> Self
    where
        V: Serialize + DeserializeOwned,
    {
        Self::with_equality(None)
    }

    #[must_use]
    pub const fn verified() -> Self
    where
        V: Serialize + DeserializeOwned + PartialEq,
    {
        Self::with_equality(Some(|a, b| a.downcast_ref::<V>() == b.downcast_ref::<V>()))
    }

    const fn with_equality(equal: Option<fn(&Value, &Value) -> bool>) -> Self
    where
        V: Serialize + DeserializeOwned,
    {
        let serde = Serde {
            encode: |value, codec, sink| codec.encode(value.downcast_ref::<V>()?, sink),
            decode: |bytes, codec| Some(Arc::new(codec.decode::<V>(bytes)?)),
            equal,
        };
        Self {
            serde: Some(serde),
            value: PhantomData,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Serde {
    encode: fn(&Value, Codec, &mut Sink) -> Option<()>,
    decode: fn(&[u8], Codec) -> Option<Value>,
    equal: Option<fn(&Value, &Value) -> bool>,
}

/// Why a value is kept from Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unfit {
    Unencodable,
    TooLarge,
    Unfaithful,
}

impl Unfit {
    pub(crate) fn explain(self) -> &'static str {
        match self {
            Self::Unencodable => "it cannot be serialized with this codec",
            Self::TooLarge => "it is larger than max_value_bytes",
            Self::Unfaithful => {
                "it does not come back equal when it is deserialized; look for skipped fields, untagged enums or NaN"
            }
        }
    }
}

impl Serde {
    /// The encoded length, without keeping the bytes.
    pub(crate) fn measure(self, value: &Value, codec: Codec) -> Option<usize> {
        let mut sink = Sink::keeping(0);
        (self.encode)(value, codec, &mut sink).map(|()| sink.len())
    }

    /// The encoded length, and the bytes if they are fit to be shared.
    pub(crate) fn encode(self, value: &Value, format: Format) -> (usize, Result<Vec<u8>, Unfit>) {
        let mut sink = Sink::keeping(format.max_bytes);
        let encoded = (self.encode)(value, format.codec, &mut sink);
        let len = sink.len();
        let bytes = encoded
            .ok_or(Unfit::Unencodable)
            .and_then(|()| sink.into_bytes().ok_or(Unfit::TooLarge))
            .and_then(|bytes| {
                let faithful = self.equal.is_none_or(|equal| {
                    (self.decode)(&bytes, format.codec).is_some_and(|copy| equal(value, &copy))
                });
                faithful.then_some(bytes).ok_or(Unfit::Unfaithful)
            });
        (len, bytes)
    }

    /// A value that encodes again to another length was written by a build whose type had other
    /// fields, and serde has ignored or defaulted the difference.
    pub(crate) fn decode(self, bytes: &[u8], codec: Codec) -> Option<Value> {
        let value = (self.decode)(bytes, codec)?;
        (self.equal.is_none() || self.measure(&value, codec) == Some(bytes.len())).then_some(value)
    }
}
