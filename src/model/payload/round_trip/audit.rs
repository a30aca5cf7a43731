//! Reading JSON while watching for what serde lets pass in silence: a part that goes unread, and a tuple that
//! is too short.

use std::any::TypeId;
use std::cell::Cell;
use std::fmt;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess,
    Visitor,
};

use crate::model::shape::error::SHORT_TUPLE;

type Name = &'static str;
type Names = &'static [Name];

/// Also returns whether a part went unread. The error is the reason.
pub(super) fn read_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, bool), String> {
    let (mut json, has_unread_part) = (serde_json::Deserializer::from_slice(bytes), Cell::new(false));
    let read = T::deserialize(Audit(&mut json, &has_unread_part));
    read.and_then(|value| json.end().map(|()| (value, has_unread_part.get())))
        .map_err(|error| error.to_string())
}

/// Wraps each of serde's parts in turn, and passes every call on. The flag is set by a part that goes unread.
struct Audit<'f, X>(X, &'f Cell<bool>);

macro_rules! requests {
    ($($method:ident($($argument:ident: $type:ty),*) $(as $tuple:ident)?,)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            $(let visitor = $tuple(visitor);)?
            self.0.$method($($argument,)* Audit(visitor, self.1))
        }
    )*};
}

impl<'de, X: Deserializer<'de>> Deserializer<'de> for Audit<'_, X> {
    type Error = X::Error;

    requests! {
        deserialize_any(), deserialize_bool(), deserialize_char(), deserialize_f32(), deserialize_f64(),
        deserialize_i8(), deserialize_i16(), deserialize_i32(), deserialize_i64(), deserialize_i128(),
        deserialize_u8(), deserialize_u16(), deserialize_u32(), deserialize_u64(), deserialize_u128(),
        deserialize_str(), deserialize_string(), deserialize_bytes(), deserialize_byte_buf(),
        deserialize_option(), deserialize_unit(), deserialize_seq(), deserialize_map(), deserialize_identifier(),
        deserialize_unit_struct(name: Name), deserialize_newtype_struct(name: Name), deserialize_tuple(len: usize),
        deserialize_struct(name: Name, fields: Names), deserialize_enum(name: Name, variants: Names),
        deserialize_tuple_struct(name: Name, len: usize) as Tuple,
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, X::Error> {
        self.1.set(true);
        self.0.deserialize_ignored_any(visitor)
    }
}

macro_rules! scalars {
    ($($method:ident($($value:ident: $type:ty)?),)*) => {$(
        #[inline]
        fn $method<E: Error>(self, $($value: $type)?) -> Result<X::Value, E> {
            self.0.$method($($value)?)
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($trait:ident),)*) => {$(
        #[inline]
        fn $method<A: $trait<'de>>(self, inner: A) -> Result<X::Value, A::Error> {
            self.0.$method(Audit(inner, self.1))
        }
    )*};
}

impl<'de, X: Visitor<'de>> Visitor<'de> for Audit<'_, X> {
    type Value = X::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(f)
    }

    scalars! {
        visit_none(), visit_unit(), visit_bool(v: bool), visit_char(v: char), visit_f32(v: f32), visit_f64(v: f64),
        visit_i8(v: i8), visit_i16(v: i16), visit_i32(v: i32), visit_i64(v: i64), visit_i128(v: i128),
        visit_u8(v: u8), visit_u16(v: u16), visit_u32(v: u32), visit_u64(v: u64), visit_u128(v: u128),
        visit_str(v: &str), visit_borrowed_str(v: &'de str), visit_string(v: String),
        visit_bytes(v: &[u8]), visit_borrowed_bytes(v: &'de [u8]), visit_byte_buf(v: Vec<u8>),
    }

    compounds! {
        visit_some(Deserializer), visit_newtype_struct(Deserializer),
        visit_seq(SeqAccess), visit_map(MapAccess), visit_enum(EnumAccess),
    }
}

impl<'de, X: DeserializeSeed<'de>> DeserializeSeed<'de> for Audit<'_, X> {
    type Value = X::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<X::Value, D::Error> {
        self.0.deserialize(Audit(input, self.1))
    }
}

impl<'de, X: SeqAccess<'de>> SeqAccess<'de> for Audit<'_, X> {
    type Error = X::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, X::Error> {
        self.0.next_element_seed(Audit(seed, self.1))
    }
}

impl<'de, X: MapAccess<'de>> MapAccess<'de> for Audit<'_, X> {
    type Error = X::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, X::Error> {
        self.0.next_key_seed(seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, X::Error> {
        self.0.next_value_seed(Audit(seed, self.1))
    }
}

impl<'de, 'f, X: EnumAccess<'de>> EnumAccess<'de> for Audit<'f, X> {
    type Error = X::Error;
    type Variant = Audit<'f, X::Variant>;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), X::Error> {
        self.0.variant_seed(seed).map(|(which, content)| (which, Audit(content, self.1)))
    }
}

impl<'de, X: VariantAccess<'de>> VariantAccess<'de> for Audit<'_, X> {
    type Error = X::Error;

    requests! {
        tuple_variant(len: usize) as Tuple,
        struct_variant(fields: Names),
    }

    #[inline]
    fn unit_variant(self) -> Result<(), X::Error> {
        self.0.unit_variant()
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, X::Error> {
        self.0.newtype_variant_seed(Audit(seed, self.1))
    }
}

/// The visitor of a tuple struct or variant, whose elements `skip_serializing_if` can leave out.
struct Tuple<V>(V);

impl<'de, V: Visitor<'de>> Visitor<'de> for Tuple<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(f)
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<V::Value, A::Error> {
        self.0.visit_seq(TupleElements { elements, last: None })
    }
}

struct TupleElements<A> {
    elements: A,
    /// The type of the last that was there.
    last: Option<TypeId>,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for TupleElements<A> {
    type Error = A::Error;

    /// If a missing element has the type of the last one, that may be it, moved up into the place of another.
    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let (element, wanted) = (self.elements.next_element_seed(seed)?, Some(typeid::of::<S::Value>()));
        match element {
            Some(_) => self.last = wanted,
            None if self.last == wanted => return Err(Error::custom(SHORT_TUPLE)),
            None => {}
        }
        Ok(element)
    }
}
