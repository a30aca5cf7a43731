//! Reading a value as another type than wrote it: the visitor is shown what JSON would have shown.

use serde::de::value::SeqDeserializer;
use serde::de::{Deserializer, Error as _, IntoDeserializer, Unexpected, Visitor};

use super::access::{Elements, Entries, Fields, Variant};
use super::error::{Result, ValueError};
use super::graph::{Kind, Node};
use super::reader::{Leeway, Reader};
use super::uuid::uuid_text;

static NULL: Node = Node::leaf(Kind::Unit);

#[allow(clippy::wrong_self_convention, reason = "each reads the value as something")]
impl<'de> Reader<'_, '_> {
    pub fn allow_change(&self) -> Result<()> {
        if self.place.leeway == Leeway::None { Err(ValueError::new("its type has changed")) } else { Ok(()) }
    }

    /// Comes before any conversion. It steps into options, of which JSON has no trace.
    #[cold]
    pub fn loosen(mut self) -> Result<Self> {
        self.allow_change()?;
        self.input.changes().has_converted = true;
        while self.node.kind == Kind::Option {
            self = self.deeper()?;
            self.node = if self.input.next()? { self.input.node_of(self.node.slots.first()) } else { &NULL };
        }
        Ok(self)
    }

    pub fn as_json<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        match self.node.kind {
            Kind::Seq => Elements::of_seq(self)?.visit(visitor),
            Kind::Tuple => Elements::of_tuple(self)?.visit(visitor),
            Kind::Map => Entries::visit(self, visitor),
            Kind::Struct => Fields::visit(self, &[], visitor),
            Kind::Enum => Variant::of(self)?.visit_as_json(visitor),
            Kind::Bytes => {
                SeqDeserializer::new(self.input.next::<&[u8]>()?.iter().copied()).deserialize_any(visitor)
            }
            Kind::Empty => Err(ValueError::invalid_type(Unexpected::UnitVariant, &visitor)),
            _ if self.place.is_key => self.scalar()?.into_key().visit(visitor),
            _ => self.scalar()?.visit(visitor),
        }
    }

    /// A string's visitor also takes bytes and a name's takes numbers, which JSON never shows them.
    pub fn as_text<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.node.kind {
            Kind::Str | Kind::Char | Kind::Uuid | Kind::Enum => self.as_json(visitor),
            _ if self.place.is_key => self.as_json(visitor),
            kind => Err(ValueError::invalid_type(Unexpected::Other(kind.describe()), &visitor)),
        }
    }

    pub fn as_number<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
        if std::mem::take(&mut self.place.is_key) && self.node.kind == Kind::Str {
            return Scalar::from_key(self.input.next()?).visit(visitor);
        }
        self.as_json(visitor)
    }

    pub fn as_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.node.kind != Kind::F64 {
            return self.as_number(visitor);
        }
        match self.input.next::<f64>()? {
            wide if wide.is_finite() && (wide as f32).is_infinite() => {
                Err(ValueError::invalid_value(Unexpected::Float(wide), &visitor))
            }
            wide => visitor.visit_f32(wide as f32),
        }
    }

    pub fn as_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.node.kind == Kind::Unit { visitor.visit_none() } else { visitor.visit_some(self.deeper()?) }
    }

    pub fn as_enum<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.node.kind {
            Kind::Enum => visitor.visit_enum(self),
            Kind::Str => visitor.visit_enum(self.input.next::<&str>()?.into_deserializer()),
            _ => self.as_json(visitor),
        }
    }

    fn scalar(&mut self) -> Result<Scalar> {
        let input = &mut *self.input;
        Ok(match self.node.kind {
            Kind::Unit => Scalar::Null,
            Kind::Bool => Scalar::Bool(input.next()?),
            Kind::I8 => Scalar::signed(input.next::<i8>()?.into()),
            // Their encoding does not depend on their width.
            Kind::I16 | Kind::I32 | Kind::I64 | Kind::I128 => Scalar::signed(input.next()?),
            Kind::U8 => Scalar::Unsigned(input.next::<u8>()?.into()),
            Kind::U16 | Kind::U32 | Kind::U64 | Kind::U128 => Scalar::Unsigned(input.next()?),
            // Through its shortest digits, so that 0.1 does not become 0.10000000149.
            Kind::F32 => Scalar::Float(input.next::<f32>()?.to_string().parse().map_err(ValueError::new)?),
            Kind::F64 => Scalar::Float(input.next()?),
            Kind::Char => Scalar::Text(input.next::<char>()?.into()),
            Kind::Str => Scalar::Text(input.next::<&str>()?.into()),
            Kind::Uuid => {
                Scalar::Text(uuid_text(input.next::<&[u8]>()?.try_into().map_err(ValueError::new)?))
            }
            _ => {
                return Err(ValueError::new(
                    "it was stored without a shape, so only the type that wrote it can read it",
                ));
            }
        })
    }
}

enum Scalar {
    Null,
    Bool(bool),
    Unsigned(u128),
    Negative(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    fn signed(number: i128) -> Self {
        number.try_into().map_or(Self::Negative(number), Self::Unsigned)
    }

    fn into_key(self) -> Self {
        match self {
            Self::Bool(value) => Self::Text(value.to_string()),
            Self::Unsigned(number) => Self::Text(number.to_string()),
            Self::Negative(number) => Self::Text(number.to_string()),
            other => other,
        }
    }

    fn from_key(text: &str) -> Self {
        let number = text.parse().ok().filter(|number: &i128| number.to_string() == text);
        number
            .map(Self::signed)
            .or(text.parse().ok().map(Self::Bool))
            .unwrap_or_else(|| Self::Text(text.into()))
    }

    /// Most visitors take no integers of 128 bits, however small.
    fn visit<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(value) => visitor.visit_bool(value),
            Self::Unsigned(wide) => match wide.try_into() {
                Ok(number) => visitor.visit_u64(number),
                Err(_) => visitor.visit_u128(wide),
            },
            Self::Negative(wide) => match wide.try_into() {
                Ok(number) => visitor.visit_i64(number),
                Err(_) => visitor.visit_i128(wide),
            },
            Self::Float(number) => visitor.visit_f64(number),
            Self::Text(text) => visitor.visit_string(text),
        }
    }
}

impl Kind {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unknown => "a value of unknown shape",
            Self::Empty | Self::Unit => "null",
            Self::Bool => "a boolean",
            Self::F32 | Self::F64 => "a number",
            Self::Char => "a character",
            Self::Str => "a string",
            Self::Uuid => "a UUID",
            Self::Option => "an option",
            Self::Bytes | Self::Seq | Self::Tuple => "a sequence",
            Self::Map | Self::Struct => "a map",
            Self::Enum => "a variant",
            _ => "an integer",
        }
    }
}
