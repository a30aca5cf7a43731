//! A job's payload, as a command's placeholders see it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use sledq::{AnyPayload, JobId};

use crate::exit::{CommandError, Result};

/// A string as itself, and any other value as JSON.
pub struct Input(OsString);

/// A column of CSV, an item of a JSON array, or a field of a JSON object.
pub struct Field {
    pub name: Option<String>,
    pub value: OsString,
}

impl Input {
    pub fn of_job(id: JobId, payload: &AnyPayload) -> Result<Self> {
        let text = payload.text().ok_or_else(|| {
            CommandError::new(format!(
                "job {id} is not text, and stays queued; see it with `sledq show`, or cancel it"
            ))
        })?;
        // A string may spell the same as a name that is not UTF-8, but it is stored in quotes.
        Ok(Self(if payload.bytes() == text.as_bytes() { unless_name(text) } else { text.into() }))
    }

    pub fn of_json(json: &RawValue) -> Self {
        Self(
            serde_json::from_str::<String>(json.get())
                .map_or_else(|_| unless_name(json.get().to_owned()), Into::into),
        )
    }

    pub fn whole(&self) -> &OsStr {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0.into_vec()
    }

    /// Anything but an array or an object is its own only field.
    pub fn fields(&self) -> Vec<Field> {
        let field = |name, json| Field { name, value: Self::of_json(json).0 };
        if let Ok(Object(fields)) = serde_json::from_slice(self.0.as_bytes()) {
            return fields.into_iter().map(|(name, json)| field(Some(name), json)).collect();
        }
        match serde_json::from_slice::<Vec<&RawValue>>(self.0.as_bytes()) {
            Ok(items) => items.into_iter().map(|json| field(None, json)).collect(),
            Err(_) => vec![Field { name: None, value: self.0.clone() }],
        }
    }
}

/// A JSON string, or for a name that is not UTF-8 `{"Unix":[BYTES]}`, as serde writes an `OsString`.
pub fn to_json(bytes: &[u8]) -> serde_json::Value {
    str::from_utf8(bytes).map_or_else(|_| serde_json::json!({ "Unix": bytes }), Into::into)
}

fn unless_name(json: String) -> OsString {
    let name = serde_json::from_str::<OsString>(&json).ok();
    name.filter(|name| name.to_str().is_none()).unwrap_or_else(|| json.into())
}

/// Unlike `serde_json::Value`, it keeps the order of the fields and the spelling of numbers.
struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Object(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(field) = fields.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
