//! Notices that a value was written by a build whose type had other fields.
//!
//! Serde ignores unknown fields and can default missing ones, so such a value may well decode. It
//! then has another outline than the one that its writer stored.

use std::io;

use serde::Serialize;

/// The length of a value in `MessagePack` with field names, and the sum of those bytes. Unlike JSON
/// that escapes no text and prints no number, and unlike a hash it ignores the order of a map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outline {
    pub(super) len: u32,
    pub(super) sum: u32,
}

impl Outline {
    pub(super) fn of<V: Serialize>(value: &V) -> Self {
        let mut outline = Self::default();
        rmp_serde::encode::write_named(&mut outline, value).map_or(Self::default(), |()| outline)
    }
}

impl io::Write for Outline {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "both numbers wrap")]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.len = self.len.wrapping_add(bytes.len() as u32);
        // The narrow sums cannot overflow, and take a few vector instructions.
        for run in bytes.chunks(256) {
            let sum = run
                .iter()
                .fold(0_u16, |sum, byte| sum.wrapping_add(u16::from(*byte)));
            self.sum = self.sum.wrapping_add(u32::from(sum));
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
