//! What a migration does with one payload.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::shape::reader::Leeway;
use super::{Codec, Encoded, Encoding, Error, Graft, Result};

pub(crate) struct ToMigrate<'a> {
    pub bytes: &'a [u8],
    pub encoding: &'a Encoding,
    /// Whether it was stored before the migration began.
    pub is_old: bool,
    /// The codec that the queue has from now on.
    pub target: Codec,
    pub max_bytes: usize,
}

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
        convert: impl FnOnce(Old) -> New,
    ) -> Result<Migrated> {
        let encode = |new: &New| self.encode(new);
        let as_new = || self.encoding.parse::<New>(self.bytes).ok();
        // An old program may still push. What it pushes may well pass for a `New`, with defaults.
        if !self.is_old
            && let Some(new) = as_new().filter(|new| self.is_written_by(new) || !self.is_exactly::<Old>())
        {
            let is_done = self.encoding.codec() == self.target;
            return if is_done { Ok(Migrated::Unchanged) } else { encode(&new).map(Migrated::Rewritten) };
        }
        // The new program may have pushed before it migrated.
        if typeid::of::<Old>() != typeid::of::<New>()
            && !self.is_exactly::<Old>()
            && let Some(new) = as_new().filter(|new| self.is_written_by(new))
        {
            return encode(&new).map(Migrated::Rewritten);
        }
        match self.encoding.parse::<Old>(self.bytes) {
            Ok(old) => encode(&convert(old)).map(Migrated::Converted),
            Err(reason) => Ok(Migrated::Unreadable(format!("it is no `{}` ({reason})", type_name::<Old>()))),
        }
    }

    /// JSON writes `Some(f64::INFINITY)` and `Some(None)` as null, which comes back as `None`.
    fn encode<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Encoded> {
        let encoded = self.target.encode_payload(value, self.max_bytes)?;
        let size = |value: &T| {
            bincode::serde::encode_to_vec(value, bincode::config::standard()).ok().map(|bytes| bytes.len())
        };
        if (self.encoding.codec(), self.target) == (Codec::Bincode, Codec::Json)
            && let Ok(again) = encoded.encoding.parse::<T>(&encoded.bytes)
            && size(&again) < size(value)
        {
            let reason = "a part of it, such as an infinite number in an `Option`, would come back as `None`; have the closure replace that";
            return Err(Error::Encode { codec: self.target, reason: reason.to_owned() });
        }
        Ok(encoded)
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
