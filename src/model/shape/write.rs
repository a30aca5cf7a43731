//! Writing a value as bincode and learning its shape, in one pass.

use std::any::TypeId;
use std::cell::Cell;
use std::fmt::Display;
use std::sync::Arc;

use bincode::Encode;
use serde::ser::{self, Serialize, Serializer};

use super::buffer::Buffer;
use super::error::{Depth, Result, ValueError};
use super::graph::{Kind, NodeId, Shape};
use super::learner::{Learner, Learners, ReadBack, Use};
use super::uuid::{UUID_BYTES, uuid_text};

type Name = &'static str;

pub(crate) struct Written {
    /// `None` if its type writes no regular one.
    pub shape: Option<Arc<Shape>>,
    /// Whether a part of it has one form for JSON and another for bincode, as an `IpAddr` has.
    pub has_two_forms: bool,
    pub read_back: ReadBack,
}

#[inline(always)]
pub(crate) fn write<T: Serialize + ?Sized>(
    value: &T,
    used_as: Use,
    buffer: &mut Buffer,
    learners: &mut Learners,
) -> Result<Written> {
    let has_two_forms = Cell::new(false);
    let (shape, read_back) = learners.of::<T>(used_as).watch(
        #[inline(always)]
        |learner| {
            Output { buffer, learner, has_two_forms: &has_two_forms }.value(
                NodeId::ROOT,
                Depth::default(),
                value,
            )
        },
    )?;
    Ok(Written { shape, has_two_forms: has_two_forms.get(), read_back })
}

struct Output<'o> {
    buffer: &'o mut Buffer,
    learner: &'o mut Learner,
    has_two_forms: &'o Cell<bool>,
}

impl Output<'_> {
    #[inline(always)]
    fn value<T: Serialize + ?Sized>(&mut self, node: NodeId, depth: Depth, value: &T) -> Result<()> {
        let is_first = self.learner.graph[node].kind == Kind::Unknown;
        value.serialize(Writer { out: self, node, depth })?;
        if is_first {
            self.recognise_uuid(node, value);
        }
        Ok(())
    }

    #[cold]
    fn recognise_uuid<T: Serialize + ?Sized>(&mut self, node: NodeId, value: &T) {
        let kind = &mut self.learner.graph[node].kind;
        if *kind == Kind::Bytes
            && let Some(&[len, ref bytes @ ..]) = self.buffer.bytes.last_chunk::<{ 1 + UUID_BYTES }>()
            && usize::from(len) == UUID_BYTES
            && serde_json::to_value(value).is_ok_and(|json| json == uuid_text(*bytes))
        {
            *kind = Kind::Uuid;
        }
    }
}

/// Writes one value, whose type is `node`.
struct Writer<'a, 'o> {
    out: &'a mut Output<'o>,
    node: NodeId,
    depth: Depth,
}

/// Writes the slots of a sequence, map, tuple or struct.
struct Slots<'a, 'o> {
    writer: Writer<'a, 'o>,
    written: usize,
}

impl<'a, 'o> Writer<'a, 'o> {
    /// Notes that it is a leaf of this kind, and gives the buffer to write that to.
    #[inline(always)]
    fn meet(self, kind: Kind) -> &'a mut Buffer {
        self.out.learner.meet(self.node, kind, 0);
        self.out.buffer
    }

    #[inline]
    fn leaf(self, kind: Kind, value: impl Encode) -> Result<()> {
        self.meet(kind).append(value)
    }

    #[inline]
    fn begin(self, kind: Kind, slots: usize) -> Result<Slots<'a, 'o>> {
        self.out.learner.meet(self.node, kind, slots);
        Ok(Slots { writer: Self { depth: self.depth.deeper()?, ..self }, written: 0 })
    }

    #[inline]
    fn begin_counted(self, kind: Kind, slots: usize, len: Option<usize>) -> Result<Slots<'a, 'o>> {
        self.out.buffer.append_unsigned(
            len.ok_or_else(|| ValueError::new("it has a sequence or map of unknown length"))? as u64,
        )?;
        self.begin(kind, slots)
    }

    /// Writes the tag, and goes on to the content.
    #[inline]
    fn variant(self, tag: u32, name: Name, content: Option<TypeId>) -> Result<Self> {
        self.out.buffer.append_unsigned(tag.into())?;
        let node = self.out.learner.variant(self.node, tag, name, content);
        Ok(Self { node, depth: self.depth.deeper()?, ..self })
    }
}

impl Slots<'_, '_> {
    #[inline]
    fn at<T: Serialize + ?Sized>(&mut self, index: usize, name: Name, value: &T) -> Result<()> {
        let Writer { out, node, depth } = &mut self.writer;
        let child = out.learner.slot::<T>(*node, index, name);
        out.value(child, *depth, value).map_err(|error| error.within(name))
    }
}

macro_rules! leaves {
    ($($method:ident($type:ty) => $kind:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<()> {
            self.leaf(Kind::$kind, value)
        }
    )*};
}

impl<'a, 'o> Serializer for Writer<'a, 'o> {
    type Ok = ();
    type Error = ValueError;
    type SerializeSeq = Slots<'a, 'o>;
    type SerializeTuple = Slots<'a, 'o>;
    type SerializeTupleStruct = Slots<'a, 'o>;
    type SerializeTupleVariant = Slots<'a, 'o>;
    type SerializeMap = Slots<'a, 'o>;
    type SerializeStruct = Slots<'a, 'o>;
    type SerializeStructVariant = Slots<'a, 'o>;

    leaves! {
        serialize_bool(bool) => Bool,
        serialize_i8(i8) => I8,
        serialize_i16(i16) => I16,
        serialize_i32(i32) => I32,
        serialize_i64(i64) => I64,
        serialize_i128(i128) => I128,
        serialize_u8(u8) => U8,
        serialize_u128(u128) => U128,
        serialize_f32(f32) => F32,
        serialize_f64(f64) => F64,
        serialize_char(char) => Char,
    }

    #[inline]
    fn serialize_u16(self, value: u16) -> Result<()> {
        self.meet(Kind::U16).append_unsigned(value.into())
    }

    #[inline]
    fn serialize_u32(self, value: u32) -> Result<()> {
        self.meet(Kind::U32).append_unsigned(value.into())
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Result<()> {
        self.meet(Kind::U64).append_unsigned(value)
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<()> {
        self.meet(Kind::Str).append_counted(value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result<()> {
        let is_uuid = value.len() == UUID_BYTES && self.out.learner.graph[self.node].kind == Kind::Uuid;
        self.leaf(if is_uuid { Kind::Uuid } else { Kind::Bytes }, value)
    }

    #[inline]
    fn serialize_none(self) -> Result<()> {
        self.out.learner.meet(self.node, Kind::Option, 1);
        self.out.buffer.append(false)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        self.out.buffer.append(true)?;
        self.begin(Kind::Option, 1)?.at(0, "", value)
    }

    #[inline]
    fn serialize_unit(self) -> Result<()> {
        self.leaf(Kind::Unit, ())
    }

    #[inline]
    fn serialize_unit_struct(self, _: Name) -> Result<()> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<()> {
        value.serialize(Self { depth: self.depth.deeper()?, ..self })
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, tag: u32, name: Name) -> Result<()> {
        self.variant(tag, name, None)?.leaf(Kind::Empty, ())
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        tag: u32,
        name: Name,
        value: &T,
    ) -> Result<()> {
        let Self { out, node, depth } = self.variant(tag, name, Some(typeid::of::<T>()))?;
        out.value(node, depth, value).map_err(|error| error.within(name))
    }

    #[inline]
    fn serialize_tuple_variant(self, _: Name, tag: u32, name: Name, len: usize) -> Result<Slots<'a, 'o>> {
        self.variant(tag, name, None)?.begin(Kind::Tuple, len)
    }

    #[inline]
    fn serialize_struct_variant(self, _: Name, tag: u32, name: Name, len: usize) -> Result<Slots<'a, 'o>> {
        self.variant(tag, name, None)?.begin(Kind::Struct, len)
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Slots<'a, 'o>> {
        self.begin_counted(Kind::Seq, 1, len)
    }

    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Slots<'a, 'o>> {
        self.begin_counted(Kind::Map, 2, len)
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<Slots<'a, 'o>> {
        self.begin(Kind::Tuple, len)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, len: usize) -> Result<Slots<'a, 'o>> {
        self.begin(Kind::Tuple, len)
    }

    #[inline]
    fn serialize_struct(self, _: Name, len: usize) -> Result<Slots<'a, 'o>> {
        self.begin(Kind::Struct, len)
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<()> {
        self.out.learner.meet(self.node, Kind::Str, 0);
        self.out.buffer.append_text(value)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.out.has_two_forms.set(true);
        false
    }
}

/// Implements the trait of a sequence or a map, each of whose methods has one slot.
macro_rules! repeating {
    ($trait:ident: $($method:ident => $index:literal),*) => {
        impl ser::$trait for Slots<'_, '_> {
            type Ok = ();
            type Error = ValueError;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
                    self.at($index, "", value)
                }
            )*

            #[inline]
            fn end(self) -> Result<()> {
                Ok(())
            }
        }
    };
}

repeating!(SerializeSeq: serialize_element => 0);
repeating!(SerializeMap: serialize_key => 0, serialize_value => 1);

/// Implements the trait of a tuple or a struct, each of whose values has the next slot.
macro_rules! advancing {
    ($trait:ident: $method:ident($($field:ident)?) => $name:expr) => {
        impl ser::$trait for Slots<'_, '_> {
            type Ok = ();
            type Error = ValueError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($field: Name,)? value: &T) -> Result<()> {
                self.written += 1;
                self.at(self.written - 1, $name, value)
            }

            // Without a marker in the bytes, the later fields would move up.
            $(fn skip_field(&mut self, $field: Name) -> Result<()> {
                Err(ValueError::new(format_args!("its field `{}` is skipped", $field)))
            })?

            #[inline]
            fn end(self) -> Result<()> {
                self.writer.out.learner.end(self.writer.node, self.written);
                Ok(())
            }
        }
    };
}

advancing!(SerializeTuple: serialize_element() => "");
advancing!(SerializeTupleStruct: serialize_field() => "");
advancing!(SerializeTupleVariant: serialize_field() => "");
advancing!(SerializeStruct: serialize_field(field) => field);
advancing!(SerializeStructVariant: serialize_field(field) => field);

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::net::IpAddr;
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_bytes_are_those_of_bincodes_own_serializer() {
        let numbers = (
            true,
            -1_i8,
            -300_i16,
            i32::MIN,
            i64::MAX,
            i128::MIN,
            255_u8,
            [250_u16, 251, 65535],
            [65536, u64::MAX],
            u128::MAX,
        );
        let others =
            (0.1_f32, -0.0_f64, '🦀', "é", c"bytes", (), [Some(1_u32), None], Err::<u8, _>(Duration::MAX));
        let value = (numbers, others, BTreeMap::from([(1, vec![IpAddr::from([127, 0, 0, 1]); 300])]));
        let (value, mut buffer) =
            ((value, format_args!("{:300}", 'é')), Buffer::new(Default::default(), usize::MAX));
        assert!(write(&value, Use::Result, &mut buffer, &mut Learners::default()).unwrap().shape.is_some());
        assert_eq!(
            *buffer.bytes,
            bincode::serde::encode_to_vec(&value, bincode::config::standard()).unwrap()
        );
    }
}
