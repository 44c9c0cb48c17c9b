//! What is stored around a value in Redis. `docs/redis-format.md` specifies it.

use std::borrow::Cow;
use std::time::Duration;

use super::{Codec, Format, Outline};
use crate::clock::millis;

const MAGIC: [u8; 3] = *b"CR\x01";
const PLAIN: u8 = 0;
#[cfg(feature = "compression")]
const LZ4: u8 = 1;

/// The length of the magic number and the [`Seal`], with which an envelope starts.
pub(crate) const SEAL_END: usize = MAGIC.len() + 16;

/// Enough of an envelope to tell whether it is worth fetching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seal {
    /// Of the entry's identity and the tokens of its own stamps.
    pub(crate) fingerprint: u64,
    /// Random, to tell two writes under the same tokens apart.
    pub(crate) serial: u64,
}

/// Everything but the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Header<'a> {
    pub(crate) seal: Seal,
    pub(crate) lifetime: Duration,
    /// For how long after its lifetime Redis keeps the entry.
    pub(crate) stale_window: Duration,
    pub(crate) outline: Outline,
    /// The stamps of nested calls, with the tokens that they had.
    pub(crate) inherited: Vec<(&'a str, u64)>,
}

/// A value as it lies in an envelope.
pub(crate) struct Payload<'a> {
    pub(crate) codec: Codec,
    compression: u8,
    plain_len: usize,
    bytes: &'a [u8],
}

/// `None` if a length does not fit its field.
pub(crate) fn write(header: &Header<'_>, plain: &[u8], format: Format) -> Option<Vec<u8>> {
    let (compression, payload) = compress(plain, format);
    let mut out = Vec::with_capacity(payload.len() + 64);
    out.extend(MAGIC);
    out.extend(header.seal.fingerprint.to_le_bytes());
    out.extend(header.seal.serial.to_le_bytes());
    out.extend(millis(header.lifetime).to_le_bytes());
    out.extend(
        u64::try_from(header.stale_window.as_millis())
            .ok()?
            .to_le_bytes(),
    );
    out.extend(header.outline.len.to_le_bytes());
    out.extend(header.outline.sum.to_le_bytes());
    out.extend([format.codec.number(), compression]);
    out.extend(u32::try_from(plain.len()).ok()?.to_le_bytes());
    out.extend(u16::try_from(header.inherited.len()).ok()?.to_le_bytes());
    for (stamp, token) in &header.inherited {
        out.extend(token.to_le_bytes());
        out.extend(u16::try_from(stamp.len()).ok()?.to_le_bytes());
        out.extend(stamp.as_bytes());
    }
    out.extend_from_slice(&payload);
    Some(out)
}

fn compress(plain: &[u8], format: Format) -> (u8, Cow<'_, [u8]>) {
    #[cfg(feature = "compression")]
    if format
        .compress_above
        .is_some_and(|threshold| plain.len() > threshold)
    {
        let packed = lz4_flex::block::compress(plain);
        if packed.len() < plain.len() {
            return (LZ4, packed.into());
        }
    }
    #[cfg(not(feature = "compression"))]
    let _ = format;
    (PLAIN, plain.into())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    fn word(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn seal(&mut self) -> Option<Seal> {
        self.take().filter(|magic| *magic == MAGIC)?;
        Some(Seal {
            fingerprint: self.word()?,
            serial: self.word()?,
        })
    }

    fn stamp(&mut self) -> Option<(&'a str, u64)> {
        let token = self.word()?;
        let len = u16::from_le_bytes(self.take()?);
        let name = str::from_utf8(self.0.split_off(..usize::from(len))?).ok()?;
        (name.starts_with("at:") || name.starts_with("below:")).then_some((name, token))
    }
}

pub(crate) fn read_seal(bytes: &[u8]) -> Option<Seal> {
    Reader(bytes).seal()
}

pub(crate) fn read(bytes: &[u8]) -> Option<(Header<'_>, Payload<'_>)> {
    let mut reader = Reader(bytes);
    let seal = reader.seal()?;
    let lifetime = Duration::from_millis(reader.word()?);
    let stale_window = Duration::from_millis(reader.word()?);
    let outline = Outline {
        len: u32::from_le_bytes(reader.take()?),
        sum: u32::from_le_bytes(reader.take()?),
    };
    let [codec, compression] = reader.take()?;
    let plain_len = usize::try_from(u32::from_le_bytes(reader.take()?)).ok()?;
    let count = u16::from_le_bytes(reader.take()?);
    let inherited = (0..count).map(|_| reader.stamp()).collect::<Option<_>>()?;
    let header = Header {
        seal,
        lifetime,
        stale_window,
        outline,
        inherited,
    };
    let codec = Codec::from_number(codec)?;
    Some((
        header,
        Payload {
            codec,
            compression,
            plain_len,
            bytes: reader.0,
        },
    ))
}

impl<'a> Payload<'a> {
    /// The encoded value. Nothing longer than `max_bytes` is ever allocated.
    pub(crate) fn unpack(&self, max_bytes: usize) -> Option<Cow<'a, [u8]>> {
        let plain: Cow<'_, [u8]> = match self.compression {
            _ if self.plain_len > max_bytes => return None,
            PLAIN => self.bytes.into(),
            #[cfg(feature = "compression")]
            LZ4 => lz4_flex::block::decompress(self.bytes, self.plain_len)
                .ok()?
                .into(),
            _ => return None,
        };
        (plain.len() == self.plain_len).then_some(plain)
    }
}
