//! The JSON of the public types that may gain fields: in the store, in exports and on the control
//! socket. Its field names are part of the format.
//!
//! The options do not implement serde's traits themselves. A program could then put one in a
//! bincode payload, which a new field would make unreadable.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::error::Result;

pub(crate) trait HasStoredJson: Clone {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error>;
    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error>;
}

/// For `#[serde(with = "crate::model::stored_json")]`.
pub(crate) fn serialize<S: Serializer>(value: &impl HasStoredJson, out: S) -> Result<S::Ok, S::Error> {
    value.write(out)
}

pub(crate) fn deserialize<'de, T: HasStoredJson, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    T::read(input)
}

/// Gives serde's traits to a value that has stored JSON.
#[derive(Clone)]
pub struct StoredJson<T>(pub T);

impl<T: HasStoredJson> Serialize for StoredJson<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.0.write(out)
    }
}

impl<'de, T: HasStoredJson> Deserialize<'de> for StoredJson<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        T::read(input).map(Self)
    }
}

impl<T: HasStoredJson> HasStoredJson for Option<T> {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.clone().map(StoredJson).serialize(out)
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(input)?.map(|StoredJson(value)| value))
    }
}

impl<T: HasStoredJson> HasStoredJson for Vec<T> {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter().cloned().map(StoredJson))
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Vec::deserialize(input)?.into_iter().map(|StoredJson(value)| value).collect())
    }
}

/// Text, since tools that hold JSON numbers as floats would change a time or a hash.
impl HasStoredJson for i64 {
    fn write<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        let expected = &"a whole number in quotes, which for a time is nanoseconds since 1970";
        text.parse().map_err(|_| de::Error::invalid_value(de::Unexpected::Str(&text), expected))
    }
}

/// Gives a type the JSON of its `#[serde(remote)]` twin.
macro_rules! stored_json {
    ($type:ty: $twin:ty) => {
        impl $crate::model::stored_json::HasStoredJson for $type {
            fn write<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
                <$twin>::serialize(self, out)
            }

            fn read<'de, D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
                <$twin>::deserialize(input)
            }
        }
    };
}

pub(super) use stored_json;
