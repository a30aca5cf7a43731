//! What a migration does with one payload.

use std::any::type_name;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::round_trip::are_same;
use crate::model::shape::reader::Leeway;
use crate::model::{Codec, Encoded, Encoding, Error, Graft, Result};

pub(crate) struct ToMigrate<'a> {
    pub bytes: &'a [u8],
    pub encoding: &'a Encoding,
    /// Whether it was stored before the migration began.
    pub is_old: bool,
    /// The codec that the queue has from now on.
    pub target: Codec,
    pub max_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Migrated {
    Converted(Encoded),
    /// It had the new type already, and is only encoded again.
    Rewritten(Encoded),
    Unchanged,
    /// With the reason.
    Unreadable(String),
}

impl ToMigrate<'_> {
    pub fn convert<Old: DeserializeOwned, New: Serialize + DeserializeOwned>(
        &self,
        has_version: bool,
        convert: impl FnOnce(Old) -> New,
    ) -> Result<Migrated> {
        let encode = |new: &New| self.target.encode_payload(new, self.max_bytes);
        // An old program may still push. What it pushes may well pass for a `New`, with defaults.
        if !self.is_old
            && let Ok(new) = self.encoding.parse::<New>(self.bytes)
            && (self.is_written_by(&new) || !self.is_exactly::<Old>())
        {
            let is_done = self.encoding.codec() == self.target;
            return if is_done { Ok(Migrated::Unchanged) } else { encode(&new).map(Migrated::Rewritten) };
        }
        // The new program may have pushed before it migrated.
        if !self.may_be_old::<Old, New>()
            && let Some(new) = self.as_written::<New>()
        {
            return encode(&new).map(Migrated::Rewritten);
        }
        let new = match self.encoding.parse::<Old>(self.bytes) {
            Ok(old) => convert(old),
            Err(reason) => {
                return Ok(Migrated::Unreadable(format!("it is no `{}` ({reason})", type_name::<Old>())));
            }
        };
        let encoded = encode(&new)?;
        // Only a version tells whether an earlier call has converted it.
        if !has_version && self.as_written::<New>().is_some_and(|stored| !are_same(&stored, &new)) {
            return Err(Error::invalid(format!(
                "the migration cannot tell a `{}` from a `{}` that it has converted, so calling it again would convert \
                 that twice; number it with `QueueOptions::version`",
                type_name::<Old>(),
                type_name::<New>()
            )));
        }
        Ok(Migrated::Converted(encoded))
    }

    /// Whether it is as much an `Old` as a `New`.
    pub fn is_ambiguous<Old: DeserializeOwned, New: Serialize + DeserializeOwned>(&self) -> bool {
        self.as_written::<New>().is_some() && self.may_be_old::<Old, New>()
    }

    fn may_be_old<Old: DeserializeOwned, New>(&self) -> bool {
        typeid::of::<Old>() == typeid::of::<New>() || self.is_exactly::<Old>()
    }

    /// Its value, if a `T` could have written it.
    fn as_written<T: Serialize + DeserializeOwned>(&self) -> Option<T> {
        self.encoding.parse(self.bytes).ok().filter(|value| self.is_written_by(value))
    }

    /// Whether `T` reads all of it without any conversion.
    fn is_exactly<T: DeserializeOwned>(&self) -> bool {
        if self.encoding.codec() == Codec::Bincode {
            return self.encoding.parse_within::<T>(self.bytes, Leeway::None).is_ok();
        }
        let (mut json, mut ignores_a_field) = (serde_json::Deserializer::from_slice(self.bytes), false);
        serde_ignored::deserialize::<_, _, T>(&mut json, |_| ignores_a_field = true).is_ok()
            && !ignores_a_field
    }

    /// Whether the value that was read from it writes the same fields and types.
    fn is_written_by<T: Serialize + DeserializeOwned>(&self, value: &T) -> bool {
        let Ok(again) = self.encoding.codec().encode_payload(value, usize::MAX) else { return false };
        match (self.encoding, again.encoding.shape()) {
            (Encoding::Json, _) => {
                let parse = |bytes| serde_json::from_slice::<Value>(bytes).ok();
                parse(self.bytes).zip(parse(&again.bytes)).is_some_and(|(a, b)| have_same_fields(&a, &b))
            }
            (Encoding::Bincode(Some(stored)), Some(shape))
                if matches!(stored.graft(shape), Graft::Conflicts) =>
            {
                false
            }
            // The order of a hash map's entries may differ.
            _ => again.bytes.len() == self.bytes.len(),
        }
    }
}

fn have_same_fields(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| have_same_fields(a, b)))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| have_same_fields(a, b))
        }
        _ => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}
