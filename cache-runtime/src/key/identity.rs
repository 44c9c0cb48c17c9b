//! The exact encoding of a call's arguments.
//!
//! It is made of whole words on the stack, which are quick to write, hash and compare. Every value
//! starts with a word that holds its kind, and says where it ends, so no two sequences of values
//! have one encoding. Digests of it name entries in Redis: a change starts every cache cold.

use std::fmt::Display;
use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;
use serde::ser::{self, Serialize};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::{KeyPart, Unusable};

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

#[inline]
fn zigzag(value: impl Into<i64>) -> u64 {
    let value = value.into();
    (value << 1 ^ value >> 63).cast_unsigned()
}

macro_rules! scalars {
    ($($method:ident($ty:ty) => $kind:ident, $payload:expr;)*) => {$(
        #[inline(always)]
        fn $method(self, value: $ty) -> Result<(), Unusable> {
            self.head(Kind::$kind, $payload(value));
            Ok(())
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut KeyWriter {
    type Ok = ();
    type Error = Unusable;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = SortedMap<'a>;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(bool) => Bool, u64::from;
        serialize_u8(u8) => U8, u64::from;
        serialize_u16(u16) => U16, u64::from;
        serialize_u32(u32) => U32, u64::from;
        serialize_u64(u64) => U64, u64::from;
        serialize_i8(i8) => I8, zigzag;
        serialize_i16(i16) => I16, zigzag;
        serialize_i32(i32) => I32, zigzag;
        serialize_i64(i64) => I64, zigzag;
        serialize_f32(f32) => F32, |value: f32| u64::from(value.to_bits());
        serialize_f64(f64) => F64, f64::to_bits;
        serialize_char(char) => Char, u64::from;
    }

    fn serialize_u128(self, value: u128) -> Result<(), Unusable> {
        self.bytes(Kind::U128, &value.to_le_bytes());
        Ok(())
    }

    fn serialize_i128(self, value: i128) -> Result<(), Unusable> {
        self.bytes(Kind::I128, &value.to_le_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<(), Unusable> {
        self.bytes(Kind::Str, value.as_bytes());
        Ok(())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<(), Unusable> {
        super::with_text(value, |text| self.serialize_str(text))
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<(), Unusable> {
        self.bytes(Kind::Bytes, value);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Result<(), Unusable> {
        self.head(Kind::None, 0);
        Ok(())
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Unusable> {
        self.head(Kind::Some, 0);
        value.serialize(self)
    }

    #[inline]
    fn serialize_unit(self) -> Result<(), Unusable> {
        self.head(Kind::Unit, 0);
        Ok(())
    }

    fn serialize_unit_struct(self, name: &'static str) -> Result<(), Unusable> {
        self.serialize_newtype_struct(name, &())
    }

    #[inline]
    fn serialize_unit_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
    ) -> Result<(), Unusable> {
        self.serialize_newtype_variant(name, index, variant, &())
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<(), Unusable> {
        self.bytes(Kind::Named, name.as_bytes());
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<(), Unusable> {
        self.variant(name, variant);
        value.serialize(self)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Unusable> {
        self.head(Kind::Seq, 0);
        Ok(self)
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<Self, Unusable> {
        if !(std::mem::take(&mut self.spreading) && self.words.is_empty()) {
            self.head(Kind::Tuple, len as u64);
        }
        Ok(self)
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Self, Unusable> {
        self.bytes(Kind::Named, name.as_bytes());
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self, Unusable> {
        self.variant(name, variant);
        self.serialize_seq(None)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<SortedMap<'a>, Unusable> {
        Ok(SortedMap {
            into: self,
            entry: KeyWriter::new(),
            entries: Vec::new(),
        })
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, len: usize) -> Result<Self, Unusable> {
        self.serialize_tuple_struct(name, len)
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        len: usize,
    ) -> Result<Self, Unusable> {
        self.serialize_tuple_variant(name, index, variant, len)
    }
}

macro_rules! sequences {
    ($($compound:ident::$method:ident($($field:ident)?) $(closed by $end:ident)?;)*) => {$(
        impl ser::$compound for &mut KeyWriter {
            type Ok = ();
            type Error = Unusable;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($field: &'static str,)? value: &T) -> Result<(), Unusable> {
                $(self.bytes(Kind::Field, $field.as_bytes());)?
                value.serialize(&mut **self)
            }

            #[inline]
            fn end(self) -> Result<(), Unusable> {
                $(self.head(Kind::$end, 0);)?
                Ok(())
            }
        }
    )*};
}

sequences! {
    SerializeSeq::serialize_element() closed by End;
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field() closed by End;
    SerializeTupleVariant::serialize_field() closed by End;
    SerializeStruct::serialize_field(name) closed by End;
    SerializeStructVariant::serialize_field(name) closed by End;
}

/// Equal maps must agree, whatever order they were filled in.
pub struct SortedMap<'a> {
    into: &'a mut KeyWriter,
    entry: KeyWriter,
    entries: Vec<Key>,
}

impl ser::SerializeMap for SortedMap<'_> {
    type Ok = ();
    type Error = Unusable;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Unusable> {
        key.serialize(&mut self.entry)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unusable> {
        value.serialize(&mut self.entry)?;
        self.entries
            .push(self.entry.finish().ok_or(Unusable)?.to_key());
        self.entry.words.clear();
        Ok(())
    }

    fn end(mut self) -> Result<(), Unusable> {
        self.entries.sort_unstable();
        self.into.head(Kind::Map, self.entries.len() as u64);
        for word in self.entries.iter().flat_map(|entry| &entry.0) {
            self.into.word(*word);
        }
        Ok(())
    }
}
