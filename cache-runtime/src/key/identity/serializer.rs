//! Writes each kind of value that serde knows into an identity.

use std::fmt::Display;

use serde::ser::{self, Serialize};

use super::{Key, KeyWriter, Kind};
use crate::key::{Unusable, with_text};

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
        with_text(value, |text| self.serialize_str(text))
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
