//! The serialization formats.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// How values are written to Redis.
///
/// Each entry says which codec wrote it, and an instance reads every codec that it was compiled
/// with, so a fleet can switch while it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Codec {
    /// JSON.
    #[default]
    Json,
    /// `MessagePack` with field names. Needs the `msgpack` feature.
    #[cfg(feature = "msgpack")]
    #[serde(alias = "msgpack")]
    MessagePack,
}

impl Codec {
    pub(super) fn number(self) -> u8 {
        match self {
            Self::Json => 0,
            #[cfg(feature = "msgpack")]
            Self::MessagePack => 1,
        }
    }

    pub(super) fn from_number(number: u8) -> Option<Self> {
        match number {
            0 => Some(Self::Json),
            #[cfg(feature = "msgpack")]
            1 => Some(Self::MessagePack),
            _ => None,
        }
    }

    // Errors are dropped here because their text can quote the value.
    pub(super) fn encode<V: Serialize>(self, value: &V, sink: &mut Sink) -> Option<()> {
        match self {
            Self::Json => serde_json::to_writer(sink, value).ok(),
            #[cfg(feature = "msgpack")]
            Self::MessagePack => rmp_serde::encode::write_named(sink, value).ok(),
        }
    }

    pub(super) fn decode<V: DeserializeOwned>(self, bytes: &[u8]) -> Option<V> {
        match self {
            // One pass over the whole text is quicker than one for each string in it.
            Self::Json => serde_json::from_str(str::from_utf8(bytes).ok()?).ok(),
            #[cfg(feature = "msgpack")]
            Self::MessagePack => {
                let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
                // As in JSON: deeper garbage could overflow the stack.
                reader.set_max_depth(128);
                V::deserialize(&mut reader).ok()
            }
        }
    }
}

/// An instance's settings for values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(crate) codec: Codec,
    pub(crate) max_bytes: usize,
    pub(crate) compress_above: Option<usize>,
}

impl Default for Format {
    fn default() -> Self {
        Self {
            codec: Codec::default(),
            max_bytes: 8 << 20,
            compress_above: None,
        }
    }
}

/// Counts every byte but keeps them only up to a limit, so a huge value is never copied.
pub(super) struct Sink {
    bytes: Vec<u8>,
    len: usize,
    limit: usize,
}

impl Sink {
    pub(super) fn keeping(limit: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(limit.min(256)),
            len: 0,
            limit,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn into_bytes(self) -> Option<Vec<u8>> {
        (self.len <= self.limit).then_some(self.bytes)
    }
}

impl io::Write for Sink {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.len += bytes.len();
        if self.len <= self.limit {
            self.bytes.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
