//! Types that are chosen at run time, and talk to serde as derived ones do.

use std::cell::RefCell;
use std::fmt;

use serde::de::{
    self, DeserializeSeed, EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde::ser::{SerializeMap, SerializeSeq, SerializeStruct, SerializeTuple};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type Name = &'static str;

/// The most types that one may be made of.
pub const MAX_TYPES: usize = 24;

#[derive(Clone, Debug)]
pub struct Type {
    /// Below [`MAX_TYPES`], and its own within the type that is written.
    pub number: usize,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    Bool,
    U8,
    U32,
    I64,
    F64,
    Text,
    Option(Box<Type>),
    Seq(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Tuple(Vec<Type>),
    Struct(Vec<Member>),
    Enum(Vec<Member>),
}

/// A field or a variant.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: Name,
    pub alias: Option<Name>,
    pub has_default: bool,
    /// `None` for a variant without content.
    pub of: Option<Type>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Val {
    Default,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Option(Option<Box<Val>>),
    List(Vec<Val>),
    Map(Vec<(Val, Val)>),
    Variant(usize, Option<Box<Val>>),
}

thread_local! {
    static READ_AS: RefCell<Option<Type>> = const { RefCell::new(None) };
}

pub struct Payload {
    of: Type,
    pub value: Val,
}

impl Payload {
    pub fn new(of: &Type, value: &Val) -> Self {
        Self::read_as(of);
        Self { of: of.clone(), value: value.clone() }
    }

    /// Chooses what payloads are read as on this thread.
    pub fn read_as(of: &Type) {
        READ_AS.set(Some(of.clone()));
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        write(&self.of, &self.value, out)
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let of = READ_AS.with_borrow(|of| of.clone().unwrap());
        Ok(Self { value: (&of).deserialize(input)?, of })
    }
}

/// Gives each type a Rust type of its own, as it would have in a program.
struct Numbered<'a, const N: usize>(&'a Type, &'a Val);

impl<const N: usize> Serialize for Numbered<'_, N> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        write(self.0, self.1, out)
    }
}

macro_rules! numbered {
    ($of:expr, $value:expr, |$it:ident| $body:expr) => {
        numbered!($of, $value, $it, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23)
    };
    ($of:expr, $value:expr, $it:ident, $body:expr, $($n:literal)*) => {
        match $of.number {
            $($n => { let $it = &Numbered::<$n>($of, $value); $body })*
            _ => unreachable!(),
        }
    };
}

fn write<S: Serializer>(of: &Type, value: &Val, out: S) -> Result<S::Ok, S::Error> {
    match (&of.form, value) {
        (_, Val::Bool(value)) => value.serialize(out),
        (Form::U8, Val::Int(number)) => (*number as u8).serialize(out),
        (Form::U32, Val::Int(number)) => (*number as u32).serialize(out),
        (_, Val::Int(number)) => number.serialize(out),
        (_, Val::Float(number)) => number.serialize(out),
        (_, Val::Text(text)) => text.serialize(out),
        (_, Val::Option(None)) => out.serialize_none(),
        (Form::Option(of), Val::Option(Some(value))) => numbered!(of, value, |it| out.serialize_some(it)),
        (Form::Seq(of), Val::List(values)) => {
            let mut out = out.serialize_seq(Some(values.len()))?;
            values.iter().try_for_each(|value| numbered!(of, value, |it| out.serialize_element(it)))?;
            out.end()
        }
        (Form::Map(key_of, of), Val::Map(entries)) => {
            let mut out = out.serialize_map(Some(entries.len()))?;
            for (key, value) in entries {
                numbered!(key_of, key, |it| out.serialize_key(it))?;
                numbered!(of, value, |it| out.serialize_value(it))?;
            }
            out.end()
        }
        (Form::Tuple(types), Val::List(values)) => {
            let mut out = out.serialize_tuple(values.len())?;
            types
                .iter()
                .zip(values)
                .try_for_each(|(of, value)| numbered!(of, value, |it| out.serialize_element(it)))?;
            out.end()
        }
        (Form::Struct(fields), Val::List(values)) => {
            let mut out = out.serialize_struct("", values.len())?;
            for (field, value) in fields.iter().zip(values) {
                numbered!(field.content(), value, |it| out.serialize_field(field.name, it))?;
            }
            out.end()
        }
        (Form::Enum(variants), Val::Variant(index, content)) => match (&variants[*index], content) {
            (variant, None) => out.serialize_unit_variant("", *index as u32, variant.name),
            (variant, Some(value)) => numbered!(variant.content(), value, |it| out
                .serialize_newtype_variant("", *index as u32, variant.name, it)),
        },
        _ => unreachable!(),
    }
}

impl Member {
    pub fn content(&self) -> &Type {
        self.of.as_ref().unwrap()
    }
}

/// As in derived code, aliases are listed too.
fn names(members: &[Member]) -> &'static [Name] {
    Vec::from_iter(members.iter().flat_map(|member| member.alias.into_iter().chain([member.name]))).leak()
}

fn find(members: &[Member], name: &str) -> Option<usize> {
    members.iter().position(|member| member.name == name || member.alias == Some(name))
}

impl<'de> DeserializeSeed<'de> for &Type {
    type Value = Val;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Val, D::Error> {
        match &self.form {
            Form::Bool => bool::deserialize(input).map(Val::Bool),
            Form::U8 => u8::deserialize(input).map(|number| Val::Int(number.into())),
            Form::U32 => u32::deserialize(input).map(|number| Val::Int(number.into())),
            Form::I64 => i64::deserialize(input).map(Val::Int),
            Form::F64 => f64::deserialize(input).map(Val::Float),
            Form::Text => String::deserialize(input).map(Val::Text),
            Form::Option(_) => input.deserialize_option(self),
            Form::Seq(_) => input.deserialize_seq(self),
            Form::Map(..) => input.deserialize_map(self),
            Form::Tuple(types) => input.deserialize_tuple(types.len(), self),
            Form::Struct(fields) => input.deserialize_struct("", names(fields), self),
            Form::Enum(variants) => input.deserialize_enum("", names(variants), self),
        }
    }
}

impl<'de> Visitor<'de> for &Type {
    type Value = Val;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("another type")
    }

    fn visit_none<E>(self) -> Result<Val, E> {
        Ok(Val::Option(None))
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Val, D::Error> {
        let Form::Option(of) = &self.form else { unreachable!() };
        Ok(Val::Option(Some(of.deserialize(input)?.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Val, A::Error> {
        let mut next = |of: &Type, has_default: bool| {
            input
                .next_element_seed(of)?
                .or(has_default.then_some(Val::Default))
                .ok_or_else(|| de::Error::custom("too short"))
        };
        let values: Result<_, _> = match &self.form {
            Form::Tuple(types) => types.iter().map(|of| next(of, false)).collect(),
            Form::Struct(fields) => {
                fields.iter().map(|field| next(field.content(), field.has_default)).collect()
            }
            Form::Seq(of) => std::iter::from_fn(|| input.next_element_seed(&**of).transpose()).collect(),
            _ => Err(de::Error::invalid_type(de::Unexpected::Seq, &self)),
        };
        values.map(Val::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Val, A::Error> {
        let fields = match &self.form {
            Form::Struct(fields) => fields,
            Form::Map(key, of) => {
                return std::iter::from_fn(|| input.next_entry_seed(&**key, &**of).transpose())
                    .collect::<Result<_, _>>()
                    .map(Val::Map);
            }
            _ => return Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        };
        let mut values = vec![None; fields.len()];
        while let Some(name) = input.next_key::<String>()? {
            match find(fields, &name) {
                Some(index) if values[index].is_some() => {
                    return Err(de::Error::duplicate_field(fields[index].name));
                }
                Some(index) => values[index] = Some(input.next_value_seed(fields[index].content())?),
                None => _ = input.next_value::<IgnoredAny>()?,
            }
        }
        let or_missing = |(field, value): (&Member, Option<Val>)| match (value, &field.content().form) {
            (Some(value), _) => Ok(value),
            _ if field.has_default => Ok(Val::Default),
            (_, Form::Option(_)) => Ok(Val::Option(None)),
            _ => Err(de::Error::missing_field(field.name)),
        };
        fields.iter().zip(values).map(or_missing).collect::<Result<_, _>>().map(Val::List)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, input: A) -> Result<Val, A::Error> {
        let Form::Enum(variants) = &self.form else { unreachable!() };
        let (name, content) = input.variant::<String>()?;
        let index =
            find(variants, &name).ok_or_else(|| de::Error::unknown_variant(&name, names(variants)))?;
        let content = match &variants[index].of {
            Some(of) => Some(content.newtype_variant_seed(of)?.into()),
            None => content.unit_variant().map(|()| None)?,
        };
        Ok(Val::Variant(index, content))
    }
}
