//! Reading bincode by its shape.
//!
//! Where the reading type asks for what was written, the value is read by position, as bincode
//! does. So is all of a value that has no shape. The rest is [converted](super::convert).

use serde::de::{DeserializeOwned, Deserializer, Visitor};

use super::access::{Elements, Entries, Fields};
use super::error::{Depth, Result, ValueError};
use super::graph::{Kind, Names, NodeId, Shape};
use super::reader::{Input, Leeway, Place, Reader, UNKNOWN};

pub(crate) struct Read<T> {
    pub value: T,
    /// Whether a shape showed that each part was read, and as the kind that wrote it.
    pub is_exact: bool,
}

#[inline(always)]
pub(crate) fn read<T: DeserializeOwned>(
    bytes: &[u8],
    shape: Option<&Shape>,
    leeway: Leeway,
) -> Result<Read<T>> {
    read_with(
        bytes,
        shape,
        leeway,
        #[inline(always)]
        |reader| T::deserialize(reader),
    )
}

#[inline(always)]
pub(super) fn read_with<T>(
    bytes: &[u8],
    shape: Option<&Shape>,
    leeway: Leeway,
    mut read: impl FnMut(Reader) -> Result<T>,
) -> Result<Read<T>> {
    let graph = shape.map(|shape| &shape.graph);
    let root = graph.map_or(&UNKNOWN, |graph| &graph[NodeId::ROOT]);
    let place = Place { depth: Depth::default(), leeway, is_key: false };
    let mut input = Input { rest: bytes, graph, changes: None };
    let outcome = read(Reader { input: &mut input, node: root, place });
    match outcome {
        Ok(value) if input.changes.is_none() && input.rest.is_empty() => {
            Ok(Read { value, is_exact: graph.is_some() })
        }
        outcome => read_again(bytes, input, outcome, &mut |input| read(Reader { input, node: root, place })),
    }
}

/// For a value whose first read has failed, or has met a type that has changed.
#[inline(never)]
fn read_again<'a, T>(
    bytes: &'a [u8],
    mut input: Input<'a>,
    mut outcome: Result<T>,
    read: &mut dyn FnMut(&mut Input<'a>) -> Result<T>,
) -> Result<Read<T>> {
    let mut by_name = 0;
    while std::mem::replace(&mut by_name, input.changes().by_name.len()) < by_name {
        input.rest = bytes;
        outcome = read(&mut input);
    }
    if outcome.is_ok() && !input.rest.is_empty() {
        return Err(ValueError::new(format_args!("{} bytes are left over", input.rest.len())));
    }
    while input.changes().renames.next_probe() {
        input.rest = bytes;
        // A probe always ends the read with an error, and leaves its finding in `renames`.
        _ = read(&mut input);
        input.changes().renames.check_probe()?;
    }
    outcome.map(|value| Read { value, is_exact: input.graph.is_some() && !input.changes().has_converted })
}

macro_rules! leaves {
    ($($method:ident: $kind:ident => $visit:ident($next:ident), or $convert:ident;)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            if self.is(Kind::$kind) { visitor.$visit(self.input.$next()?) } else { self.loosen()?.$convert(visitor) }
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_, '_> {
    type Error = ValueError;

    leaves! {
        deserialize_bool: Bool => visit_bool(next), or as_number;
        deserialize_i8: I8 => visit_i8(next), or as_number;
        deserialize_i16: I16 => visit_i16(next), or as_number;
        deserialize_i32: I32 => visit_i32(next), or as_number;
        deserialize_i64: I64 => visit_i64(next), or as_number;
        deserialize_i128: I128 => visit_i128(next), or as_number;
        deserialize_u8: U8 => visit_u8(next), or as_number;
        deserialize_u16: U16 => visit_u16(next_unsigned), or as_number;
        deserialize_u32: U32 => visit_u32(next_unsigned), or as_number;
        deserialize_u64: U64 => visit_u64(next_unsigned), or as_number;
        deserialize_u128: U128 => visit_u128(next), or as_number;
        deserialize_f32: F32 => visit_f32(next), or as_f32;
        deserialize_f64: F64 => visit_f64(next), or as_number;
        deserialize_char: Char => visit_char(next), or as_json;
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_string(visitor)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is(Kind::Str) {
            visitor.visit_string(self.input.next_text()?.to_owned())
        } else {
            self.loosen()?.as_text(visitor)
        }
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_byte_buf(visitor)
    }

    #[inline]
    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_bytes = |reader: &Self| reader.is(Kind::Bytes) || reader.is(Kind::Uuid);
        let reader = if is_bytes(&self) { self } else { self.loosen()? };
        if is_bytes(&reader) {
            visitor.visit_byte_buf(reader.input.next::<&[u8]>()?.to_vec())
        } else {
            reader.as_json(visitor)
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if !self.is(Kind::Option) {
            self.loosen()?.as_option(visitor)
        } else if self.input.next()? {
            visitor.visit_some(self.deeper()?.child(0))
        } else {
            visitor.visit_none()
        }
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is(Kind::Unit) { visitor.visit_unit() } else { self.loosen()?.as_json(visitor) }
    }

    #[inline]
    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        self.deserialize_unit(visitor)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self.deeper()?)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is(Kind::Seq) {
            Elements::of_seq(self)?.visit(visitor)
        } else {
            self.loosen()?.as_json(visitor)
        }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        match self.node.kind {
            Kind::Unknown => Elements::new(self, len)?.visit(visitor),
            Kind::Tuple => Elements::of_tuple(self)?.visit(visitor),
            _ => self.loosen()?.as_json(visitor),
        }
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(len, visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is(Kind::Map) { Entries::visit(self, visitor) } else { self.loosen()?.as_json(visitor) }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let reader = if self.is(Kind::Struct) { self } else { self.loosen()? };
        match reader.node.kind {
            Kind::Unknown => Elements::new(reader, names.len())?.visit(visitor),
            Kind::Struct if reader.has_fields(names) => Elements::of_tuple(reader)?.visit_struct(visitor),
            Kind::Struct => reader.allow_change().and_then(|()| Fields::visit(reader, names, visitor)),
            _ => reader.as_json(visitor),
        }
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &'static str, _: Names, visitor: V) -> Result<V::Value> {
        if self.is(Kind::Enum) { visitor.visit_enum(self) } else { self.loosen()?.as_enum(visitor) }
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.place.leeway == Leeway::Typed {
            return Err(ValueError::new("its type does not say what it expects to read"));
        }
        self.loosen()?.as_json(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.loosen()?.as_text(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.loosen()?.as_json(visitor)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}
