//! The parts of a path. Values that might name one row get one spelling, whatever their type.

use std::fmt::Write;

use arrayvec::ArrayString;
use serde::ser::{self, Impossible, Serialize};
use sha2::{Digest, Sha256};

use super::{KeyPart, Unusable};

/// Later parts are left out, which can only drop more.
pub(crate) const MAX_PARTS: usize = 3;

/// A part that is longer than this, once escaped, becomes `#` and a digest.
pub(super) const MAX_PART_BYTES: usize = 64;
pub(super) const DIGEST_BYTES: usize = 16;

/// Whether a character has a meaning in keys, messages or Cluster routing.
pub(super) fn is_reserved(c: char) -> bool {
    matches!(c, '%' | ':' | '@' | '=' | '#' | '{' | '}' | ' ') || c.is_ascii_control()
}

pub(super) fn escape(text: &str, out: &mut impl Write) -> std::fmt::Result {
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| is_reserved(char::from(byte))) {
        write!(out, "{}%{:02X}", &rest[..at], rest.as_bytes()[at])?;
        rest = &rest[at + 1..];
    }
    out.write_str(rest)
}

type Text = ArrayString<{ MAX_PARTS * (MAX_PART_BYTES + 1) }>;

/// Builds what follows the namespace in a path, such as `:7:2`.
pub struct PartWriter {
    text: Text,
    len: usize,
    most: usize,
    spreading: bool,
    /// Otherwise the parts are only counted, which for most types is done at compile time.
    spells: bool,
}

impl PartWriter {
    #[inline]
    pub(crate) fn spelling(most: usize) -> Self {
        Self {
            text: ArrayString::new(),
            len: 0,
            most: most.min(MAX_PARTS),
            spreading: false,
            spells: true,
        }
    }

    #[inline]
    pub(crate) fn counting(most: usize) -> Self {
        Self {
            spells: false,
            ..Self::spelling(most)
        }
    }

    /// One part for each value.
    #[inline(always)]
    pub(crate) fn each(&mut self, parts: &[&dyn KeyPart]) -> &mut Self {
        for part in parts {
            part.write_part(self);
        }
        self
    }

    /// One part for a value, or several for a tuple.
    #[inline(always)]
    pub(crate) fn spread(&mut self, key: &(impl KeyPart + ?Sized)) -> &mut Self {
        self.spreading = true;
        key.write_part(self);
        self
    }

    #[inline]
    pub(crate) fn of(parts: &[&dyn KeyPart]) -> Self {
        let mut writer = Self::spelling(MAX_PARTS);
        writer.each(parts);
        writer
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// The number of parts.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Anything but a scalar ends the path.
    #[inline]
    pub(super) fn push<T: Serialize + ?Sized>(&mut self, value: &T) {
        if self.len < self.most && value.serialize(&mut *self).is_err() {
            self.most = self.len;
        }
    }

    #[inline]
    fn append(&mut self, spell: impl FnOnce(&mut Text)) {
        if self.spells {
            spell(&mut self.text);
        }
        self.len += 1;
    }
}

#[inline]
fn spell_as_it_is(part: &str, text: &mut Text) {
    text.push(':');
    text.push_str(part);
}

fn spell_escaped(value: &str, text: &mut Text) {
    let mut part = ArrayString::<MAX_PART_BYTES>::new();
    if value.len() > MAX_PART_BYTES || escape(value, &mut part).is_err() {
        part.clear();
        part.push('#');
        part.push_str(
            const_hex::Buffer::<DIGEST_BYTES>::new()
                .format_slice(&Sha256::digest(value)[..DIGEST_BYTES]),
        );
    }
    spell_as_it_is(&part, text);
}

macro_rules! integers {
    ($($method:ident($ty:ty))*) => {$(
        #[inline]
        fn $method(self, value: $ty) -> Result<(), Unusable> {
            self.append(|text| spell_as_it_is(itoa::Buffer::new().format(value), text));
            Ok(())
        }
    )*};
}

macro_rules! not_scalars {
    ($($method:ident($($ty:ty),*) -> $ok:ty;)*) => {$(
        fn $method(self, $(_: $ty),*) -> Result<$ok, Unusable> {
            Err(Unusable)
        }
    )*};
}

type Never = Impossible<(), Unusable>;

impl ser::Serializer for &mut PartWriter {
    type Ok = ();
    type Error = Unusable;
    type SerializeSeq = Never;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    integers! {
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
    }

    not_scalars! {
        serialize_bytes(&[u8]) -> ();
        serialize_none() -> ();
        serialize_unit() -> ();
        serialize_unit_struct(&'static str) -> ();
        serialize_seq(Option<usize>) -> Never;
        serialize_tuple_struct(&'static str, usize) -> Never;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_struct(&'static str, usize) -> Never;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Never;
    }

    fn serialize_bool(self, value: bool) -> Result<(), Unusable> {
        self.collect_str(&value)
    }

    // Adding zero turns `-0` into `0`, which a database holds equal.
    fn serialize_f32(self, value: f32) -> Result<(), Unusable> {
        self.collect_str(&(value + 0.0))
    }

    fn serialize_f64(self, value: f64) -> Result<(), Unusable> {
        self.collect_str(&(value + 0.0))
    }

    fn serialize_char(self, value: char) -> Result<(), Unusable> {
        self.collect_str(&value)
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, value: &T) -> Result<(), Unusable> {
        super::with_text(value, |text| self.serialize_str(text))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<(), Unusable> {
        self.append(|text| spell_escaped(value, text));
        Ok(())
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Unusable> {
        self.spreading = false;
        value.serialize(self)
    }

    fn serialize_unit_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
    ) -> Result<(), Unusable> {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<(), Unusable> {
        self.serialize_some(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &T,
    ) -> Result<(), Unusable> {
        Err(Unusable)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Unusable> {
        std::mem::take(&mut self.spreading)
            .then_some(self)
            .ok_or(Unusable)
    }
}

impl ser::SerializeTuple for &mut PartWriter {
    type Ok = ();
    type Error = Unusable;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unusable> {
        self.push(value);
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<(), Unusable> {
        Ok(())
    }
}
