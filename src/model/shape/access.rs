//! What a visitor walks through: elements, entries, fields and a variant.

use std::any::TypeId;

use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::error::{Result, SHORT_TUPLE, ValueError};
use super::graph::{Kind, Names};
use super::reader::{Leeway, Reader};

/// A sequence, a tuple, or a struct that is read by position.
pub(super) struct Elements<'i, 'a> {
    parent: Reader<'i, 'a>,
    read: usize,
    len: usize,
    /// The type of the last element, under [`Leeway::Unchecked`].
    last: Option<TypeId>,
}

impl<'de, 'i, 'a> Elements<'i, 'a> {
    #[inline]
    pub fn new(parent: Reader<'i, 'a>, len: usize) -> Result<Self> {
        Ok(Self { parent: parent.deeper()?, read: 0, len, last: None })
    }

    #[inline]
    pub fn of_seq(parent: Reader<'i, 'a>) -> Result<Self> {
        let len = parent.input.next_unsigned()?;
        Self::new(parent, len)
    }

    #[inline]
    pub fn of_tuple(parent: Reader<'i, 'a>) -> Result<Self> {
        let len = parent.node.slots.len();
        Self::new(parent, len)
    }

    #[inline]
    pub fn visit<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        let value = visitor.visit_seq(&mut self)?;
        // Without a shape the length is the reading type's own, in which aliases count as fields.
        if self.read < self.len && self.parent.node.kind != Kind::Unknown {
            return Err(left_over(self.len, self.read));
        }
        Ok(value)
    }

    #[inline]
    pub fn visit_struct<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        let outcome = visitor.visit_seq(&mut self);
        // serde lists aliases among a struct's names, so the names may have matched by chance.
        if outcome.is_ok() && self.read < self.len {
            self.parent.input.changes().by_name.push(self.parent.node);
        }
        outcome
    }

    /// For a tuple that ends where its type wants a `wanted`. The bytes do not say which element was left out.
    #[cold]
    fn check_short_tuple(&self, wanted: TypeId) -> Result<()> {
        if self.parent.place.leeway == Leeway::Typed || self.last == Some(wanted) {
            return Err(ValueError::new(SHORT_TUPLE));
        }
        Ok(())
    }
}

impl<'de> SeqAccess<'de> for Elements<'_, '_> {
    type Error = ValueError;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let node = self.parent.node;
        if self.read == self.len {
            if node.kind == Kind::Tuple {
                self.check_short_tuple(typeid::of::<T::Value>())?;
            }
            return Ok(None);
        }
        if self.parent.place.leeway == Leeway::Unchecked {
            self.last = Some(typeid::of::<T::Value>());
        }
        let index = if node.kind == Kind::Seq { 0 } else { self.read };
        self.read += 1;
        match seed.deserialize(self.parent.child(index)) {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(error.within(node.slots.get(index).map_or("", |slot| &slot.name))),
        }
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.len - self.read)
    }
}

/// A map.
pub(super) struct Entries<'i, 'a> {
    parent: Reader<'i, 'a>,
    left: usize,
}

impl<'de, 'i, 'a> Entries<'i, 'a> {
    #[inline]
    pub fn visit<V: Visitor<'de>>(parent: Reader<'i, 'a>, visitor: V) -> Result<V::Value> {
        let len = parent.input.next_unsigned()?;
        let mut entries = Self { parent: parent.deeper()?, left: len };
        let value = visitor.visit_map(&mut entries)?;
        if entries.left > 0 { Err(left_over(len, len - entries.left)) } else { Ok(value) }
    }
}

impl<'de> MapAccess<'de> for Entries<'_, '_> {
    type Error = ValueError;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let mut key = self.parent.child(0);
        key.place.is_key = true;
        seed.deserialize(key).map(Some)
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(self.parent.child(1))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

/// A struct that is read by name.
pub(super) struct Fields<'i, 'a> {
    parent: Reader<'i, 'a>,
    read: usize,
    /// A field that is not stored. It is offered after those that are, to [find its type](super::renames).
    probed: Option<&'static str>,
}

impl<'de, 'i, 'a> Fields<'i, 'a> {
    /// `names` are those that the reading type knows, or none if it is no struct.
    pub fn visit<V: Visitor<'de>>(parent: Reader<'i, 'a>, names: Names, visitor: V) -> Result<V::Value> {
        let len = parent.node.slots.len();
        let probed = parent.input.changes().renames.meet(parent.node, typeid::of::<V::Value>(), names);
        let mut fields = Self { parent: parent.deeper()?, read: 0, probed };
        let value = visitor.visit_map(&mut fields)?;
        if fields.read < len { Err(left_over(len, fields.read)) } else { Ok(value) }
    }
}

impl<'de> MapAccess<'de> for Fields<'_, '_> {
    type Error = ValueError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let name = self.parent.node.slots.get(self.read).map(|slot| &*slot.name).or(self.probed);
        name.map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let Some(slot) = self.parent.node.slots.get(self.read) else {
            self.probed = None;
            let graph = self.parent.input.graph;
            return self.parent.input.changes().renames.probe(graph, seed);
        };
        self.read += 1;
        seed.deserialize(self.parent.child(self.read - 1)).map_err(|error| error.within(&slot.name))
    }
}

/// A variant whose tag has been read.
pub(super) struct Variant<'i, 'a> {
    tag: u32,
    /// `None` in a value without a shape.
    name: Option<&'a str>,
    content: Reader<'i, 'a>,
}

impl<'de, 'i, 'a> Variant<'i, 'a> {
    #[inline]
    pub fn of(parent: Reader<'i, 'a>) -> Result<Self> {
        let (tag, node) = (parent.input.next_unsigned()?, parent.node);
        let slot = node.find_variant(tag).ok().map(|index| &node.slots[index]);
        if slot.is_none() && node.kind == Kind::Enum {
            return Err(ValueError::new("its stored shape does not describe it"));
        }
        let mut content = parent.deeper()?;
        (content.node, content.place.is_key) = (content.input.node_of(slot), false);
        Ok(Self { tag, name: slot.map(|slot| &*slot.name), content })
    }

    /// JSON has a string for a variant without content, and a map of one entry for the others.
    pub fn visit_as_json<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.content.node.kind == Kind::Empty {
            return visitor.visit_str(self.name.unwrap_or_default());
        }
        let mut entry = VariantEntry(Some(self));
        let value = visitor.visit_map(&mut entry)?;
        if entry.0.is_some() { Err(left_over(1, 0)) } else { Ok(value) }
    }

    #[inline]
    fn read<T>(self, read: impl FnOnce(Reader<'i, 'a>) -> Result<T>) -> Result<T> {
        read(self.content).map_err(|error| error.within(self.name.unwrap_or_default()))
    }
}

impl<'de, 'i, 'a> EnumAccess<'de> for Reader<'i, 'a> {
    type Error = ValueError;
    type Variant = Variant<'i, 'a>;

    #[inline]
    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Variant<'i, 'a>)> {
        let variant = Variant::of(self)?;
        let which: Result<_> = match variant.name {
            Some(name) => seed.deserialize(name.into_deserializer()),
            None => seed.deserialize(variant.tag.into_deserializer()),
        };
        Ok((which?, variant))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_, '_> {
    type Error = ValueError;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        self.read(
            |content| if content.is(Kind::Empty) { Ok(()) } else { serde::Deserialize::deserialize(content) },
        )
    }

    #[inline]
    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        self.read(|content| seed.deserialize(content))
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.read(|content| content.deserialize_tuple(len, visitor))
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, names: Names, visitor: V) -> Result<V::Value> {
        self.read(|content| content.deserialize_struct("", names, visitor))
    }
}

/// A variant as a map, until its content is read.
struct VariantEntry<'i, 'a>(Option<Variant<'i, 'a>>);

impl<'de> MapAccess<'de> for VariantEntry<'_, '_> {
    type Error = ValueError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let name = self.0.as_ref().and_then(|variant| variant.name);
        name.map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        self.0.take().ok_or_else(|| ValueError::new("a variant has one value"))?.newtype_variant_seed(seed)
    }
}

#[cold]
fn left_over(written: usize, read: usize) -> ValueError {
    ValueError::new(format_args!("it has {written} elements, and the type takes {read}"))
}
