//! Noticing a field that may have been renamed.
//!
//! If a stored field goes unread and a field of a like type is missing, the second is either the first
//! under a new name or its replacement. A guess would give it a wrong value in one of the two cases, so the
//! read fails. serde tells a field's type only by asking for its value. So the whole value is read again for
//! each missing field, which is then offered a probe that notes what it is asked for.

use std::any::TypeId;

use serde::de::value::SeqDeserializer;
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::error::{Depth, Result, ValueError};
use super::graph::{Graph, Kind, Names, Node};

const MAX_NESTED_OPTIONS: usize = 8;

#[derive(Default)]
pub(super) struct Renames<'a> {
    missing: Vec<Missing<'a>>,
    /// How many of those have been probed. The last of them is being probed now.
    probed: usize,
    /// The unread field that has the type of that one.
    twin: Option<&'a str>,
}

/// A name that the type `reader` knows and `stored` lacks. It may be a mere alias.
#[derive(Clone, Copy)]
struct Missing<'a> {
    name: &'static str,
    stored: &'a Node,
    reader: TypeId,
    known: Names,
}

impl<'a> Renames<'a> {
    /// Notes a struct that is read by name. Returns the field to probe in it, if it is this struct's turn.
    pub fn meet(&mut self, stored: &'a Node, reader: TypeId, known: Names) -> Option<&'static str> {
        let is_here = |missing: &Missing| std::ptr::eq(missing.stored, stored) && missing.reader == reader;
        if let Some(missing) = self.current() {
            return is_here(&missing).then_some(missing.name);
        }
        if !self.missing.iter().any(is_here) && stored.slots.iter().any(|slot| !known.contains(&&*slot.name))
        {
            let names = known.iter().filter(|name| !stored.slots.iter().any(|slot| slot.is_named(name)));
            self.missing.extend(names.map(|name| Missing { name, stored, reader, known }));
        }
        None
    }

    /// Returns false once every missing field has had its turn.
    #[inline]
    pub fn next_probe(&mut self) -> bool {
        self.probed += 1;
        self.probed <= self.missing.len()
    }

    /// Compares the type that `seed` reads with those of the unread fields. It makes no value.
    pub fn probe<'de, S: DeserializeSeed<'de>>(
        &mut self,
        graph: Option<&'a Graph>,
        seed: S,
    ) -> Result<S::Value> {
        let Some((graph, missing)) = graph.zip(self.current()) else {
            return Err(ValueError::new("its type asks for a value without a field"));
        };
        let unread = missing.stored.slots.iter().filter(|slot| !missing.known.contains(&&*slot.name));
        let candidates = unread.map(|slot| (&*slot.name, within_options(graph, &graph[slot.node]))).collect();
        seed.deserialize(Probe { graph, candidates, twin: &mut self.twin, depth: Depth::default() })
    }

    pub fn check_probe(&self) -> Result<()> {
        let Some((Missing { name: new, .. }, old)) = self.current().zip(self.twin) else { return Ok(()) };
        Err(ValueError::new(format_args!(
            "its field `{old}` goes unread and `{new}`, of a like type, is missing. If the field was renamed, \
             put `#[serde(alias = \"{old}\")]` on `{new}`. If it was replaced, keep `{old}` in the type, under \
             `#[serde(default, skip_serializing)]`"
        )))
    }

    fn current(&self) -> Option<Missing<'a>> {
        self.missing.get(self.probed.checked_sub(1)?).copied()
    }
}

/// A `T` and an `Option<T>` can be read as each other, so they are alike.
fn within_options<'a>(graph: &'a Graph, node: &'a Node) -> &'a Node {
    let content = |node: &&'a Node| (node.kind == Kind::Option).then(|| &graph[node.slots[0].node]);
    // A type may hold itself in an option.
    std::iter::successors(Some(node), content).take(MAX_NESTED_OPTIONS).last().unwrap_or(node)
}

struct Probe<'p, 'a> {
    graph: &'a Graph,
    /// The unread fields that fit so far, each with the part of its type that is compared next.
    candidates: Vec<(&'a str, &'a Node)>,
    twin: &'p mut Option<&'a str>,
    depth: Depth,
}

impl Probe<'_, '_> {
    fn end<T>(self, fits: impl Fn(&Node) -> bool) -> Result<T> {
        *self.twin = self.candidates.iter().find(|(_, node)| fits(node)).map(|(name, _)| *name);
        Err(ValueError::new("the probe has ended"))
    }

    /// Goes on to the elements. A field that has only ever been `None` or empty has nothing to
    /// lose, and its content, being unknown, fits no type.
    fn enter_sequence(mut self) -> Result<Self> {
        let graph = self.graph;
        self.candidates.retain(|(_, node)| node.kind == Kind::Seq);
        self.candidates
            .iter_mut()
            .for_each(|(_, node)| *node = within_options(graph, &graph[node.slots[0].node]));
        match self.depth.deeper() {
            Ok(depth) if !self.candidates.is_empty() => Ok(Self { depth, ..self }),
            _ => self.end(|_| true),
        }
    }

    /// Structs and enums change too, so one name in common makes them the same type.
    fn end_with_names<T>(self, kind: Kind, names: Names) -> Result<T> {
        self.end(|node| node.kind == kind && node.slots.iter().any(|slot| names.contains(&&*slot.name)))
    }
}

macro_rules! integer {
    () => {
        Kind::I8
            | Kind::I16
            | Kind::I32
            | Kind::I64
            | Kind::I128
            | Kind::U8
            | Kind::U16
            | Kind::U32
            | Kind::U64
            | Kind::U128
    };
}

macro_rules! kinds {
    ($($($method:ident),+ => $kinds:pat,)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
            self.end(|node| matches!(node.kind, $kinds))
        }
    )+)*};
}

impl<'de> Deserializer<'de> for Probe<'_, '_> {
    type Error = ValueError;

    kinds! {
        deserialize_bool => Kind::Bool,
        deserialize_i8, deserialize_i16, deserialize_i32, deserialize_i64, deserialize_i128,
        deserialize_u8, deserialize_u16, deserialize_u32, deserialize_u64, deserialize_u128 => integer!(),
        deserialize_f32, deserialize_f64 => integer!() | Kind::F32 | Kind::F64,
        deserialize_char => Kind::Char,
        deserialize_str, deserialize_string, deserialize_identifier => Kind::Str,
        deserialize_bytes, deserialize_byte_buf => Kind::Bytes | Kind::Uuid,
        deserialize_map => Kind::Map,
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        self.end(|node| node.kind != Kind::Unknown)
    }

    /// This and the next two read no data.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        self.end(|_| false)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        self.end(|_| false)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, _: V) -> Result<V::Value> {
        self.end(|_| false)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(Self { depth: self.depth.deeper()?, ..self })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(SeqDeserializer::new(std::iter::once(self.enter_sequence()?)))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(Self { depth: self.depth.deeper()?, ..self })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, _: V) -> Result<V::Value> {
        self.end(|node| node.kind == Kind::Tuple && node.slots.len() == len)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, len: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: Names, _: V) -> Result<V::Value> {
        self.end_with_names(Kind::Struct, names)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: Names, _: V) -> Result<V::Value> {
        self.end_with_names(Kind::Enum, names)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl IntoDeserializer<'_, ValueError> for Probe<'_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
