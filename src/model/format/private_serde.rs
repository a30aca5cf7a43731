//! serde for the public types that may gain fields: as JSON in the store and in exports, where the field names are
//! part of the format, and as bincode on the socket.
//!
//! These types do not implement serde's traits themselves. A program could then put one in a
//! bincode payload, which a new field would make unreadable.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

pub(crate) trait PrivateSerde: Sized {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error>;
    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error>;
}

/// For `#[serde(with = "crate::model::private_serde")]`.
pub(crate) fn serialize<S: Serializer>(value: &impl PrivateSerde, out: S) -> Result<S::Ok, S::Error> {
    value.write(out)
}

pub(crate) fn deserialize<'de, T: PrivateSerde, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    T::read(input)
}

/// Gives serde's traits to such a value.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent, bound = "T: PrivateSerde")]
pub struct Private<T>(#[serde(with = "self")] pub T);

/// Like [`Private`], for one that is borrowed.
pub(crate) struct Ref<'a, T>(pub &'a T);

impl<T: PrivateSerde> Serialize for Ref<'_, T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.0.write(out)
    }
}

/// Implements the trait from two expressions: what to serialize, and how to make the value of what is deserialized.
macro_rules! convert {
    ($(impl$(<$($part:ident),*>)? for $type:ty: |$value:ident| $write:expr, |$read:pat_param| $make:expr;)*) => {$(
        impl$(<$($part: PrivateSerde),*>)? PrivateSerde for $type {
            fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                let $value = self;
                $write.serialize(out)
            }

            fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                Deserialize::deserialize(input).map(|$read| $make)
            }
        }
    )*};
}

convert! {
    impl<T> for Box<T>: |value| Ref(&**value), |Private(value)| Box::new(value);
    impl<T> for Option<T>: |value| value.as_ref().map(Ref), |value| Option::map(value, |Private(value)| value);
    impl<T> for Vec<T>: |list| Vec::from_iter(list.iter().map(Ref)), |list| unwrap_all(list);
    impl<T> for smallvec::SmallVec<[T; 1]>: |list| Vec::from_iter(list.iter().map(Ref)), |list| unwrap_all(list);
    impl<A, B> for (A, B): |pair| (Ref(&pair.0), Ref(&pair.1)), |(Private(a), Private(b))| (a, b);
    impl<T, E> for Result<T, E>: |result| result.as_ref().map(Ref).map_err(Ref),
        |result| Result::map(result, |Private(value)| value).map_err(|Private(error)| error);
}

fn unwrap_all<T, List: FromIterator<T>>(list: Vec<Private<T>>) -> List {
    list.into_iter().map(|Private(value)| value).collect()
}

/// Text in JSON, since tools that hold its numbers as floats would change a time or a hash.
impl PrivateSerde for i64 {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() { out.collect_str(self) } else { self.serialize(out) }
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if !input.is_human_readable() {
            return Self::deserialize(input);
        }
        let text = String::deserialize(input)?;
        let expected = &"a whole number in quotes, which for a time is nanoseconds since 1970";
        text.parse().map_err(|_| de::Error::invalid_value(de::Unexpected::Str(&text), expected))
    }
}

/// A twin for the values whose JSON leaves fields out, which bincode cannot do. They travel as that text.
pub(crate) enum JsonText {}

impl JsonText {
    pub fn serialize<S: Serializer>(value: &impl Serialize, out: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(value).map_err(ser::Error::custom)?.serialize(out)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(input)?).map_err(de::Error::custom)
    }
}

/// Gives a type the form of its `#[serde(remote)]` twin. It may have one for each format. `Self` stands for
/// the type's own traits.
macro_rules! private_serde {
    (json: $json:ty, bincode: $binary:ty, for $type:ty) => {
        impl $crate::model::private_serde::PrivateSerde for $type {
            fn write<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
                if out.is_human_readable() { <$json>::serialize(self, out) } else { <$binary>::serialize(self, out) }
            }

            fn read<'de, D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
                if input.is_human_readable() { <$json>::deserialize(input) } else { <$binary>::deserialize(input) }
            }
        }
    };
    ($($type:ty),+: $twin:ty) => {$(
        impl $crate::model::private_serde::PrivateSerde for $type {
            fn write<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
                <$twin>::serialize(self, out)
            }

            fn read<'de, D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
                <$twin>::deserialize(input)
            }
        }
    )+};
}
pub(crate) use private_serde;
