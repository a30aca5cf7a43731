//! The unique key of an input. It is a stored format: a change would have every map start over.
//!
//! It is a digest of what the value shows to serde. The names of types, the widths of integers and the order of a hash table do not count.

use std::any::type_name;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use serde::de::value::Error as SerdeError;
use serde::ser::{self, Serializer};
use siphasher::sip128::SipHasher;

type Name = &'static str;
type Result<T = ()> = std::result::Result<T, SerdeError>;

/// serde shows a set as it shows a list, so only the type's name tells them apart.
const UNORDERED: [&str; 3] = ["HashMap", "HashSet", "BinaryHeap"];
const ORDERED: [&str; 4] = ["Vec", "VecDeque", "BTreeMap", "BTreeSet"];

/// The bytes that stand for one value.
#[derive(Default)]
pub(super) struct Identity {
    bytes: Vec<u8>,
    /// It has a collection of an unknown type, whose order may differ from run to run.
    pub is_doubtful: bool,
}

#[derive(Clone, Copy)]
enum Tag {
    Bool = 1,
    Natural,
    Negative,
    Float,
    Text,
    Bytes,
    None,
    Some,
    Unit,
    Variant,
    Field,
    Begin,
    End,
    /// Before the `Begin` of a map, or JSON's `{"a":1}` would be `["a",1]`.
    Map,
}

impl Identity {
    /// The caller knows that `value` does not nest too deep for the stack.
    pub fn key_of(&mut self, value: &impl Serialize) -> Result<String> {
        self.bytes.clear();
        self.is_doubtful = false;
        value.serialize(&mut *self)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(SipHasher::new().hash(&self.bytes).as_u128().to_le_bytes()))
    }

    fn put(&mut self, tag: Tag, bytes: &[u8]) -> Result {
        self.bytes.push(tag as u8);
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn put_sized(&mut self, tag: Tag, bytes: &[u8]) -> Result {
        self.put(tag, &(bytes.len() as u64).to_le_bytes())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn begin(&mut self, variant: Option<Name>) -> Result<&mut Self> {
        variant.map_or(Ok(()), |name| self.put_sized(Tag::Variant, name.as_bytes()))?;
        self.put(Tag::Begin, &[]).map(|()| self)
    }

    /// `collection` is the name of the type that has the items.
    fn collect(&mut self, collection: &str, items: impl Iterator<Item: Serialize>) -> Result {
        let name = collection.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or_default();
        self.put(Tag::Begin, &[])?;
        if UNORDERED.contains(&name) {
            let (start, mut all) = (self.bytes.len(), Vec::new());
            for item in items {
                item.serialize(&mut *self)?;
                all.push(self.bytes.split_off(start));
            }
            all.sort_unstable();
            self.bytes.extend(all.concat());
        } else {
            self.is_doubtful |= !(ORDERED.contains(&name) || collection.starts_with("&["));
            items.into_iter().try_for_each(|item| item.serialize(&mut *self))?;
        }
        self.put(Tag::End, &[])
    }
}

macro_rules! widened {
    ($($method:ident($type:ty) => $wider:ident,)*) => {$(
        fn $method(self, value: $type) -> Result {
            self.$wider(value.into())
        }
    )*};
}

impl Serializer for &mut Identity {
    type Ok = ();
    type Error = SerdeError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    widened! {
        serialize_i8(i8) => serialize_i128, serialize_i16(i16) => serialize_i128, serialize_i32(i32) => serialize_i128,
        serialize_i64(i64) => serialize_i128, serialize_u8(u8) => serialize_u128, serialize_u16(u16) => serialize_u128,
        serialize_u32(u32) => serialize_u128, serialize_u64(u64) => serialize_u128, serialize_f32(f32) => serialize_f64,
    }

    fn serialize_bool(self, value: bool) -> Result {
        self.put(Tag::Bool, &[value.into()])
    }

    fn serialize_u128(self, value: u128) -> Result {
        let len = 16 - value.leading_zeros() as usize / 8;
        self.put(Tag::Natural, &[len as u8])?;
        self.bytes.extend_from_slice(&value.to_le_bytes()[..len]);
        Ok(())
    }

    fn serialize_i128(self, value: i128) -> Result {
        if value < 0 {
            self.put(Tag::Negative, &value.to_le_bytes())
        } else {
            self.serialize_u128(value.unsigned_abs())
        }
    }

    fn serialize_f64(self, value: f64) -> Result {
        self.put(Tag::Float, &value.to_le_bytes())
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Result {
        self.put_sized(Tag::Text, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.put_sized(Tag::Bytes, value)
    }

    fn serialize_none(self) -> Result {
        self.put(Tag::None, &[])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.put(Tag::Some, &[]).and_then(|()| value.serialize(self))
    }

    fn serialize_unit(self) -> Result {
        self.put(Tag::Unit, &[])
    }

    fn serialize_unit_struct(self, _: Name) -> Result {
        self.serialize_unit()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, name: Name, index: u32, variant: Name) -> Result {
        self.serialize_newtype_variant(name, index, variant, &())
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result {
        self.put_sized(Tag::Variant, variant.as_bytes()).and_then(|()| value.serialize(self))
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, variant: Name, _: usize) -> Result<Self> {
        self.begin(Some(variant))
    }

    fn serialize_struct_variant(self, _: Name, _: u32, variant: Name, _: usize) -> Result<Self> {
        self.begin(Some(variant))
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        self.collect(type_name::<I>(), items.into_iter())
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(self, entries: I) -> Result {
        self.put(Tag::Map, &[])?;
        self.collect(type_name::<I>(), entries.into_iter())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.is_doubtful = true;
        self.begin(None)
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Self> {
        self.put(Tag::Map, &[])?;
        self.serialize_seq(len)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.begin(None)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Self> {
        self.begin(None)
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Self> {
        self.begin(None)
    }
}

macro_rules! parts {
    ($($trait:ident: $($method:ident($($field:ident)?)),+;)*) => {$(
        impl ser::$trait for &mut Identity {
            type Ok = ();
            type Error = SerdeError;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($field: Name,)? value: &T) -> Result {
                $(self.put_sized(Tag::Field, $field.as_bytes())?;)?
                value.serialize(&mut **self)
            })+

            fn end(self) -> Result {
                self.put(Tag::End, &[])
            }
        }
    )*};
}

parts! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(field);
    SerializeStructVariant: serialize_field(field);
}
