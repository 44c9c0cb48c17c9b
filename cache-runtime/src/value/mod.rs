//! Values with their types erased, and how they are turned into bytes for Redis and back.

mod codec;
pub(crate) mod envelope;
mod outline;

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use codec::Codec;
pub(crate) use codec::Format;
use codec::Sink;
use outline::Outline;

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
        Self::with_checks(None)
    }

    #[must_use]
    pub const fn verified() -> Self
    where
        V: Serialize + DeserializeOwned + PartialEq,
    {
        Self::with_checks(Some(Checks {
            equal: |a, b| a.downcast_ref::<V>() == b.downcast_ref::<V>(),
            outline: |value| {
                value
                    .downcast_ref::<V>()
                    .map(Outline::of)
                    .unwrap_or_default()
            },
        }))
    }

    const fn with_checks(checks: Option<Checks>) -> Self
    where
        V: Serialize + DeserializeOwned,
    {
        let serde = Serde {
            encode: |value, codec, sink| codec.encode(value.downcast_ref::<V>()?, sink),
            decode: |bytes, codec| Some(Arc::new(codec.decode::<V>(bytes)?)),
            checks,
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
    checks: Option<Checks>,
}

#[derive(Clone, Copy)]
struct Checks {
    equal: fn(&Value, &Value) -> bool,
    outline: fn(&Value) -> Outline,
}

/// A value that is fit to be shared.
pub(crate) struct Encoded {
    pub(crate) bytes: Vec<u8>,
    pub(crate) outline: Outline,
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

    /// Gives the encoded length also of a value that is unfit.
    pub(crate) fn encode(self, value: &Value, format: Format) -> (usize, Result<Encoded, Unfit>) {
        let mut sink = Sink::keeping(format.max_bytes);
        let encoded = (self.encode)(value, format.codec, &mut sink);
        let len = sink.len();
        let encoded = encoded
            .ok_or(Unfit::Unencodable)
            .and_then(|()| sink.into_bytes().ok_or(Unfit::TooLarge))
            .and_then(|bytes| {
                let outline = self
                    .verify(value, &bytes, format.codec)
                    .ok_or(Unfit::Unfaithful)?;
                Ok(Encoded { bytes, outline })
            });
        (len, encoded)
    }

    /// The outline is the copy's, as a reader will find it: equal values need not encode alike.
    fn verify(self, value: &Value, bytes: &[u8], codec: Codec) -> Option<Outline> {
        let Some(Checks { equal, outline }) = self.checks else {
            return Some(Outline::default());
        };
        let copy = (self.decode)(bytes, codec)?;
        equal(value, &copy).then(|| outline(&copy))
    }

    pub(crate) fn decode(self, bytes: &[u8], codec: Codec, outline: Outline) -> Option<Value> {
        let value = (self.decode)(bytes, codec)?;
        let is_whole = |checks: Checks| (checks.outline)(&value) == outline;
        self.checks.is_none_or(is_whole).then_some(value)
    }
}
