//! Values with their types erased, and how they are turned into bytes for Redis and back.

mod codec;
pub(crate) mod envelope;
mod outline;

use std::any::Any;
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
    pub(crate) serde: Option<&'static Serde>,
    /// Refuses a value that has another outline, if one is given and the function verifies.
    pub(crate) read: fn(&[u8], Codec, Option<Outline>) -> Option<V>,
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
            read: |_, _, _| None,
        }
    }

    #[must_use]
    pub const fn unverified() -> Self
    where
        V: Serialize + DeserializeOwned,
    {
        Self {
            serde: Some(const { &Serde::of::<V, false>(None) }),
            read: read::<V, false>,
        }
    }

    #[must_use]
    pub const fn verified() -> Self
    where
        V: Serialize + DeserializeOwned + PartialEq,
    {
        Self {
            serde: Some(const { &Serde::of::<V, true>(Some(outline_if_equal::<V>)) }),
            read: read::<V, true>,
        }
    }
}

#[inline(never)]
fn read<V: Serialize + DeserializeOwned, const VERIFIES: bool>(
    bytes: &[u8],
    codec: Codec,
    outline: Option<Outline>,
) -> Option<V> {
    let is_whole = |value: &V| !VERIFIES || outline.is_none_or(|it| Outline::of(value) == it);
    codec.decode(bytes).filter(is_whole)
}

/// The outline is the copy's, as a reader will find it: equal values need not encode alike.
fn outline_if_equal<V: Serialize + PartialEq + 'static>(
    value: &Value,
    copy: &Value,
) -> Option<Outline> {
    let copy = copy.downcast_ref::<V>()?;
    (value.downcast_ref::<V>()? == copy).then(|| Outline::of(copy))
}

type Check = fn(&Value, &Value) -> Option<Outline>;

/// An [`Encoding`] with its type erased.
pub(crate) struct Serde {
    encode: fn(&Value, Codec, &mut Sink) -> Option<()>,
    read: fn(&[u8], Codec, Option<Outline>) -> Option<Value>,
    check: Option<Check>,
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
    const fn of<V, const VERIFIES: bool>(check: Option<Check>) -> Self
    where
        V: Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        Self {
            encode: |value, codec, sink| codec.encode(value.downcast_ref::<V>()?, sink),
            read: |bytes, codec, outline| {
                Some(Arc::new(read::<V, VERIFIES>(bytes, codec, outline)?))
            },
            check,
        }
    }

    /// The encoded length, without keeping the bytes.
    pub(crate) fn measure(&self, value: &Value, codec: Codec) -> Option<usize> {
        let mut sink = Sink::keeping(0);
        (self.encode)(value, codec, &mut sink).map(|()| sink.len())
    }

    /// Gives the encoded length also of a value that is unfit.
    pub(crate) fn encode(&self, value: &Value, format: Format) -> (usize, Result<Encoded, Unfit>) {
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

    fn verify(&self, value: &Value, bytes: &[u8], codec: Codec) -> Option<Outline> {
        self.check.map_or(Some(Outline::default()), |check| {
            check(value, &(self.read)(bytes, codec, None)?)
        })
    }

    pub(crate) fn decode(&self, bytes: &[u8], codec: Codec, outline: Outline) -> Option<Value> {
        (self.read)(bytes, codec, Some(outline))
    }
}
