//! The exact encoding of a call's arguments.
//!
//! It is made of whole words on the stack, which are quick to write, hash and compare. Every value
//! starts with a word that holds its kind, and says where it ends, so no two sequences of values
//! have one encoding. Digests of it name entries in Redis: a change starts every cache cold.

mod serializer;

use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;
use serde::Serialize;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::KeyPart;

/// Longer identities are replaced by their SHA-256.
const INLINE_WORDS: usize = 32;

#[derive(Clone, Copy)]
#[repr(u8)]
enum Kind {
    Bool = 1,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    Str,
    Bytes,
    None,
    Some,
    Unit,
    Named,
    Variant,
    Field,
    Seq,
    Tuple,
    Map,
    End,
    Digest,
    LeadingPath,
    OtherPath,
}

/// Set beside the kind when the payload did not fit and has the next word to itself.
const WIDE: u64 = 0x80;

/// An identity that owns its words.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(SmallVec<[u64; 2]>);

impl Key {
    pub(crate) fn borrowed(&self) -> KeyRef<'_> {
        KeyRef(&self.0)
    }

    pub(crate) fn feed(&self, digest: &mut Sha256) {
        feed(digest, &self.0);
    }
}

/// An identity that is still on the stack.
#[derive(Clone, Copy)]
pub(crate) struct KeyRef<'a>(&'a [u64]);

impl KeyRef<'_> {
    pub(crate) fn to_key(self) -> Key {
        Key(SmallVec::from_slice(self.0))
    }
}

impl Hash for KeyRef<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(bytemuck::cast_slice(self.0));
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.borrowed().hash(state);
    }
}

impl papaya::Equivalent<Key> for KeyRef<'_> {
    #[inline]
    fn equivalent(&self, key: &Key) -> bool {
        match (self.0, key.0.as_slice()) {
            ([ours], [theirs]) => ours == theirs,
            // `memcmp` would stall, reading in wide pieces what was just written in words.
            (ours, theirs) => ours.iter().eq(theirs),
        }
    }
}

fn feed(digest: &mut Sha256, words: &[u64]) {
    for word in words {
        digest.update(word.to_le_bytes());
    }
}

/// Builds an identity.
pub struct KeyWriter {
    words: ArrayVec<u64, INLINE_WORDS>,
    overflow: Option<Sha256>,
    spreading: bool,
    failed: bool,
}

impl KeyWriter {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            words: ArrayVec::new(),
            overflow: None,
            spreading: false,
            failed: false,
        }
    }

    /// A tuple that comes first is written as its elements, like that many arguments.
    #[inline]
    pub(crate) fn push_spread<T: Serialize + ?Sized>(&mut self, key: &T) {
        self.spreading = true;
        self.push(key);
    }

    #[inline]
    pub(crate) fn push<T: Serialize + ?Sized>(&mut self, value: &T) {
        if value.serialize(&mut *self).is_err() {
            self.failed = true;
        }
    }

    #[inline(always)]
    pub(crate) fn push_part(&mut self, value: Option<&dyn KeyPart>) {
        if let Some(value) = value {
            value.write_identity(self);
        }
    }

    /// Says that the path is made of this many of the first values.
    #[inline]
    pub(crate) fn push_leading_path(&mut self, parts: usize) {
        self.head(Kind::LeadingPath, parts as u64);
    }

    pub(crate) fn push_other_path(&mut self, text: &str) {
        self.bytes(Kind::OtherPath, text.as_bytes());
    }

    /// `None` if a value refused to be serialized.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> Option<KeyRef<'_>> {
        if self.overflow.is_some() {
            self.replace_by_digest();
        }
        (!self.failed).then_some(KeyRef(&self.words))
    }

    #[cold]
    fn replace_by_digest(&mut self) {
        let mut digest = self.overflow.take().unwrap_or_default();
        feed(&mut digest, &self.words);
        self.words.clear();
        self.bytes(Kind::Digest, &digest.finalize());
    }

    #[cold]
    fn spill(&mut self) {
        feed(self.overflow.get_or_insert_default(), &self.words);
        self.words.clear();
    }

    /// The digest is of all the words in a row, so they need not pass through the buffer.
    #[cold]
    fn spill_through(&mut self, words: &[u8]) {
        self.spill();
        self.overflow.get_or_insert_default().update(words);
    }

    #[inline(always)]
    fn word(&mut self, word: u64) {
        if self.words.is_full() {
            self.spill();
        }
        self.words.push(word);
    }

    #[inline(always)]
    fn head(&mut self, kind: Kind, payload: u64) {
        if payload >> 56 == 0 {
            self.word(payload << 8 | kind as u64);
        } else {
            self.word(WIDE | kind as u64);
            self.word(payload);
        }
    }

    #[inline(always)]
    fn bytes(&mut self, kind: Kind, bytes: &[u8]) {
        self.head(kind, bytes.len() as u64);
        let (whole, rest) = bytes.as_chunks::<8>();
        let words = whole.iter().map(|chunk| u64::from_le_bytes(*chunk));
        if whole.len() <= self.words.remaining_capacity() {
            self.words.extend(words);
        } else {
            self.spill_through(bytemuck::cast_slice(whole));
        }
        if !rest.is_empty() {
            self.word(match bytes.last_chunk::<8>() {
                Some(last) => u64::from_le_bytes(*last) >> (64 - 8 * rest.len()),
                None => rest
                    .iter()
                    .rev()
                    .fold(0, |word, byte| word << 8 | u64::from(*byte)),
            });
        }
    }

    #[inline]
    fn variant(&mut self, name: &str, variant: &str) {
        self.bytes(Kind::Named, name.as_bytes());
        self.bytes(Kind::Variant, variant.as_bytes());
    }
}
