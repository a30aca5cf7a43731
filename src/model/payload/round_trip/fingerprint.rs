//! A hash of all that a value shows to serde, in which the order of a map or a set does not count.

use std::any::type_name;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use serde::de::value::Error;
use serde::ser::{self, Serialize, Serializer};

use crate::model::Codec;

type Name = &'static str;
type Result<T = Fingerprint> = std::result::Result<T, Error>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// Types, names, variants, lengths and the keys of maps.
    Outline,
    /// Also each number and text.
    Values,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Fingerprint {
    hash: u64,
    is_null_in_json: bool,
    pub is_lossy_in_json: bool,
}

/// The caller knows that `value` does not nest too deep for the stack.
#[inline]
pub(super) fn fingerprint<T: Serialize + ?Sized>(value: &T, codec: Codec, detail: Detail) -> Result {
    value.serialize(Printer { codec, detail })
}

impl Fingerprint {
    #[inline]
    fn of(what: impl Hash) -> Self {
        Self { hash: FxBuildHasher.hash_one(what), is_null_in_json: false, is_lossy_in_json: false }
    }

    #[inline]
    fn null(name: Name) -> Self {
        Self { is_null_in_json: true, ..Self::of(name) }
    }

    #[inline]
    fn then(self, next: Self) -> Self {
        Self {
            is_lossy_in_json: self.is_lossy_in_json || next.is_lossy_in_json,
            ..Self::of((self.hash, next.hash))
        }
    }

    /// Like [`then`](Self::then), where the order does not count.
    #[inline]
    fn and(self, other: Self) -> Self {
        // Squared, so that two elements cannot make up for each other in the sum.
        let scrambled = (other.hash ^ (other.hash >> 32)).wrapping_mul(other.hash | 1);
        Self { hash: self.hash.wrapping_add(scrambled), ..self.then(other) }
    }
}

#[derive(Clone, Copy)]
struct Printer {
    codec: Codec,
    detail: Detail,
}

impl Printer {
    #[inline]
    fn leaf(self, kind: Name, value: impl Hash) -> Fingerprint {
        if self.detail == Detail::Values { Fingerprint::of((kind, value)) } else { Fingerprint::of(kind) }
    }

    #[inline]
    fn float(self, kind: Name, value: f64) -> Result {
        let is_null = !value.is_finite();
        Ok(Fingerprint {
            is_null_in_json: is_null,
            is_lossy_in_json: is_null,
            ..self.leaf(kind, value.to_bits())
        })
    }

    #[inline]
    fn begin(self, what: impl Hash) -> Result<Parts> {
        let print = Fingerprint::of(what);
        Ok(Parts { printer: self, print, key: print })
    }
}

struct Parts {
    printer: Printer,
    print: Fingerprint,
    /// In a map, that of the last key.
    key: Fingerprint,
}

macro_rules! leaves {
    ($($method:ident($type:ty),)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
            Ok(self.leaf(stringify!($type), value))
        }
    )*};
}

impl Serializer for Printer {
    type Ok = Fingerprint;
    type Error = Error;
    type SerializeSeq = Parts;
    type SerializeTuple = Parts;
    type SerializeTupleStruct = Parts;
    type SerializeTupleVariant = Parts;
    type SerializeMap = Parts;
    type SerializeStruct = Parts;
    type SerializeStructVariant = Parts;

    leaves! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128),
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Result {
        self.float("f32", value.into())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result {
        self.float("f64", value)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        Ok(Fingerprint::null("None"))
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        let inner = value.serialize(self)?;
        Ok(Fingerprint { is_lossy_in_json: inner.is_null_in_json, ..Fingerprint::of("Some") }.then(inner))
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        Ok(Fingerprint::null("()"))
    }

    #[inline]
    fn serialize_unit_struct(self, name: Name) -> Result {
        Ok(Fingerprint::null(name))
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result {
        let inner = value.serialize(self)?;
        Ok(Fingerprint { is_null_in_json: inner.is_null_in_json, ..Fingerprint::of(name).then(inner) })
    }

    #[inline]
    fn serialize_unit_variant(self, name: Name, tag: u32, _: Name) -> Result {
        Ok(Fingerprint::of((name, tag)))
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        tag: u32,
        _: Name,
        value: &T,
    ) -> Result {
        Ok(Fingerprint::of((name, tag)).then(value.serialize(self)?))
    }

    #[inline]
    fn serialize_tuple_variant(self, name: Name, tag: u32, _: Name, _: usize) -> Result<Parts> {
        self.begin((name, tag))
    }

    #[inline]
    fn serialize_struct_variant(self, name: Name, tag: u32, _: Name, _: usize) -> Result<Parts> {
        self.begin((name, tag))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Parts> {
        self.begin("sequence")
    }

    /// serde shows a set as it shows a list, so only the type's name tells that the order counts.
    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        let lists = ["&alloc::vec::Vec<", "&[", "&alloc::collections::vec_deque::VecDeque<"];
        let is_list =
            self.detail == Detail::Values && lists.iter().any(|list| type_name::<I>().starts_with(list));
        items.into_iter().try_fold(Fingerprint::of("sequence"), |print, item| {
            item.serialize(self).map(|item| if is_list { print.then(item) } else { print.and(item) })
        })
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Parts> {
        self.begin("map")
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Parts> {
        self.begin("tuple")
    }

    #[inline]
    fn serialize_tuple_struct(self, name: Name, _: usize) -> Result<Parts> {
        self.begin(name)
    }

    #[inline]
    fn serialize_struct(self, name: Name, _: usize) -> Result<Parts> {
        self.begin(name)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.codec == Codec::Json
    }
}

macro_rules! parts {
    ($($trait:ident: $method:ident($($field:ident)?) => $join:ident;)*) => {$(
        impl ser::$trait for Parts {
            type Ok = Fingerprint;
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($field: Name,)? value: &T) -> Result<()> {
                self.print = self.print$(.then(Fingerprint::of($field)))?.$join(value.serialize(self.printer)?);
                Ok(())
            }

            #[inline]
            fn end(self) -> Result {
                Ok(self.print)
            }
        }
    )*};
}

parts! {
    SerializeSeq: serialize_element() => and;
    SerializeTuple: serialize_element() => then;
    SerializeTupleStruct: serialize_field() => then;
    SerializeTupleVariant: serialize_field() => then;
    SerializeStruct: serialize_field(field) => then;
    SerializeStructVariant: serialize_field(field) => then;
}

impl ser::SerializeMap for Parts {
    type Ok = Fingerprint;
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.key = key.serialize(Printer { detail: Detail::Values, ..self.printer })?;
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.print = self.print.and(self.key.then(value.serialize(self.printer)?));
        Ok(())
    }

    #[inline]
    fn end(self) -> Result {
        Ok(self.print)
    }
}
